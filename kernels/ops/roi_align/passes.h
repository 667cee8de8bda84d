// The three passes that every op here shares. `maps` has one map for each level of the boxes.

#pragma once

#include <tfops/op.h>

#include "boxes.h"

namespace tfops::roi_align {

// The forward pass: each bin is a weighted sum of pixels.
template <class T>
void Average(Context& ctx, const In<T, 4>* maps, const Boxes<Wide<T>>& boxes, Out<T, 4> pooled);

// The gradient with respect to the maps.
template <class T>
void MapGradient(Context& ctx, In<T, 4> grad, const Boxes<Wide<T>>& boxes, const Out<T, 4>* maps);

// The gradient with respect to the boxes' corners. The bins must be sampled.
template <class T>
void BoxGradient(Context& ctx, const In<T, 4>* maps, In<T, 4> grad, const Boxes<Wide<T>>& boxes,
                 Out<Wide<T>, 2> rois_grad);

// The channels of the map that a bin reads. If the map has more than the bins do, the op is
// position-sensitive: channel c of bin b is the map's c * bins + b.
class BinChannels {
 public:
  template <class T>
  BinChannels(int64_t map_channels, View<T, 4> pooled)
      : each{pooled.dim(3), map_channels / pooled.dim(3)}, pooled_width_(pooled.dim(2)) {}

  int64_t First(int64_t row, int64_t column) const {
    return each.step == 1 ? 0 : row * pooled_width_ + column;
  }

  // Vectors run along the map's rows for few channels, and a gradient gathers for many.
  bool AreFew() const { return each.step == 1 && each.count <= 16; }
  bool AreMany() const { return each.step == 1 && each.count >= 64; }

  const sampling::Channels each;

 private:
  int64_t pooled_width_;
};

template <class T>
bool IsLargerThanCaches(View<T, 4> tensor) {
  return tensor.size() * sizeof(T) > 16 << 20;
}

// Whether Gather should write this tensor's pixels past the caches.
template <class T>
bool SuitsStreaming(Out<T, 4> tensor) {
  return IsLargerThanCaches(tensor) &&
         (tensor.dim(3) * sizeof(T) | reinterpret_cast<uintptr_t>(tensor.data())) % 64 == 0;
}

}  // namespace tfops::roi_align
