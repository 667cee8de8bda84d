// The first parameter of a GPU launcher.

#ifndef TFOPS_INTERNAL_GPU_CONTEXT_H_
#define TFOPS_INTERNAL_GPU_CONTEXT_H_

#include <cstdint>

#include "attributes.h"
#include "context.h"
#include "errors.h"

struct CUstream_st;  // What a cudaStream_t points to.

namespace tfops {

// What a launcher can ask of its host. A launcher runs on the CPU and queues work for the GPU.
// Its views and its scratch are in the GPU's memory.
class GpuContext : public internal::CallContext {
 public:
  TFOPS_INLINE explicit GpuContext(TfOpsCall* call) : CallContext(call) {}

  // The device's cudaStream_t. TensorFlow orders only the work that is queued on it.
  TFOPS_INLINE CUstream_st* stream() const { return static_cast<CUstream_st*>(call_->gpu->stream); }

  // Whether tf.config.experimental.enable_op_determinism is on, which rules out atomic sums.
  TFOPS_INLINE bool deterministic() const { return call_->gpu->is_deterministic; }

  // Ends the op with an InternalError, unless this result of a CUDA call is cudaSuccess.
  TFOPS_INLINE void Check(int cuda_error) const {
    internal::ThrowIfError(call_->gpu->check(cuda_error));
  }

  // Queues function(i) for each i in [0, total), on a thread each. Call it from a CUDA file.
  template <class Function>
  TFOPS_HIDDEN void ForEach(int64_t total, Function function) const;
};

namespace internal {

// builder/support.py links the host's GPU code into a library whose objects have this name.
TFOPS_HIDDEN __attribute__((noinline)) inline void FinishLaunches(const TfOpsGpu& gpu, bool wait) {
  ThrowIfError(gpu.finish(gpu.stream, wait));
}

}  // namespace internal

#ifdef __CUDACC__

namespace internal {

template <class Function>
static __global__ void RunForEach(int64_t total, Function function) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < total; i += step) {
    function(i);
  }
}

}  // namespace internal

template <class Function>
void GpuContext::ForEach(int64_t total, Function function) const {
  constexpr int64_t kThreads = 256, kMaxBlocks = INT32_MAX;
  Require(total >= 0, "ForEach was given a total of ", total);
  if (total == 0) return;  // CUDA refuses a launch of no blocks.
  const int64_t wanted = (total - 1) / kThreads + 1;
  const unsigned blocks = wanted < kMaxBlocks ? wanted : kMaxBlocks;
  internal::RunForEach<<<blocks, kThreads, 0, stream()>>>(total, function);
  Check(cudaGetLastError());
}

#endif  // __CUDACC__

}  // namespace tfops

#endif  // TFOPS_INTERNAL_GPU_CONTEXT_H_
