// The one definition of how far apart two points are, which every search follows bit for bit.
//
// A squared distance is the sum of the squared differences, added from the first axis to the last
// in the coordinates' type. Where that sum overflows, or is so small that it may have underflowed,
// the same sum is taken at another scale. Rounding is monotonic, so the distance to the nearest
// place in a box is never greater than the distance to a point inside it.

#pragma once

#include <cstdint>
#include <limits>
#include <tuple>

namespace tfops::points {

template <class T>
struct Distance {
  static constexpr T kSmallestOrdinary = sizeof(T) == 4 ? 0x1p-64 : 0x1p-800;
  static constexpr T kScale = sizeof(T) == 4 ? 0x1p92 : 0x1p700;

  enum Range : int32_t { kTiny, kOrdinary, kHuge } range;
  T scaled;  // The differences were multiplied by kScale if tiny, and divided by it if huge.

  bool is_zero() const { return range == kTiny && scaled == 0; }
  bool operator<(const Distance& other) const {
    return std::tie(range, scaled) < std::tie(other.range, other.scaled);
  }
};

// The sum at the ordinary scale, which is the number that the ops return.
template <class T>
T SquaredDistance(const T* a, const T* b, int64_t dimensions) {
  T sum = 0;
  for (int64_t axis = 0; axis < dimensions; ++axis)
    sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
  return sum;
}

// Measures from `a` to the point whose coordinates are b(axis).
template <class T, class Coordinate>
Distance<T> Measure(const T* a, int64_t dimensions, Coordinate b) {
  constexpr T kScale = Distance<T>::kScale;
  const auto sum_squares = [&](auto difference) {
    T sum = 0;
    for (int64_t axis = 0; axis < dimensions; ++axis) {
      const T step = difference(a[axis], b(axis));
      sum += step * step;
    }
    return sum;
  };
  const T sum = sum_squares([](T x, T y) { return x - y; });
  if (sum < Distance<T>::kSmallestOrdinary) {
    return {Distance<T>::kTiny, sum_squares([](T x, T y) { return (x - y) * kScale; })};
  }
  if (sum <= std::numeric_limits<T>::max()) return {Distance<T>::kOrdinary, sum};
  return {Distance<T>::kHuge, sum_squares([](T x, T y) { return x / kScale - y / kScale; })};
}

template <class T>
Distance<T> Between(const T* a, const T* b, int64_t dimensions) {
  return Measure(a, dimensions, [b](int64_t axis) { return b[axis]; });
}

}  // namespace tfops::points
