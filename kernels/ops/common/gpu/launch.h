// The step from a .Gpu function's arguments to a launcher's.
//
// Nothing waits for the GPU, so a bad box cannot raise an error. Its bins are NaN, and it adds
// nothing to the features' gradient.

#pragma once

#include <algorithm>
#include <list>

#include "../roi_signature.h"
#include "threads.h"

namespace tfops::gpu {

// It owns the scratch memory. That can be freed before the GPU is done, because whatever takes the
// memory next is queued on the same stream.
class ContextQueue : public Queue {
 public:
  explicit ContextQueue(const GpuContext& ctx) : Queue{ctx.stream(), ctx.deterministic(), {}} {
    allocate = [this, &ctx](size_t bytes) {
      return buffers_.emplace_back(ctx, bytes).memory.data();
    };
  }

 private:
  struct Buffer {
    Buffer(const GpuContext& ctx, size_t bytes) : memory(ctx.Scratch<char>(bytes)) {}
    tfops::Scratch<char, 1> memory;
  };
  std::list<Buffer> buffers_;  // Scratch cannot be moved.
};

// Checks everything but the boxes, which are in the GPU's memory.
template <class T, class Real>
RoiCall<Real> CheckCall(const GpuContext& ctx, View<T, 4> map, In<Real, 2> rois, Real scale,
                        PooledSize size) {
  constexpr int64_t kLargestMapSide = 1 << 24;  // The tables of placement.h count in 32 bits.
  FailOn(ctx, ProblemWithScale(scale));
  RoiCall<Real> call = DescribeCall(map, rois, scale, size);
  if (map.size() == 0) call.height = call.width = 0;  // An empty map's sides can be of any length.
  ctx.Require(std::max(call.height, call.width) <= kLargestMapSide, "the features are ",
              call.height, " x ", call.width,
              " pixels, but on a GPU the height and the width are at most ", kLargestMapSide);
  return call;
}

}  // namespace tfops::gpu
