// What a kernel function asks for: outputs of its own size, scratch, and its device.

#include <tfops/op_kernel.h>

#include "call.h"

namespace tfops::internal {
namespace {

void CheckSizes(const std::string& name, const int64_t* sizes, int count) {
  for (int i = 0; i < count; ++i) {
    if (sizes[i] < 0) throw std::invalid_argument(Cat(name, " cannot have the size ", sizes[i]));
  }
}

}  // namespace

Argument AllocateOutput(void* opaque, int output, const int64_t* sizes, int size_count) {
  Call& call = Call::From(opaque);
  const TensorSpec& spec = call.signature.outputs[output];
  if (size_count != spec.dynamic_count) {
    throw std::runtime_error(Cat(spec.name, ".Allocate takes one size for each ? in ",
                                 spec.shape_text, ", and was given ", size_count));
  }
  if (call.context->mutable_output(output)) {
    throw std::runtime_error(Cat(spec.name, ".Allocate was called twice"));
  }
  CheckSizes(spec.name, sizes, size_count);
  Dims dims = *call.layout.inferred[output];
  for (int64_t& dim : dims) dim = dim == kUnknown ? *sizes++ : dim;
  CheckSize(spec.name, dims);
  Argument argument = ArgumentFor(spec, dims);
  argument.data = Allocate(call, output, tf::TensorShape(dims));
  return argument;
}

void* AllocateScratch(void* call, const int64_t* dims, int rank, size_t element_bytes) {
  CheckSizes("scratch", dims, rank);
  int64_t bytes = element_bytes;
  bool overflows = false;
  for (int axis = 0; axis < rank; ++axis)
    overflows |= __builtin_mul_overflow(bytes, dims[axis], &bytes);
  if (bytes == 0 && !overflows) return nullptr;

  const bool on_host = Call::From(call).device == Device::kCpu;
  const bool is_hopeless = overflows || (on_host && ExceedsHostMemory(bytes));
  tf::Allocator* allocator = Call::From(call).context->get_allocator({});
  void* data =
      is_hopeless ? nullptr : allocator->AllocateRaw(tf::Allocator::kAllocatorAlignment, bytes);
  if (!data) {
    throw StatusError(absl::ResourceExhaustedError(
        Cat("cannot allocate scratch of shape ", Describe(Dims(dims, dims + rank)))));
  }
  if (on_host) AdviseHugePages(data, bytes);
  return data;
}

void FreeScratch(void* call, void* data) noexcept {
  if (data) Call::From(call).context->get_allocator({})->DeallocateRaw(data);
}

void* DeviceContextOf(void* call) { return Call::From(call).context->op_device_context(); }

}  // namespace tfops::internal
