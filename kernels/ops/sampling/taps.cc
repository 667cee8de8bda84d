#include "taps.h"

#include <algorithm>
#include <cmath>

namespace tfops::warping {
namespace {

// Each tap's weight as a polynomial in the position's fraction, with the highest power first. The
// cubic ones are Keys's kernel with a = -0.75, as in PyTorch and OpenCV.
constexpr double kNearest[kMaxTaps][kMaxTaps] = {{1}};
constexpr double kLinear[kMaxTaps][kMaxTaps] = {{-1, 1}, {1, 0}};
constexpr double kCubic[kMaxTaps][kMaxTaps] = {
    {-0.75, 1.5, -0.75, 0}, {1.25, -2.25, 0, 1}, {-1.25, 1.5, 0.75, 0}, {0.75, -0.75, 0, 0}};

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

void Axis::FindTerms() {
  for (int more = 0; more < 2; ++more) {
    for (int tap = 0; tap < taps; ++tap) {
      double* row = terms[more][tap];
      std::copy_n((taps == 1 ? kNearest : taps == 2 ? kLinear : kCubic)[tap], taps, row);
      for (int done = 0; done < std::min(derivative + more, taps); ++done) {
        for (int i = taps - 1; i > 0; --i) row[i] = row[i - 1] * (taps - i) * scale();
        row[0] = 0;
      }
    }
  }
}

}  // namespace tfops::warping

#define TFOPS_LOOPS "taps_loops.inc"
#include <tfops/vectors.h>

namespace tfops::warping {

template <class Coordinate, class Real>
void Locator<Coordinate, Real>::FindTaps(const Coordinate* points, int64_t first, int count,
                                         bool with_slopes, Batch<Real>* batch) const {
  alignas(64) Coordinate values[kMaxAxes][kBatch], origins[kBatch];
  const auto split = axes == 2 ? TFOPS_DISPATCH(SplitAxes<2, Coordinate>)
                               : TFOPS_DISPATCH(SplitAxes<3, Coordinate>);
  split(points, count, values);
  std::fill(origins + count, origins + kBatch, 0);
  batch->points = count, batch->axes = axes, batch->taps = axis[0].taps, batch->reach = {0, 1};
  const auto find = TFOPS_DISPATCH(FindTaps<Coordinate, Real>);
  for (int a = 0; a < axes; ++a) {
    if (axis[a].is_flow) FindOrigins(axis[a], first, count, origins);
    const Span offsets = find(axis[a], values[a], origins, count, with_slopes, &batch->along[a]);
    batch->reach = {batch->reach.begin + offsets.begin, batch->reach.end + offsets.end};
  }
}

template <class Coordinate, class Real>
void Locator<Coordinate, Real>::JoinAxes(const Real (*values)[kBatch], int count,
                                         Coordinate* points) const {
  const auto join = axes == 2 ? TFOPS_DISPATCH(JoinPlanes<2, Real, Coordinate>)
                              : TFOPS_DISPATCH(JoinPlanes<3, Real, Coordinate>);
  join(values, count, points);
}

template struct Locator<float, float>;
template struct Locator<double, float>;
template struct Locator<double, double>;

}  // namespace tfops::warping
