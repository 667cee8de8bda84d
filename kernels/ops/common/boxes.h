// The definitions that all the ROI ops share: valid boxes, and how a box is cut into bins.

#ifndef TFOPS_COMMON_BOXES_H_
#define TFOPS_COMMON_BOXES_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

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

}  // namespace tfops

#endif  // TFOPS_COMMON_BOXES_H_
