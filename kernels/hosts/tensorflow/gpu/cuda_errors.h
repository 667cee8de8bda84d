// CUDA's errors, for files that include no CUDA header.

#ifndef TFOPS_GPU_CUDA_ERRORS_H_
#define TFOPS_GPU_CUDA_ERRORS_H_

#include <stdexcept>
#include <string>

// These bind to the static runtime in the same library, which has its own last error.
namespace tfops::cuda {

int TakeLastError() __asm__("cudaGetLastError");
int WaitFor(void* stream) __asm__("cudaStreamSynchronize");
const char* ErrorName(int error) __asm__("cudaGetErrorName");
const char* ErrorText(int error) __asm__("cudaGetErrorString");

__attribute__((visibility("hidden"))) inline void ThrowIfError(int error) {
  if (error == 0) return;
  const std::string name = ErrorName(error);
  const bool is_mismatch = name == "cudaErrorInsufficientDriver" ||
                           name == "cudaErrorNoKernelImageForDevice" ||
                           name == "cudaErrorUnsupportedPtxVersion";
  throw std::runtime_error(
      "CUDA reports " + name + ": " + ErrorText(error) +
      (is_mismatch ? ". `tfops doctor LIBRARY` says which part does not fit" : ""));
}

}  // namespace tfops::cuda

#endif  // TFOPS_GPU_CUDA_ERRORS_H_
