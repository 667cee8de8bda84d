// The loops of overlap.h, compiled once for each instruction set.
//
// In one box's frame, clamping x and y moves every point to the nearest point of that box. The
// other box's outline then encloses exactly the intersection, whose area is the integral of x dy
// along it. Every step is continuous, so parallel and coinciding edges are no special cases.

#include "../common/lane_loops.inc"

using rotated::Bounds;
using rotated::BoundsColumns;
using rotated::Box;

constexpr int N = kLanes<double>;
using Doubles = Vector<double, N>;

int64_t FindNear(const Bounds& bounds, const BoundsColumns& others, int64_t begin, int64_t end,
                 int64_t* found) {
  const auto [left, right, top, bottom] = bounds;
  const auto [lefts, rights, tops, bottoms] = others;
  int64_t count = 0, i = begin;
  for (; i + N <= end; i += N) {
    const auto meets = (Load<N>(lefts + i) <= right) & (Load<N>(rights + i) >= left) &
                       (Load<N>(tops + i) <= bottom) & (Load<N>(bottoms + i) >= top);
    if (AllZero(meets)) continue;
    TFOPS_UNROLL
    for (int lane = 0; lane < N; ++lane) {
      found[count] = i + lane;
      count -= meets[lane];  // A true lane is -1.
    }
  }
  for (; i < end; ++i) {
    if (bounds.Meets({lefts[i], rights[i], tops[i], bottoms[i]})) found[count++] = i;
  }
  return count;
}

struct Points {
  Doubles x, y;
};

TFOPS_INLINE Doubles Clamp(Doubles values, Doubles limit) {
  return Min(Max(values, -limit), limit);
}

// The quotient, kept from 0 to 1. It is 0 for 0 / 0, because Max drops a NaN that comes first.
TFOPS_INLINE Doubles Fraction(Doubles part, Doubles whole) {
  return Min(Max(part / whole, Doubles{}), Broadcast<N>(1.0));
}

// The integral of x dy along an edge, with both clamped to the box whose corner is `half`.
TFOPS_INLINE Doubles EdgeIntegral(const Points& from, const Points& to, const Points& half) {
  const Doubles run = to.x - from.x, rise = to.y - from.y;
  const Doubles first_y = Clamp(from.y, half.y), last_y = Clamp(to.y, half.y);
  const Doubles first_x = from.x + Fraction(first_y - from.y, rise) * run;
  const Doubles last_x = from.x + Fraction(last_y - from.y, rise) * run;
  // The clamped x has the mean of a step from `first` to `last`, taken where x is half way.
  const Doubles first = Clamp(first_x, half.x), last = Clamp(last_x, half.x);
  const Doubles before_step = Fraction(0.5 * (first + last) - first_x, last_x - first_x);
  return (last_y - first_y) * (last + (first - last) * before_step);
}

struct Boxes {
  Doubles x, y, half_width, half_height, cos, sin, unit;
};

TFOPS_INLINE Doubles Overlap(const Box& a, const Boxes& b) {
  const Doubles zero = {}, unit = Min(Broadcast<N>(a.unit), b.unit);
  const Points half_a = {a.half_width * unit, a.half_height * unit};
  const Points half_b = {b.half_width * unit, b.half_height * unit};
  // Subtracting the centres first makes the distance from the origin irrelevant.
  const Points shift = {(b.x - a.x) * unit, (b.y - a.y) * unit};
  const Points centre = {shift.x * a.cos + shift.y * a.sin, shift.y * a.cos - shift.x * a.sin};
  const Doubles sin = b.sin * a.cos - b.cos * a.sin, rounded_cos = b.cos * a.cos + b.sin * a.sin;
  const Doubles cos = sin == 0 ? rounded_cos / Abs(rounded_cos) : rounded_cos;

  const Points along = {half_b.x * cos, half_b.x * sin}, across = {-half_b.y * sin, half_b.y * cos};
  const Points front = {centre.x + along.x, centre.y + along.y};
  const Points back = {centre.x - along.x, centre.y - along.y};
  const Points corners[] = {{front.x - across.x, front.y - across.y},
                            {front.x + across.x, front.y + across.y},
                            {back.x + across.x, back.y + across.y},
                            {back.x - across.x, back.y - across.y}};
  Doubles shared = zero;
  TFOPS_UNROLL
  for (int i = 0; i < 4; ++i) shared += EdgeIntegral(corners[i], corners[(i + 1) % 4], half_a);

  // The integrals of separate boxes cancel only up to rounding, so look for a separating side.
  const Doubles gap_a = Max(Abs(centre.x) - (half_a.x + Abs(along.x) + Abs(across.x)),
                            Abs(centre.y) - (half_a.y + Abs(along.y) + Abs(across.y)));
  const Doubles gap_b = Max(
      Abs(centre.x * cos + centre.y * sin) - (half_b.x + half_a.x * Abs(cos) + half_a.y * Abs(sin)),
      Abs(centre.y * cos - centre.x * sin) -
          (half_b.y + half_a.x * Abs(sin) + half_a.y * Abs(cos)));
  const Doubles area_a = 4 * half_a.x * half_a.y, area_b = 4 * half_b.x * half_b.y;
  // A needle may be so long that its corners' rounding exceeds what its width could cover.
  const Doubles strip = 4 * Min(half_b.x, half_b.y) * (half_a.x + half_a.y);
  shared = Min(Max(shared, zero), Min(Min(area_a, area_b), strip));
  shared = Max(gap_a, gap_b) < 0 ? shared : zero;
  return cos == cos ? Fraction(shared, area_a + area_b - shared) : cos;
}

void Overlaps(const Box& box, const Box* others, const int64_t* chosen, int64_t count,
              double* overlaps) {
  for (int64_t first = 0; first < count; first += N) {
    const int64_t lanes = count - first < N ? count - first : N;
    Boxes group = {};
    TFOPS_UNROLL
    for (int lane = 0; lane < N; ++lane) {
      const Box& other = others[chosen[first + (lane < lanes ? lane : 0)]];
      group.x[lane] = other.x;
      group.y[lane] = other.y;
      group.half_width[lane] = other.half_width;
      group.half_height[lane] = other.half_height;
      group.cos[lane] = other.cos;
      group.sin[lane] = other.sin;
      group.unit[lane] = other.unit;
    }
    const Doubles results = Overlap(box, group);
    for (int lane = 0; lane < lanes; ++lane) overlaps[first + lane] = results[lane];
  }
}
