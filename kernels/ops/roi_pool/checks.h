// Checks on the values in a call of ROI pooling. Each returns an error message, or an empty string.

#pragma once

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
  return "an image of the features is " + std::to_string(g.height) + " x " +
         std::to_string(g.width) + " x " + std::to_string(g.channels) +
         ", but argmax can count only " + std::to_string(limit) +
         (g.argmax_counts_channels() ? " elements" : " pixels");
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
template <class T>
std::string ProblemWithArgmax(const Geometry<Wide<T>>& g, const void* argmax) {
  const int64_t offset = g.channels == 0 ? -1 : Arithmetic<T>::FindBadArgmax(g, argmax);
  if (offset < 0) return "";
  const int64_t bin = offset / g.channels, strip = bin / g.pooled_width;
  using std::to_string;
  return "argmax[" + to_string(strip / g.pooled_height) + ", " +
         to_string(strip % g.pooled_height) + ", " + to_string(bin % g.pooled_width) + ", " +
         to_string(offset % g.channels) + "] is " + to_string(g.ReadArgmax(argmax, offset)) +
         ", which is neither " + to_string(g.short_argmax() ? kNoArgmax16 : kNoArgmax) +
         " nor a position in that bin";
}

}  // namespace tfops::roi_pool
