// The one OpKernel behind every TFOPS_OP.

#pragma once

#include <tfops/op_kernel.h>

#include "../../core/instance.h"
#include "conversions.h"
#include "gpu/launches.h"
#include "resources/resources.h"
#include "tensorflow/core/platform/denormal.h"

namespace tfops::internal {
namespace {

// Asking is several times quicker than setting the mode and restoring it.
bool FlushesSubnormals() {
#ifdef __x86_64__
  constexpr unsigned kFlushToZeroAndDenormalsAreZero = 0x8040;
  return (~__builtin_ia32_stmxcsr() & kFlushToZeroAndDenormalsAreZero) == 0;
#else
  return false;
#endif
}

tf::DataType TypeIn(const TypedKernel& kernel, const TensorSpec& spec) {
  if (spec.IsResource()) return tf::DT_RESOURCE;
  return ToTensorFlow(spec.type_variable < 0 ? spec.dtype : kernel.types[spec.type_variable]);
}

class TensorFlowCall final : public Call {
 public:
  TensorFlowCall(tf::OpKernelContext* context, const Resources* resources)
      : context_(context), resources_(resources) {}

  int InputRank(int input) const override { return Input(input).dims(); }
  int64_t InputDim(int input, int axis) const override { return Input(input).dim_size(axis); }
  void* InputData(int input) const override {
    return resources_ ? resources_->inputs[input].data : context_->input(input).data();
  }

  bool IsOutputWanted(int output) const override { return context_->output_required(output); }
  bool IsOutputAllocated(int output) const override { return context_->mutable_output(output); }

  void* AllocateOutput(int output, const Dims& dims) override {
    const tf::TensorShape shape(dims);
    if (!gpu) ThrowIfError(CheckFitsHostMemory(*context_, output, shape));
    tf::Tensor* tensor;
    ThrowIfError(context_->allocate_output(output, shape, &tensor));
    void* data = tensor->data();
    if (!gpu && tensor->dtype() != tf::DT_STRING) AdviseHugePages(data, tensor->TotalBytes());
    return data;
  }

  TfOpsText ReadText(const void* data, int64_t index) const override {
    const tf::tstring& text = static_cast<const tf::tstring*>(data)[index];
    return {text.data(), text.size()};
  }
  void WriteText(void* data, int64_t index, TfOpsText text) override {
    static_cast<tf::tstring*>(data)[index].assign(text.data, text.length);
  }

  void* AllocateScratch(int64_t bytes) override {
    return context_->get_allocator({})->AllocateRaw(tf::Allocator::kAllocatorAlignment, bytes);
  }
  void FreeScratch(void* data) override { context_->get_allocator({})->DeallocateRaw(data); }

  int CountThreads() const override { return UsableThreads(context_); }

  void Shard(int64_t total, int64_t cycles_per_unit,
             const std::function<void(int64_t, int64_t)>& block) override {
    const auto* threads = context_->device()->tensorflow_cpu_worker_threads();
    tf::Shard(threads->num_threads, threads->workers, total, cycles_per_unit,
              [&](int64_t start, int64_t limit) {
                // A Shard inside a block must not wait for threads that are all waiting too.
                const tf::ScopedPerThreadMaxParallelism no_nesting(1);
                std::optional<tf::port::ScopedDontFlushDenormal> exact;
                if (signature->keeps_subnormals) exact.emplace();
                block(start, limit);
              });
  }

 private:
  const tf::Tensor& Input(int input) const {
    return resources_ ? *resources_->inputs[input].tensor : context_->input(input);
  }

  tf::OpKernelContext* const context_;
  const Resources* const resources_;
};

class DeclaredKernel : public NamedKernel {
 public:
  DeclaredKernel(tf::OpKernelConstruction* context, const Signature& signature,
                 const TypedKernel& kernel)
      : NamedKernel(context),
        signature_(signature),
        kernel_(kernel),
        is_gpu_(kernel.steps->device == kTfOpsGpu),
        has_resources_(signature.HasResources()) {}

  // Call this after the constructor, which could not reach an override of CheckNode.
  DeclaredKernel* Start(tf::OpKernelConstruction* context) {
    try {
      const auto find = [&](auto& name, auto to) { return tf::AttrSlice(def()).Find(name, to); };
      instance_.emplace(signature_, kernel_, ReadAttrs(signature_, find));
      CheckNode(instance_->expanded(), kernel_);
    } catch (...) {
      context->SetStatus(StatusOfException(signature_.name));
    }
    return this;
  }

  void Compute(tf::OpKernelContext* context) override try {
    // TensorFlow's own threads flush subnormal numbers. The calling thread must do the same, or a
    // result would depend on which thread ran a block.
    std::optional<tf::port::ScopedFlushDenormal> flush;
    if (!FlushesSubnormals()) flush.emplace();
    std::optional<tf::port::ScopedDontFlushDenormal> exact;
    if (signature_.keeps_subnormals) exact.emplace();
    const auto resources = has_resources_ ? LockResources(context, *instance_) : nullptr;
    TensorFlowCall call(context, resources.get());
    TfOpsGpu gpu;
    if (is_gpu_) call.gpu = &(gpu = BeginLaunches(context->op_device_context()));
    Run(*instance_, call);
  } catch (...) {
    context->SetStatus(StatusOfException(signature_.name));
  }

 private:
  virtual void CheckNode(const Signature& expanded, const TypedKernel& kernel) {
    CheckTypes(expanded.inputs, input_types(), kernel);
    CheckTypes(expanded.outputs, output_types(), kernel);
  }

  // The clauses of a TFOPS_KERNELS may disagree with the op that another library has defined.
  static void CheckTypes(const std::vector<TensorSpec>& specs, const tf::DataTypeVector& given,
                         const TypedKernel& kernel) {
    tf::DataTypeVector expected;
    for (const TensorSpec& spec : specs) expected.push_back(TypeIn(kernel, spec));
    if (expected == given) return;
    ThrowInvalid("the op has tensors of the dtypes (", tf::DataTypeSliceString(given),
                 ") where this kernel's clauses have (", tf::DataTypeSliceString(expected),
                 "). Give TFOPS_KERNELS the same clauses as the op's definition");
  }

  virtual void Run(Instance& instance, Call& call) const { instance.Run(call); }

  const Signature& signature_;
  const TypedKernel& kernel_;
  const bool is_gpu_, has_resources_;
  std::optional<Instance> instance_;
};

}  // namespace
}  // namespace tfops::internal
