// Compile with --fmad=false: a fused product would move a border, and with it a pixel or a sample.
// Compile with --ftz=true too: see subnormals.h.

#include "align.h"
#include "cuda.cuh"

namespace tfops::roi_gpu {

TFOPS_ROI_GPU_INSTANTIATE(Align, Cuda);

}  // namespace tfops::roi_gpu
