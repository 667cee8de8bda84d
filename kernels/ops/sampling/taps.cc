#include "taps.h"

#include <algorithm>
#include <cmath>

namespace tfops::warping {
namespace {

// Each tap's weight as a polynomial in the position's fraction, with the highest power first. The
// cubic ones are Keys's kernel with a = -0.75, as in PyTorch and OpenCV.
constexpr double kNearest[kMaxTaps][4] = {{0, 0, 0, 1}};
constexpr double kLinear[kMaxTaps][4] = {{0, 0, -1, 1}, {0, 0, 1, 0}};
constexpr double kCubic[kMaxTaps][4] = {
    {-0.75, 1.5, -0.75, 0}, {1.25, -2.25, 0, 1}, {-1.25, 1.5, 0.75, 0}, {0.75, -0.75, 0, 0}};

// The pixels that a position moves when its coordinate grows by 1.
double Scale(const Axis& axis) { return axis.is_flow ? 1 : (axis.size - axis.align_corners) / 2.0; }

template <class Real>
struct Polynomial {
  Real terms[4];

  // The weight of a tap, differentiated `order` times by the coordinate.
  Polynomial(const Axis& axis, int tap, int order) {
    const double* plain = (axis.taps == 1 ? kNearest : axis.taps == 2 ? kLinear : kCubic)[tap];
    std::copy(plain, plain + 4, terms);
    for (int done = 0; done < std::min(order, 4); ++done) {
      for (int i = 3; i > 0; --i) terms[i] = terms[i - 1] * (4 - i) * Scale(axis);
      terms[0] = 0;
    }
  }
};

// The index along this axis of the pixels from `first` on, to which a flow is added.
template <class Coordinate>
void FindOrigins(const Axis& axis, int32_t first, int count, Coordinate* origins) {
  int32_t index = first / axis.stride % axis.size, left = axis.stride - first % axis.stride;
  for (int i = 0; i < count; ++i) {
    origins[i] = index;
    if (--left > 0) continue;
    left = axis.stride;
    if (++index == axis.size) index = 0;
  }
}

}  // namespace
}  // namespace tfops::warping

#define TFOPS_LOOPS "taps_loops.inc"
#include <tfops/vectors.h>

namespace tfops::warping {

template <class Coordinate, class Real>
void Locator<Coordinate, Real>::FindTaps(const Coordinate* points, int64_t first, int count,
                                         bool with_slopes, Taps<Real>* taps) const {
  // The last vector of a short batch is filled up with zeros.
  alignas(64) Coordinate values[kMaxAxes][kBatch], origins[kBatch];
  TFOPS_DISPATCH(SplitAxes<Coordinate>)(points, axes, count, values);
  std::fill(origins + count, origins + kBatch, 0);
  for (int a = 0; a < axes; ++a) {
    if (axis[a].is_flow) FindOrigins(axis[a], first, count, origins);
    TFOPS_DISPATCH(FindTaps<Coordinate, Real>)
    (axis[a], values[a], origins, count, with_slopes, &taps[a]);
  }
}

template <class Coordinate, class Real>
void Locator<Coordinate, Real>::FindCorners(const Taps<Real>* taps, int count, int sloped,
                                            bool mark_unread, Corners<Real>* corners) const {
  const auto find =
      axes == 2 ? TFOPS_DISPATCH(FindCorners<Real, 2>) : TFOPS_DISPATCH(FindCorners<Real, 3>);
  find(taps, axis[0].taps, count, sloped, mark_unread, corners);
}

template <class Coordinate, class Real>
void Locator<Coordinate, Real>::JoinAxes(const Real (*values)[kBatch], int count,
                                         Coordinate* points) const {
  TFOPS_DISPATCH(JoinAxes<Real, Coordinate>)(values, axes, count, points);
}

template struct Locator<float, float>;
template struct Locator<double, float>;
template struct Locator<double, double>;

}  // namespace tfops::warping
