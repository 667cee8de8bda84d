// The intersection over union of rotated boxes. It is computed in double for either dtype, and has
// the same bits with any instruction set.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tfops::rotated {

constexpr int kBoxColumns = 5;  // x, y, width, height, angle

// A power of two that brings this length near 1. It changes no digit, and keeps areas in range.
inline double UnitFor(double length) {
  return std::ldexp(1.0, -std::ilogb(std::fmax(length, std::numeric_limits<double>::min())));
}

// An upright rectangle around a box.
struct Bounds {
  double left, right, top, bottom;

  bool Meets(const Bounds& other) const {
    return (left <= other.right) & (other.left <= right) & (top <= other.bottom) &
           (other.top <= bottom);
  }
};

struct Box {
  double x, y, half_width, half_height, cos, sin, unit;

  // A row with a number that is not finite gives a box whose cosine is NaN.
  template <class T>
  static Box From(const T* row) {
    if (!std::all_of(row, row + kBoxColumns, [](T value) { return std::isfinite(value); })) {
      return {0, 0, 0, 0, std::numeric_limits<double>::quiet_NaN(), 0, 1};
    }
    const double half_width = 0.5 * std::abs(row[2]), half_height = 0.5 * std::abs(row[3]);
    const double angle = row[4], unit = UnitFor(std::max(half_width, half_height));
    return {row[0], row[1], half_width, half_height, std::cos(angle), std::sin(angle), unit};
  }

  bool HasArea() const { return half_width > 0 && half_height > 0; }

  // Boxes whose bounds do not meet have the overlap 0. The margin exceeds every rounding error.
  Bounds bounds() const {
    constexpr double kAll = std::numeric_limits<double>::infinity(), kMargin = 0x1p-30;
    if (std::isnan(cos)) return {-kAll, kAll, -kAll, kAll};
    const double along = std::abs(cos) + kMargin, across = std::abs(sin) + kMargin;
    const double reach_x = half_width * along + half_height * across;
    const double reach_y = half_width * across + half_height * along;
    return {x - reach_x, x + reach_x, y - reach_y, y + reach_y};
  }
};

// The bounds of many boxes, as vectors read them.
struct BoundsColumns {
  const double *left, *right, *top, *bottom;
};

// Lists the indices from `begin` up to `end` whose bounds meet `bounds`, and returns their number.
// `found` needs room for the whole range.
int64_t FindNear(const Bounds& bounds, const BoundsColumns& others, int64_t begin, int64_t end,
                 int64_t* found);

// overlaps[i] = the intersection over union of `box` and others[chosen[i]].
void Overlaps(const Box& box, const Box* others, const int64_t* chosen, int64_t count,
              double* overlaps);

}  // namespace tfops::rotated
