// What stands behind tfops::GpuContext.

#include <tfops/internal/interface.h>

#include "cuda_errors.h"
#include "stream.h"
#include "tensorflow/core/util/determinism.h"

namespace tfops::internal {

void* BeginLaunches(void* call) {
  cuda::TakeLastError();  // An earlier launcher on this thread may have thrown and left one.
  return StreamOf(static_cast<const tensorflow::DeviceContext*>(DeviceContextOf(call)));
}

void EndLaunches(void* stream, bool wait) {
  CheckCuda(cuda::TakeLastError());
  if (wait) CheckCuda(cuda::WaitFor(stream));
}

void CheckCuda(int error) { cuda::ThrowIfError(error); }

bool WantsDeterminism() { return tensorflow::OpDeterminismRequired(); }

}  // namespace tfops::internal
