// Compile with --fmad=false: a fused product would move a border, and with it a pixel or a sample.

#include "cuda.cuh"
#include "pool.h"

namespace tfops::roi_gpu {

TFOPS_ROI_GPU_INSTANTIATE(Pool, Cuda);

}  // namespace tfops::roi_gpu
