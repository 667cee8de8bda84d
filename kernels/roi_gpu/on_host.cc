// The same bodies and grids on the host, one thread after another, for tests to compare.

#include <cstring>

#include "align.h"
#include "pool.h"

namespace tfops::roi_gpu {

struct Host {
  // Backwards, so that a body which counts on the order of the threads goes wrong here too.
  template <class Body>
  static void Run(const Queue&, Grid grid, const Body& body) {
    for (int64_t block = grid.blocks; block-- > 0;) {
      for (int thread = Grid::kThreads; thread-- > 0;) {
        grid.RunThread(body, block, thread / grid.block_lanes, thread % grid.block_lanes);
      }
    }
  }

  static void Zero(const Queue&, void* data, size_t bytes) { std::memset(data, 0, bytes); }
};

TFOPS_ROI_GPU_INSTANTIATE(Pool, Host);
TFOPS_ROI_GPU_INSTANTIATE(Align, Host);

}  // namespace tfops::roi_gpu
