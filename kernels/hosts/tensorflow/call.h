#ifndef TFOPS_RUNTIME_TF_CALL_H_
#define TFOPS_RUNTIME_TF_CALL_H_

#include <tfops/op_kernel.h>

#include "../../core/shard_timing.h"
#include "layout.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops::internal {
namespace {

// One run of a kernel function. The headers hold it as `void* call`.
struct Call {
  static Call& From(void* call) { return *static_cast<Call*>(call); }

  tf::OpKernelContext* context;
  const Signature& signature;
  const Layout& layout;
  ShardTimings& timings;
  Device device;
};

void* Allocate(Call& call, int output, const tf::TensorShape& shape) {
  if (call.device == Device::kCpu) ThrowIfError(CheckFitsHostMemory(*call.context, output, shape));
  tf::Tensor* tensor;
  ThrowIfError(call.context->allocate_output(output, shape, &tensor));
  void* data = tensor->data();
  if (call.device == Device::kCpu) AdviseHugePages(data, tensor->TotalBytes());
  return data;
}

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_RUNTIME_TF_CALL_H_
