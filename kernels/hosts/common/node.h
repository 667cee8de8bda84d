// What the hosts for exported models share. Each adds its runtime's tensors and threads.

#pragma once

#include <tfops/memory.h>

#include <utility>

#include "../../core/dtype_sizes.h"
#include "../../core/instance.h"
#include "attributes.h"
#include "subnormals.h"

#pragma GCC visibility push(hidden)

// Names this library's code, so that a model cannot run with another version of its ops. The
// builder defines it.
extern "C" const char tfops_label[];

namespace tfops::internal {

// The ops that this library has CPU kernels for. Call this once the library has been loaded, and
// not from a static initializer. The signatures are never freed, since kernels may run at exit.
inline const std::vector<const Signature*>& HostedOps() {
  static auto* const signatures = new std::vector<const Signature*>;
  static std::once_flag once;
  std::call_once(once, VisitOps, [](const TfOpsOp* op) {
    if (!op->is_defined_elsewhere) signatures->push_back(new Signature(ReadOp(*op)));
  });
  return *signatures;
}

// Call this inside a catch block.
inline std::string MessageOfException(std::string_view op_name) {
  return AsUtf8(Cat(op_name, ": ", CurrentError().what()));
}

class HostedCall : public Call {
 public:
  void* AllocateOutput(int output, const Dims& dims) final {
    const DType dtype = (*output_dtypes)[output];
    const int64_t bytes = Product(dims.begin(), dims.end()) * BytesOf(dtype);
    if (ExceedsHostMemory(bytes)) {
      throw StatusError(kTfOpsResourceExhausted, Cat("an output of shape ", Describe(dims),
                                                     " is larger than this machine's memory"));
    }
    void* data = AllocateTensor(output, dims);
    if (dtype != kTfOpsString) AdviseHugePages(data, bytes);
    return data;
  }

  void* AllocateScratch(int64_t bytes) final { return aligned_alloc(64, ((bytes - 1) | 63) + 1); }
  void FreeScratch(void* data) final { free(data); }

  // A Shard inside a block must not wait for threads that are all waiting too.
  int CountThreads() const final { return is_in_block_ ? 1 : std::max(1, CountRuntimeThreads()); }

  // This cuts the work up much as tensorflow::Shard does, so that one cost suits every host.
  void Shard(int64_t total, int64_t cycles_per_unit,
             const std::function<void(int64_t, int64_t)>& block) final {
    constexpr double kCyclesForThreads = 210'000, kCyclesPerBlock = 40'000, kBlocksPerThread = 4;
    const double cycles = 1.0 * total * cycles_per_unit;
    const int threads = cycles < kCyclesForThreads ? 1 : CountThreads();
    if (threads == 1 || total == 1) return RunBlock(block, 0, total);
    const int64_t count =
        std::min({1.0 * total, kBlocksPerThread * threads, cycles / kCyclesPerBlock});
    const auto start_of = [&](int64_t i) { return total / count * i + std::min(i, total % count); };
    RunInParallel(count, [&](int64_t i) { RunBlock(block, start_of(i), start_of(i + 1)); });
  }

  const std::vector<DType>* output_dtypes = nullptr;  // HostedNode::Run sets this.

 protected:
  ~HostedCall() = default;

 private:
  // Returns the output's data. For strings, that is whatever WriteText takes.
  virtual void* AllocateTensor(int output, const Dims& dims) = 0;

  virtual int CountRuntimeThreads() const { return 1; }
  // Runs task(0) to task(count - 1), and returns when all have ended. The task does not throw.
  virtual void RunInParallel(int64_t count, const std::function<void(int64_t)>& task) {
    for (int64_t i = 0; i < count; ++i) task(i);
  }

  void RunBlock(const std::function<void(int64_t, int64_t)>& block, int64_t start, int64_t limit) {
    const ScopedSubnormalMode mode(signature->keeps_subnormals);
    const bool was_in_block = std::exchange(is_in_block_, true);
    block(start, limit);
    is_in_block_ = was_in_block;
  }

  static inline thread_local bool is_in_block_ = false;
};

// One node of an exported model. Its constructor and Run report failures by throwing.
class HostedNode {
 public:
  HostedNode(std::string_view op_name, std::string_view attributes)
      : HostedNode(FindOp(op_name), NodeAttributes(attributes)) {}

  // These have an element for each tensor, so a list has several and an absent input has none.
  const std::vector<DType>& input_dtypes() const { return input_dtypes_; }
  const std::vector<DType>& output_dtypes() const { return output_dtypes_; }
  const Signature& expanded() const { return instance_.expanded(); }

  // For a runtime that plans its memory before it has the inputs' values. See SolveShapes.
  std::vector<Shape> OutputShapes(const std::vector<Shape>& inputs, const ValueReader& read) const {
    return SolveShapes(expanded(), attrs_, inputs, read).outputs;
  }

  // Calls may overlap.
  void Run(HostedCall& call) {
    const ScopedSubnormalMode mode(expanded().keeps_subnormals);
    call.output_dtypes = &output_dtypes_;
    instance_.Run(call);
  }

 private:
  HostedNode(const Signature& signature, const NodeAttributes& attributes)
      : kernel_(FindKernel(signature, attributes)),
        attrs_(ValuesOf(signature, attributes)),
        instance_(signature, kernel_, attrs_),
        input_dtypes_(DTypesOf(expanded().inputs)),
        output_dtypes_(DTypesOf(expanded().outputs)) {}

  static const Signature& FindOp(std::string_view name) {
    for (const Signature* signature : HostedOps()) {
      if (signature->name == name && !signature->HasResources()) return *signature;
    }
    ThrowInvalid("the library ", tfops_label, " cannot run this op. Export the model again");
  }

  static const TypedKernel& FindKernel(const Signature& signature,
                                       const NodeAttributes& attributes) {
    std::vector<DType> types;
    std::vector<std::string> names;
    for (const TypeVariable& variable : signature.type_variables) {
      types.push_back(attributes.DTypeOf(variable));
      names.push_back(Cat(" ", variable.name, "=", NameOf(types.back())));
    }
    for (const TypedKernel& kernel : signature.kernels) {
      const bool runs_here = kernel.steps->device == kTfOpsCpu && kernel.steps->run;
      if (runs_here && kernel.types == types) return kernel;
    }
    ThrowInvalid("it has no CPU kernel", names.empty() ? "" : " for", Join(names, ","));
  }

  static std::vector<AttrValue> ValuesOf(const Signature& signature,
                                         const NodeAttributes& attributes) {
    std::vector<AttrValue> values;
    for (const AttrSpec& spec : signature.attrs) values.push_back(attributes.ValueOf(spec));
    return values;
  }

  std::vector<DType> DTypesOf(const std::vector<TensorSpec>& specs) const {
    std::vector<DType> dtypes;
    for (const TensorSpec& spec : specs) {
      dtypes.push_back(spec.type_variable < 0 ? spec.dtype : kernel_.types[spec.type_variable]);
    }
    return dtypes;
  }

  const TypedKernel& kernel_;
  const std::vector<AttrValue> attrs_;
  Instance instance_;
  const std::vector<DType> input_dtypes_, output_dtypes_;
};

}  // namespace tfops::internal
#pragma GCC visibility pop
