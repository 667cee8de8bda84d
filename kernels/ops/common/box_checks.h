// Checks on the values that a ROI op is given. Each returns an error message, or an empty string,
// so that a TFOPS_OP and a hand-written OpKernel can share them.

#ifndef TFOPS_COMMON_BOX_CHECKS_H_
#define TFOPS_COMMON_BOX_CHECKS_H_

#include <tfops/internal/exactly.h>

#include <cmath>
#include <cstdint>
#include <string>

#include "boxes.h"

#pragma GCC visibility push(hidden)
namespace tfops {

template <class Real>
std::string ProblemWithScale(Real scale) {
  if (scale > 0 && std::isnormal(scale)) return "";
  return "spatial_scale must be positive and finite, but is " + Exactly(scale);
}

template <class Real>
std::string ProblemWithBoxes(const Real* rois, int64_t boxes, int64_t images, Real scale) {
  static constexpr const char* kCorners[] = {"x1", "y1", "x2", "y2"};
  for (int64_t row = 0; row < boxes; ++row) {
    const Real* roi = rois + row * kRoiColumns;
    if (!IsImageIndex(roi[0], images)) {
      return "rois row " + std::to_string(row) + " has image index " + Exactly(roi[0]) +
             ", which is not a whole number in [0, " + std::to_string(images) + ")";
    }
    for (int i = 0; i < 4; ++i) {
      const Real corner = roi[1 + i];
      if (IsCorner(corner, scale)) continue;
      return "rois row " + std::to_string(row) + " has " + kCorners[i] + " = " + Exactly(corner) +
             (std::isfinite(corner) ? ", which is beyond the limit of 2^30 once scaled"
                                    : ", which is not finite");
    }
  }
  return "";
}

}  // namespace tfops
#pragma GCC visibility pop

#endif  // TFOPS_COMMON_BOX_CHECKS_H_
