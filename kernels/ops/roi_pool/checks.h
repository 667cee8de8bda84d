// Checks on the values in a call of ROI pooling. Each returns an error message, or an empty string.

#pragma once

#include <cinttypes>
#include <cstdint>
#include <string>

#include "../common/boxes.h"
#include "arithmetic.h"

namespace tfops::roi_pool {

template <class Real>
std::string ProblemWithMapSize(const Geometry<Real>& g) {
  // This is a double because the sides of an empty tensor can be large enough to overflow.
  const double positions = 1.0 * g.height * g.width * g.argmax_per_pixel();
  const int32_t limit = g.short_argmax() ? kNoArgmax16 : INT32_MAX;
  if (positions <= limit) return "";
  return Printed("an image of the features is %" PRId64 " x %" PRId64 " x %" PRId64
                 ", but argmax can count only %d %s",
                 g.height, g.width, g.channels, limit,
                 g.argmax_counts_channels() ? "elements" : "pixels");
}

// Everything that must hold before the arithmetic runs.
template <class Real>
std::string ProblemWithCall(const Geometry<Real>& g) {
  std::string problem = ProblemWithScale(g.scale);
  if (problem.empty()) problem = ProblemWithMapSize(g);
  return problem.empty() ? ProblemWithBoxes(g.rois, g.boxes, g.images, g.scale) : problem;
}

// The arithmetic notices a bad argmax as it goes. This slow search then names the first bad
// element, which is the same however the work was split.
template <class Real>
std::string ProblemWithArgmax(const Geometry<Real>& g, const void* argmax) {
  const int64_t offset = g.channels == 0 ? -1 : FindBadArgmax(g, argmax);
  if (offset < 0) return "";
  const int64_t bin = offset / g.channels, strip = bin / g.pooled_width;
  return Printed("argmax[%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                 "] is %d, which is neither %d nor a position in that bin",
                 strip / g.pooled_height, strip % g.pooled_height, bin % g.pooled_width,
                 offset % g.channels, g.ReadArgmax(argmax, offset),
                 g.short_argmax() ? kNoArgmax16 : kNoArgmax);
}

}  // namespace tfops::roi_pool
