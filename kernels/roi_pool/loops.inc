// The loops that arithmetic.cc compiles for each instruction set.
// Vectors run across channels: N is their length, and K is how many are worked on together.

using namespace roi_pool;

// What argmax adds to a pixel's number for N channels from `channel` on.
template <class T, int N>
TFOPS_INLINE Vector<LaneInt<T>, N> ArgmaxChannels(const Geometry<Wide<T>>& g, int64_t channel) {
  return (Iota<LaneInt<T>, N>() + static_cast<LaneInt<T>>(channel)) &
         -static_cast<LaneInt<T>>(g.argmax_counts_channels);
}

#include "pool_loops.inc"
#include "scatter_loops.inc"
