// Which pixels each point of a grid reads, and with what weights.
//
// A point has 1, 2 or 4 taps along each axis, and its corners are all their combinations. Both are
// found for a batch of points at a time, with vectors that run along the points. The loops that
// read the pixels therefore know nothing of modes, paddings or the number of axes.

#pragma once

#include <cstdint>

namespace tfops::warping {

constexpr int kBatch = 128, kMaxAxes = 3, kMaxTaps = 4, kMaxCorners = 16;

enum class Padding { kZeros, kBorder, kReflection };

// How coordinates along one axis turn into taps.
struct Axis {
  int32_t size;    // In pixels.
  int32_t stride;  // The pixels from one index to the next.
  int taps;        // 1 for nearest, 2 for linear and 4 for cubic interpolation.
  Padding padding;
  bool is_flow, align_corners;
  int derivative;  // The weights are differentiated this often by the coordinate.
};

template <class Real>
struct Taps {
  // The index times the stride. It is always inside the map, even if the weight is 0.
  alignas(64) int32_t pixel[kMaxTaps][kBatch];
  alignas(64) Real weight[kMaxTaps][kBatch];
  alignas(64) Real slope[kMaxTaps][kBatch];  // The weight's derivative by the coordinate.
};

// A pixel whose weight is 0 is not read, so that it cannot turn the result into NaN.
constexpr int32_t kUnread = -1;

template <class Real>
struct Corners {
  int count, points;
  alignas(64) int32_t pixel[kMaxCorners][kBatch];  // Its number within the image, or kUnread.
  alignas(64) Real weight[kMaxCorners][kBatch];
};

// The points of one image. Coordinate is float or double, and so is Real, the type of the weights.
template <class Coordinate, class Real>
struct Locator {
  int axes;
  Axis axis[kMaxAxes];  // The order is x, y, z, as in a point.

  // Finds the taps of `count` points, of which the first has the number `first` in its image.
  void FindTaps(const Coordinate* points, int64_t first, int count, bool with_slopes,
                Taps<Real>* taps) const;

  // The weights are differentiated along `sloped`, unless that is -1. With `mark_unread`, a
  // corner whose weight is 0 gets the pixel kUnread.
  void FindCorners(const Taps<Real>* taps, int count, int sloped, bool mark_unread,
                   Corners<Real>* corners) const;

  // Writes a number for each axis and point in the order of a grid.
  void JoinAxes(const Real (*values)[kBatch], int count, Coordinate* points) const;
};

}  // namespace tfops::warping
