// Runs bodies on a GPU.

#ifndef TFOPS_ROI_GPU_CUDA_CUH_
#define TFOPS_ROI_GPU_CUDA_CUH_

#include "../../hosts/tensorflow/gpu/cuda_errors.h"
#include "launchers.h"
#include "threads.h"

namespace tfops::roi_gpu {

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
    cuda::ThrowIfError(cudaGetLastError());
  }

  static void Zero(const Queue& queue, void* data, size_t bytes) {
    cuda::ThrowIfError(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(queue.stream)));
  }
};

}  // namespace tfops::roi_gpu

#endif  // TFOPS_ROI_GPU_CUDA_CUH_
