#ifndef TFOPS_INTERNAL_GPU_CONTEXT_H_
#define TFOPS_INTERNAL_GPU_CONTEXT_H_

#include <cstdint>

#include "attributes.h"
#include "context.h"
#include "interface.h"

struct CUstream_st;  // What a cudaStream_t points to.

namespace tfops {

// What a launcher can ask of TensorFlow. A launcher runs on the host and queues work for the GPU.
// Its views and its scratch are in the GPU's memory.
class GpuContext : public internal::CallContext {
 public:
  TFOPS_INLINE GpuContext(void* call, void* stream)
      : CallContext(call), stream_(static_cast<CUstream_st*>(stream)) {}

  // The device's cudaStream_t. TensorFlow orders only the work that is queued on it.
  TFOPS_INLINE CUstream_st* stream() const { return stream_; }

  // Whether tf.config.experimental.enable_op_determinism is on, which rules out atomic sums.
  TFOPS_INLINE bool deterministic() const { return internal::WantsDeterminism(); }

  // Ends the op with an InternalError, unless this result of a CUDA call is cudaSuccess.
  TFOPS_INLINE void Check(int cuda_error) const { internal::CheckCuda(cuda_error); }

  // Queues function(i) for each i in [0, total), on a thread each. Call it from a CUDA file.
  template <class Function>
  TFOPS_HIDDEN void ForEach(int64_t total, Function function) const;

 private:
  CUstream_st* stream_;
};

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
  constexpr int64_t kThreads = 256, kMostBlocks = INT32_MAX;
  Require(total >= 0, "ForEach was given a total of ", total);
  if (total == 0) return;  // CUDA refuses a launch of no blocks.
  const int64_t wanted = (total - 1) / kThreads + 1;
  const unsigned blocks = wanted < kMostBlocks ? wanted : kMostBlocks;
  internal::RunForEach<<<blocks, kThreads, 0, stream_>>>(total, function);
  Check(cudaGetLastError());
}

#endif  // __CUDACC__

}  // namespace tfops

#endif  // TFOPS_INTERNAL_GPU_CONTEXT_H_
