// The gradient of the intersection over union with respect to one of the two boxes.
//
// As a box moves, the intersection grows by what its edges sweep inside the other box. An edge on
// the other's edge counts half, which is the mean of the slopes on both sides of that kink, so
// identical boxes have the gradient 0. A derived gradient would take each tie by itself, and would
// divide by the angle between nearly parallel edges.
//
// Number is double, or a double that records for the higher orders.

#pragma once

#include <tfops/op.h>

#include <algorithm>
#include <cmath>

#include "overlap.h"

namespace tfops::rotated {

template <class Number>
struct MovingBox {
  Number x, y, half[2], cos, sin;

  template <class T>
  static MovingBox From(const T* row) {
    const Number width = row[2], height = row[3], angle = row[4];
    return {
        row[0], row[1], {0.5 * abs(width), 0.5 * abs(height)}, std::cos(angle), std::sin(angle)};
  }

  double unit() const { return UnitFor(std::max(Value(half[0]), Value(half[1]))); }
};

// The part of an edge that lies inside the other box, measured from the edge's middle.
template <class Number>
struct EdgePart {
  Number begin, end;
  double weight = 1;

  // Keeps the points t at which |middle + t * step| <= limit.
  void Clip(const Number& middle, const Number& step, const Number& limit) {
    if (step == 0) {
      const double distance = std::abs(Value(middle));
      weight *= distance < limit ? 1 : distance == limit ? 0.5 : 0;
      return;
    }
    const Number ahead = step > 0 ? limit : -limit;
    const Number enters = (-ahead - middle) / step, leaves = (ahead - middle) / step;
    if (enters > begin) begin = enters;
    if (leaves < end) end = leaves;
  }
};

// Adds `weight` times the slopes of `iou` by x, y, |width|, |height| and angle of `box` to `sums`.
template <class Number>
void AddSlopes(const MovingBox<Number>& box, const MovingBox<Number>& other, const Number& iou,
               const Number& weight, Number* sums) {
  const double unit = std::min(box.unit(), other.unit());
  const Number half[] = {box.half[0] * unit, box.half[1] * unit};
  const Number limits[] = {other.half[0] * unit, other.half[1] * unit};
  const Number dx = (box.x - other.x) * unit, dy = (box.y - other.y) * unit;
  const Number centre[] = {dx * other.cos + dy * other.sin, dy * other.cos - dx * other.sin};
  const Number sin = box.sin * other.cos - box.cos * other.sin;
  Number cos = box.cos * other.cos + box.sin * other.sin;
  if (sin == 0) cos /= std::abs(Value(cos));

  // In the other's frame, each edge faces one of these directions and runs along the next.
  const Number directions[4][2] = {{cos, sin}, {-sin, cos}, {-cos, -sin}, {sin, -cos}};
  Number lengths[4] = {}, by_angle = 0;
  for (int edge = 0; edge < 4; ++edge) {
    EdgePart<Number> part = {-half[1 - edge % 2], half[1 - edge % 2]};
    for (int axis = 0; axis < 2; ++axis) {
      part.Clip(centre[axis] + half[edge % 2] * directions[edge][axis],
                directions[(edge + 1) % 4][axis], limits[axis]);
    }
    if (!(part.begin < part.end)) continue;
    lengths[edge] = part.weight * (part.end - part.begin);
    by_angle -= 0.5 * lengths[edge] * (part.begin + part.end);
  }

  const Number per_union = weight * (1 + iou) / (4 * (half[0] * half[1] + limits[0] * limits[1]));
  const Number per_shared = per_union * (1 + iou), per_area = per_union * iou;
  const Number along = lengths[0] - lengths[2], across = lengths[1] - lengths[3];
  sums[0] += per_shared * (along * box.cos - across * box.sin) * unit;
  sums[1] += per_shared * (along * box.sin + across * box.cos) * unit;
  for (int side = 0; side < 2; ++side) {
    const Number swept = 0.5 * (lengths[side] + lengths[side + 2]);
    sums[2 + side] += (per_shared * swept - per_area * 2 * half[1 - side]) * unit;
  }
  sums[4] += per_shared * by_angle;
}

}  // namespace tfops::rotated
