// The clauses that RoIAlign of rotated boxes shares with its gradients.

#pragma once

#include "../common/roi_signature.h"

namespace tfops::rotated {

inline constexpr auto kAlignClauses = [](auto& op) {
  op.With(kFeaturesInput)
      .Input("rois: Tbox[boxes, 6]",
             "Image, centre x, centre y, width, height, angle in radians. float64 if T is, and "
             "else float32.")
      .With(kScaleInput)
      .With(kPooledSizeAttrs)
      // Turned samples cannot be summed one axis at a time, so each of them costs time.
      .Attr("sampling_ratio: int <= 32 = -1", "As in RoiAlign.")
      .Attr("aligned: bool = true", "As in RoiAlign.");
};

}  // namespace tfops::rotated
