// Runs a kernel's body on a GPU. The caller checks cudaGetLastError after the launcher returns.

#ifndef TFOPS_COMMON_GPU_CUDA_CUH_
#define TFOPS_COMMON_GPU_CUDA_CUH_

#include "queue.h"
#include "threads.h"

#ifdef __CUDACC__
namespace tfops::gpu {

template <class Body>
static __global__ void RunGrid(const Grid grid, const Body body) {
  grid.RunThread(body, blockIdx.x, threadIdx.y, threadIdx.x);
}

struct Cuda {
  template <class Body>
  static void Run(const Queue& queue, Grid grid, const Body& body) {
    if (grid.blocks == 0) return;
    const dim3 block(grid.block_lanes, grid.block_units);
    RunGrid<<<grid.blocks, block, 0, static_cast<cudaStream_t>(queue.stream)>>>(grid, body);
  }

  static void Zero(const Queue& queue, void* data, size_t bytes) {
    cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(queue.stream));
  }
};

}  // namespace tfops::gpu
#endif  // __CUDACC__

#endif  // TFOPS_COMMON_GPU_CUDA_CUH_
