// The host's side of tfops::GpuContext. It includes no CUDA header, so it does not matter which
// CUDA release TensorFlow was built with.

#include "launches.h"

#include <cstring>
#include <string>

#include "tensorflow/core/util/determinism.h"
#include "xla/stream_executor/stream.h"

// These bind to the static CUDA runtime in the same library, which has its own last error.
namespace tfops::cuda {
int TakeLastError() __asm__("cudaGetLastError");
int WaitFor(void* stream) __asm__("cudaStreamSynchronize");
const char* ErrorName(int error) __asm__("cudaGetErrorName");
const char* ErrorText(int error) __asm__("cudaGetErrorString");
}  // namespace tfops::cuda

namespace tfops::internal {
namespace {

TfOpsStatus Check(int error) {
  if (error == 0) return {};
  const std::string name = cuda::ErrorName(error);
  std::string message = "CUDA reports " + name + ": " + cuda::ErrorText(error);
  if (name == "cudaErrorInsufficientDriver" || name == "cudaErrorNoKernelImageForDevice" ||
      name == "cudaErrorUnsupportedPtxVersion") {
    message += ". `tfops doctor LIBRARY` says which part does not fit";
  }
  return {kTfOpsInternal, strdup(message.c_str())};
}

TfOpsStatus Finish(void* stream, int wait) {
  const int error = cuda::TakeLastError();
  return Check(error || !wait ? error : cuda::WaitFor(stream));
}

}  // namespace

TfOpsGpu BeginLaunches(const tensorflow::DeviceContext* device) {
  cuda::TakeLastError();  // An earlier launcher on this thread may have thrown and left an error.
  const stream_executor::Stream* stream = device ? device->stream() : nullptr;
  return {sizeof(TfOpsGpu), stream ? stream->platform_specific_handle().stream : nullptr,
          tensorflow::OpDeterminismRequired(), Check, Finish};
}

}  // namespace tfops::internal
