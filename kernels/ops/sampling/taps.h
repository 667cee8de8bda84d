// Which pixels each point of a grid reads, and with what weights.
//
// A point has 1, 2 or 4 taps along each axis, and reads all their combinations. They are found for
// a batch of points at a time, with vectors that run along the points. The loops that read the
// pixels therefore know nothing of paddings, flows or derivatives.

#pragma once

#include <cstdint>

#include "../common/span.h"

namespace tfops::warping {

constexpr int kBatch = 256, kMaxAxes = 3, kMaxTaps = 4;

enum class Padding { kZeros, kBorder, kReflection };

// How coordinates along one axis turn into taps.
struct Axis {
  int32_t size;    // In pixels.
  int32_t stride;  // The pixels from one index to the next.
  int taps;        // 1 for nearest, 2 for linear and 4 for cubic interpolation.
  Padding padding;
  bool is_flow, align_corners;
  int derivative;  // The weights are differentiated this often by the coordinate.
  // Each tap's weight, and then its slope, as a polynomial in the position's fraction.
  double terms[2][kMaxTaps][kMaxTaps] = {};

  // The pixels that a position moves when its coordinate grows by 1.
  double scale() const { return is_flow ? 1 : (size - align_corners) / 2.0; }
  void FindTerms();
};

// A pixel whose weight is 0 does not count, so that it cannot turn the result into NaN.
template <class Real>
struct Taps {
  // The index times the stride. It is always inside the map, even if the weight is 0. Two linear
  // taps are always neighbours, unless the axis has only one pixel.
  alignas(64) int32_t pixel[kMaxTaps][kBatch];
  alignas(64) Real weight[kMaxTaps][kBatch];
  alignas(64) Real slope[kMaxTaps][kBatch];  // The weight's derivative by the coordinate.
};

// The taps are filled up to a whole vector.
template <class Real>
struct Batch {
  int points, axes, taps;
  Span reach;        // It has every pixel of a tap.
  int64_t upcoming;  // The first of kBatch pixels that later batches are likely to read.
  Taps<Real> along[kMaxAxes];
};

// The points of one image. Coordinate is float or double, and so is Real, the type of the weights.
template <class Coordinate, class Real>
struct Locator {
  int axes;
  Axis axis[kMaxAxes];  // The order is x, y, z, as in a point.

  // Finds the taps of `count` points, of which the first has the number `first` in its image.
  void FindTaps(const Coordinate* points, int64_t first, int count, bool with_slopes,
                Batch<Real>* batch) const;

  // Writes a number for each axis and point in the order of a grid.
  void JoinAxes(const Real (*values)[kBatch], int count, Coordinate* points) const;
};

}  // namespace tfops::warping
