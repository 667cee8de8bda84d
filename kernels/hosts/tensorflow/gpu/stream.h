#ifndef TFOPS_GPU_STREAM_H_
#define TFOPS_GPU_STREAM_H_

#include "tensorflow/core/framework/device_base.h"
#include "xla/stream_executor/stream.h"

namespace tfops {
namespace {

// The cudaStream_t of OpKernelContext::op_device_context(). Unlike eigen_gpu_device().stream(),
// this needs no CUDA header, so it does not matter which CUDA TensorFlow was built with.
void* StreamOf(const tensorflow::DeviceContext* context) {
  const stream_executor::Stream* stream = context ? context->stream() : nullptr;
  return stream ? stream->platform_specific_handle().stream : nullptr;
}

}  // namespace
}  // namespace tfops

#endif  // TFOPS_GPU_STREAM_H_
