// The clauses and helpers that the TFOPS_OP definitions of all the ROI ops share.

#pragma once

#include <tfops/op.h>

#include <string>

#include "boxes.h"

namespace tfops {

inline constexpr auto kFeaturesInput = [](auto& op) {
  op.Input("features: T[images, height, width, channels]");
};
inline constexpr auto kRoisInput = [](auto& op) {
  op.Input("rois: Tbox[boxes, 5]", "Image, x1, y1, x2, y2. float64 if T is, and else float32.");
};
// The scale is an input because a float attribute has only 32 bits, and float64 boxes need all 64
// to round as other implementations do.
inline constexpr auto kScaleInput = [](auto& op) {
  op.Input("spatial_scale: Tbox[]", "Converts the corners to the feature map's pixels.");
};
inline constexpr auto kPooledSizeAttrs = [](auto& op) {
  op.Attr("pooled_height: int >= 1, <= 65536").Attr("pooled_width: int >= 1, <= 65536");
};

// Ends the op with an InvalidArgumentError if one of the ProblemWith functions found something.
template <class AnyContext>
void FailOn(const AnyContext& ctx, const std::string& problem) {
  ctx.Require(problem.empty(), problem);
}

// `map` is the features or their gradient. Only its shape is read.
template <class T, class Real>
RoiCall<Real> DescribeCall(View<T, 4> map, In<Real, 2> rois, Real scale, PooledSize size) {
  return {map.dim(0),  map.dim(1), map.dim(2),  map.dim(3), rois.dim(0),
          size.height, size.width, rois.data(), scale};
}

}  // namespace tfops

#define TFOPS_ROI_TYPES(function) TFOPS_TYPES(function, float, double, Float16, BFloat16)
