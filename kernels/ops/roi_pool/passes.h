// The forward and backward passes, each as units of work that any number of threads may share.
// ops.cc runs them through a tfops::Context, and faster_rcnn_op.cc through tensorflow::Shard.

#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "arithmetic.h"

namespace tfops::roi_pool {

inline bool IsLineAligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 64 == 0; }

// Whether an output should bypass the caches. Each of its pixels must then start on a cache line.
template <class T>
bool ShouldStream(const T* output, int64_t pixels, int64_t channels) {
  return IsLargerThanCaches<T>(pixels * channels) && channels % 32 == 0 && IsLineAligned(output);
}

// The unit is a strip rather than a box, so that even one large box is shared among the threads.
template <class T>
class ForwardPass {
 public:
  // `pooled` must not be empty. `argmax` is null if it is not wanted.
  ForwardPass(const Geometry<Wide<T>>& g, const T* features, T* pooled, void* argmax)
      : order_(WorthOrderingStrips<T>(g) ? g.strips() : 0) {
    const bool stream = ShouldStream(pooled, g.bins(), g.channels) && IsLineAligned(argmax);
    arguments_ = {g, features, nullptr, pooled, argmax, stream, 0};
    if (order_.empty()) return;
    OrderStrips(g, order_.data());
    arguments_.strip_order = order_.data();
    arguments_.read_ahead = ReadAheadPerBin(g);
  }

  int64_t units() const { return arguments_.geometry.strips(); }

  int64_t cycles_per_unit() const {
    const auto& g = arguments_.geometry;
    return std::min((20 + TypicalBinArea(g) * (2 + g.channels / 4.0)) * g.pooled_width, 1e12);
  }

  void Run(int64_t start, int64_t limit) const { Arithmetic<T>::Pool(arguments_, {start, limit}); }

 private:
  std::vector<int64_t> order_;
  PoolArguments<T> arguments_;
};

// The unit is a tile of the features' gradient, so no two threads write the same element. That
// needs no atomics, and gives the same sums in the same order at any thread count.
template <class T>
class GradientPass {
 public:
  // `features_grad` must not be empty.
  GradientPass(const Geometry<Wide<T>>& g, const T* grad, const void* argmax, T* features_grad,
               int threads)
      : arguments_{g, grad, argmax, features_grad,
                   ShouldStream(features_grad, g.images * g.height * g.width, g.channels)},
        finder_(arguments_.geometry),
        tiles_(arguments_.geometry, threads) {}

  int64_t units() const { return tiles_.count(); }

  int64_t cycles_per_unit() const {
    const auto& g = arguments_.geometry;
    return DivideUp(2 * g.bins() * g.channels + g.images * g.image_size(), units());
  }

  // The elements of scratch that each call of Run needs.
  int64_t scratch_size() const { return tiles_.scratch_size(); }

  // Returns false if an argmax points outside its bin.
  bool Run(int64_t start, int64_t limit, Wide<T>* scratch) const {
    if (scratch_size() == 0) scratch = nullptr;
    std::fill_n(scratch, scratch_size(), 0);
    for (int64_t tile = start; tile < limit; ++tile) {
      if (!Arithmetic<T>::Scatter(arguments_, finder_, tiles_[tile], scratch)) return false;
    }
    return true;
  }

 private:
  const ScatterArguments<T> arguments_;
  const BinFinder<Wide<T>> finder_;
  const Tiling<T> tiles_;
};

}  // namespace tfops::roi_pool
