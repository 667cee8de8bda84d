// The three passes that every op here shares. `maps` has one map for each level of the boxes.

#pragma once

#include <tfops/op.h>

#include "any_tensor.h"
#include "boxes.h"

namespace tfops::roi_align {

// The forward pass: each bin is a weighted sum of pixels.
template <class Real>
void Average(Context& ctx, const AnyTensor<Real>* maps, const Boxes<Real>& boxes,
             const AnyTensor<Real>& pooled);

// The gradient with respect to the maps.
template <class Real>
void MapGradient(Context& ctx, const AnyTensor<Real>& grad, const Boxes<Real>& boxes,
                 const AnyTensor<Real>* maps);

// The gradient with respect to the boxes' corners. The bins must be sampled.
template <class Real>
void BoxGradient(Context& ctx, const AnyTensor<Real>* maps, const AnyTensor<Real>& grad,
                 const Boxes<Real>& boxes, Out<Real, 2> rois_grad);

// The channels of the map that a bin reads. If the map has more than the bins do, the op is
// position-sensitive: channel c of bin b is the map's c * bins + b.
class BinChannels {
 public:
  template <class Real>
  BinChannels(int64_t map_channels, const AnyTensor<Real>& pooled)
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

}  // namespace tfops::roi_align
