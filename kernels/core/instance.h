// A kernel with the attributes of one node of a graph. It takes the kernel through abi.h's steps.

#pragma once

#include <memory>
#include <mutex>

#include "core.h"
#include "shard_timing.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// All that follows from the shapes of a call's inputs. Solving a signature costs a tenth of a small
// eager call, so an Instance keeps the last Layout.
struct Layout {
  struct Value {  // An element of an input that gives a size.
    int input;
    int64_t index, size;
  };

  std::vector<Shape> inputs, outputs;  // An output has kUnknown for each "?".
  Groups groups;
  std::vector<Value> values;
  std::vector<TfOpsBroadcast> broadcasts;  // By input. `tensors` points into it.
  std::vector<Argument> tensors;           // The inputs, then the outputs, with no data.
  double elements = 0;                     // The total size of those that have no "?".
};

// One run of a kernel. A host derives from Call, and supplies its framework's tensors and threads.
// Inputs and outputs are numbered tensor by tensor, so a list takes several numbers. A method
// reports a failure by throwing.
class Call : public TfOpsCall {
 public:
  Call();

  virtual int InputRank(int input) const = 0;
  virtual int64_t InputDim(int input, int axis) const = 0;
  virtual void* InputData(int input) const = 0;

  Dims InputDims(int input) const {
    Dims dims(InputRank(input));
    for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = InputDim(input, axis);
    return dims;
  }

  virtual bool IsOutputWanted(int output) const = 0;
  virtual bool IsOutputAllocated(int output) const = 0;
  virtual void* AllocateOutput(int output, const Dims& dims) = 0;

  // `data` is that of a string tensor. ReadText cannot fail.
  virtual TfOpsText ReadText(const void* data, int64_t index) const = 0;
  virtual void WriteText(void* data, int64_t index, TfOpsText text) = 0;

  // Returns memory that is aligned to 64 bytes, or null if there is not enough.
  virtual void* AllocateScratch(int64_t bytes) = 0;
  virtual void FreeScratch(void* data) = 0;

  virtual int CountThreads() const = 0;
  // Runs block(start, limit) over [0, total), as tensorflow::Shard does. The block does not throw.
  virtual void Shard(int64_t total, int64_t cycles_per_unit,
                     const std::function<void(int64_t, int64_t)>& block) = 0;

  // Runs what the kernel has deferred, and returns the first failure.
  TfOpsStatus Finish(bool are_outputs_wanted);

  // Instance::Run sets these.
  const Signature* signature = nullptr;
  const Layout* layout = nullptr;
  ShardTimings* timings = nullptr;

  // What the kernel has asked for so far.
  std::mutex mutex;
  std::vector<std::pair<TfOpsFinish, void*>> deferred;
  std::vector<std::pair<std::string_view, int64_t>> chosen_sizes;  // Of each "?name".

 protected:
  ~Call() = default;
};

class Instance {
 public:
  // The signature and the kernel must outlive this object. Throws if an attribute does not fit.
  Instance(const Signature& signature, const TypedKernel& kernel, std::vector<AttrValue> attrs);
  ~Instance();

  // Checks the inputs, allocates the outputs and runs the kernel. Calls may overlap.
  // With a `derivative`, it runs the kernel's derive step instead.
  void Run(Call& call, const TfOpsDerivative* derivative = nullptr);

  // The signature with its inputs and outputs numbered as a Call numbers them.
  const Signature& expanded() const { return expanded_ ? *expanded_ : signature_; }

  // The type in which the kernel takes an input, which is numbered in the same way.
  const TfOpsParameter& ParameterOf(int input) const { return *input_parameters_[input]; }

 private:
  std::shared_ptr<const Layout> Prepare(const Call& call);
  Layout Solve(const Call& call) const;
  bool Fits(const Layout& layout, const Call& call) const;
  int64_t ReadValue(const Call& call, int input, int64_t index) const;
  void Arrange(Argument* tensors, Argument* arguments) const;

  const Signature& signature_;
  const TypedKernel& kernel_;
  const std::vector<AttrValue> attrs_;
  const std::optional<Signature> expanded_;  // Only if there are lists of tensors.
  std::vector<Argument> attr_arguments_;     // These point into items_.
  std::vector<std::vector<Item>> items_;     // The attributes that the kernel takes.
  std::vector<bool> is_skippable_;           // For each output, whether it is a std::optional.
  std::vector<const TfOpsParameter*> input_parameters_;
  bool has_ragged_ = false;
  void* state_ = nullptr;
  ShardTimings timings_;
  std::mutex mutex_;
  std::shared_ptr<const Layout> layout_;
};

}  // namespace tfops::internal
#pragma GCC visibility pop
