// The definitions that all the ROI ops share: valid boxes, and how a box is cut into bins.

#pragma once

#include <tfops/internal/exactly.h>

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <string>

#include "span.h"

namespace tfops {

// Scaled corners are refused beyond this, where 32-bit implementations overflow.
constexpr int64_t kLargestCorner = int64_t{1} << 30;

constexpr int kRoiColumns = 5;  // image, x1, y1, x2, y2

// The bins of one box: the attributes pooled_height and pooled_width.
struct PooledSize {
  int64_t height, width;
};

// The sizes and the boxes of a call on one feature map.
template <class Real>
struct RoiCall {
  int64_t images, height, width, channels;
  int64_t boxes, pooled_height, pooled_width;
  const Real* rois;
  Real scale;

  TFOPS_HOST_DEVICE int64_t Image(int64_t box) const {
    return static_cast<int64_t>(rois[box * kRoiColumns]);
  }
  TFOPS_HOST_DEVICE int64_t image_size() const { return height * width * channels; }
  int64_t bins() const { return boxes * pooled_height * pooled_width; }
};

// NaN fails this test and the next. A subnormal index counts as 0, whether or not the thread
// flushes subnormal numbers.
template <class Real>
TFOPS_HOST_DEVICE bool IsImageIndex(Real index, int64_t images) {
  const Real whole = std::trunc(index);
  return whole >= 0 && whole < static_cast<double>(images) &&
         std::abs(index - whole) < std::numeric_limits<Real>::min();
}

template <class Real>
TFOPS_HOST_DEVICE bool IsCorner(Real corner, Real scale) {
  return std::abs(corner * scale) <= kLargestCorner;
}

// Whether the pixel at (x2, y2) belongs to the box.
enum class FarCorner { kInside, kOutside };

// One side of a box, rounded to whole pixels and cut into bins. Real's rounding errors are part of
// the definition: they decide which bin a pixel on a border joins.
template <class Real>
class BoxSide {
 public:
  TFOPS_HOST_DEVICE BoxSide(Real from, Real to, Real scale, FarCorner far, int64_t bins,
                            int64_t map_size)
      : start_(Round(from * scale)),
        bin_size_(static_cast<Real>(std::max<int64_t>(
                      Round(to * scale) - start_ + (far == FarCorner::kInside), 1)) /
                  static_cast<Real>(bins)),
        map_size_(map_size) {}

  TFOPS_HOST_DEVICE Span operator[](int64_t bin) const {
    // Neither product is negative, so truncating is the floor.
    const Real begin = static_cast<Real>(bin) * bin_size_;
    const Real end = static_cast<Real>(bin + 1) * bin_size_;
    const int64_t whole = static_cast<int64_t>(end);
    return {Clip(static_cast<int64_t>(begin)), Clip(whole + (static_cast<Real>(whole) < end))};
  }

 private:
  TFOPS_HOST_DEVICE static int64_t Round(Real value) {
    return static_cast<int64_t>(std::round(value));
  }
  TFOPS_HOST_DEVICE int64_t Clip(int64_t offset) const {
    return std::clamp<int64_t>(start_ + offset, 0, map_size_);
  }

  int64_t start_;
  Real bin_size_;
  int64_t map_size_;
};

// A short message. Joining strings with + takes much longer to compile.
__attribute__((format(printf, 1, 2))) inline std::string Printed(const char* format, ...) {
  char text[256];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  return text;
}

// These checks return an error message, or an empty string, so that a TFOPS_OP and a hand-written
// OpKernel can share them.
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
      return Printed("rois row %" PRId64
                     " has image index %s, which is not a whole number in [0, %" PRId64 ")",
                     row, Exactly(roi[0]).c_str(), images);
    }
    for (int i = 0; i < 4; ++i) {
      const Real corner = roi[1 + i];
      if (IsCorner(corner, scale)) continue;
      return Printed("rois row %" PRId64 " has %s = %s, which is %s", row, kCorners[i],
                     Exactly(corner).c_str(),
                     std::isfinite(corner) ? "beyond the limit of 2^30 once scaled" : "not finite");
    }
  }
  return "";
}

}  // namespace tfops
