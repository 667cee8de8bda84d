// A kernel with the attributes of one node of a graph. It takes the kernel through abi.h's steps.

#ifndef TFOPS_CORE_INSTANCE_H_
#define TFOPS_CORE_INSTANCE_H_

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "call.h"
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
  std::vector<Value> values;
  std::vector<Argument> tensors;  // The inputs, then the outputs, with no data.
  double elements = 0;            // The total size of those that have no "?".
};

// The argument for a tensor of this shape, with no data.
Argument ArgumentFor(const TensorSpec& spec, const Dims& dims);

class Instance {
 public:
  // The signature and the kernel must outlive this object. Throws if an attribute does not fit.
  Instance(const Signature& signature, const TypedKernel& kernel, std::vector<AttrValue> attrs);
  ~Instance();

  // Checks the inputs, allocates the outputs and runs the kernel. Calls may overlap.
  void Run(Call& call);

  // The signature with its inputs and outputs numbered as a Call numbers them.
  const Signature& expanded() const { return expanded_ ? *expanded_ : signature_; }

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
  void* state_ = nullptr;
  ShardTimings timings_;
  std::mutex mutex_;
  std::shared_ptr<const Layout> layout_;
};

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_INSTANCE_H_
