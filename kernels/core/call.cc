// The TfOpsHost table: it checks what a kernel asks for, and passes the request on to the Call.

#include <tfops/memory.h>

#include "instance.h"
#include "shard.h"

namespace tfops::internal {
namespace {

void CheckSizes(const std::string& name, const int64_t* sizes, int count) {
  for (int i = 0; i < count; ++i) {
    if (sizes[i] < 0) ThrowInvalid(name, " cannot have the size ", sizes[i]);
  }
}

Argument AllocateDynamicOutput(Call& call, int output, const int64_t* sizes, int size_count) {
  const TensorSpec& spec = call.signature->outputs[output];
  if (size_count != spec.dynamic_count) {
    throw std::runtime_error(Cat(spec.name, ".Allocate takes one size for each ? in ",
                                 spec.shape_text, ", and was given ", size_count));
  }
  if (call.IsOutputAllocated(output)) {
    throw std::runtime_error(Cat(spec.name, ".Allocate was called twice"));
  }
  CheckSizes(spec.name, sizes, size_count);
  Dims dims = *call.layout->outputs[output];
  for (int64_t& dim : dims) dim = dim == kUnknown ? *sizes++ : dim;
  CheckSize(spec.name, dims);
  Argument argument = ArgumentFor(spec, dims);
  argument.data = call.AllocateOutput(output, dims);
  return argument;
}

void* AllocateScratch(Call& call, const int64_t* dims, int rank, size_t element_bytes) {
  CheckSizes("scratch", dims, rank);
  int64_t bytes = element_bytes;
  bool overflows = false;
  for (int axis = 0; axis < rank; ++axis) {
    overflows |= __builtin_mul_overflow(bytes, dims[axis], &bytes);
  }
  if (bytes == 0 && !overflows) return nullptr;

  const bool cannot_fit = overflows || (!call.gpu && ExceedsHostMemory(bytes));
  void* data = cannot_fit ? nullptr : call.AllocateScratch(bytes);
  if (!data) {
    throw StatusError(kTfOpsResourceExhausted,
                      Cat("cannot allocate scratch of shape ", Describe(Dims(dims, dims + rank))));
  }
  if (!call.gpu) AdviseHugePages(data, bytes);
  return data;
}

Call& AsCall(TfOpsCall* call) { return *static_cast<Call*>(call); }

constexpr TfOpsHost kHost = {
    sizeof(TfOpsHost),
    [](TfOpsCall* call, const TfOpsWork* work) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(Shard(AsCall(call), *work));
    },
    [](TfOpsCall* call) { return AsCall(call).CountThreads(); },
    [](TfOpsCall* call, const int64_t* dims, int rank, size_t bytes, void** data) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(*data = AllocateScratch(AsCall(call), dims, rank, bytes));
    },
    [](TfOpsCall* call, void* data) {
      if (data) AsCall(call).FreeScratch(data);
    },
    [](TfOpsCall* call, int output, const int64_t* sizes, int count, Argument* to) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(*to = AllocateDynamicOutput(AsCall(call), output, sizes, count));
    },
};

}  // namespace

Call::Call() : TfOpsCall{&kHost, nullptr} {}

}  // namespace tfops::internal
