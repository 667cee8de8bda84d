// RoIAlign's weights, as tables. A tap is a pixel along one side of a bin, with the sum of its
// samples' weights. The weights come from the CPU kernels' own SampledSide.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "../common/gpu/placement.h"
#include "sides.h"

namespace tfops::roi_align {

using namespace gpu;

template <class Real>
struct alignas(2 * sizeof(Real)) Tap {
  int32_t pixel;
  Real weight;
};

template <class Real>
struct TapList {
  const Tap<Real>*first, *last;

  TFOPS_ANYWHERE const Tap<Real>* begin() const { return first; }
  TFOPS_ANYWHERE const Tap<Real>* end() const { return last; }

  // Null if the pixel has no tap.
  TFOPS_ANYWHERE const Tap<Real>* Find(int64_t pixel) const {
    if (first == last || pixel > last[-1].pixel) return nullptr;
    const Tap<Real>* tap = first;
    while (tap->pixel < pixel) ++tap;
    return tap->pixel == pixel ? tap : nullptr;
  }
};

template <class Real>
struct Taps {
  Taps(const Queue& queue, const RoiCall<Real>& g, SamplingRule rule)
      : placement(queue, g),
        row_room(RoomFor(g.height, g.pooled_height, rule)),
        column_room(RoomFor(g.width, g.pooled_width, rule)),
        taps(queue.Scratch<Tap<Real>>(g.boxes * (int64_t{row_room} + column_room))) {}

  // The most taps that one side can have. A sample has two taps. Also, a side has one tap for each
  // pixel, up to three more at each bin's border, and in a box far larger than the map, a stretch
  // that rounding gives to two neighbouring bins.
  static int32_t RoomFor(int64_t map_size, int64_t bins, SamplingRule rule) {
    const int64_t by_pixels = 2 * map_size + 3 * bins;
    return rule.ratio > 0 ? std::min(2 * rule.ratio * bins, by_pixels) : by_pixels;
  }

  TFOPS_ANYWHERE Tap<Real>* OfSide(int64_t box, int64_t axis) const {
    return taps + box * (int64_t{row_room} + column_room) + axis * row_room;
  }
  TFOPS_ANYWHERE TapList<Real> OfRow(int64_t box, int32_t row) const {
    const Range range = placement.Row(box, row);
    return {OfSide(box, 0) + range.begin, OfSide(box, 0) + range.end};
  }
  TFOPS_ANYWHERE TapList<Real> OfColumn(int64_t box, int32_t column) const {
    const Range range = placement.Column(box, column);
    return {OfSide(box, 1) + range.begin, OfSide(box, 1) + range.end};
  }

  // Calls visit(pixel, weight), with the pixel counted from the first image's first.
  template <class Visit>
  TFOPS_ANYWHERE void ForEachOf(BinPlace bin, const RoiCall<Real>& g, Visit visit) const {
    const TapList<Real> rows = OfRow(bin.box, bin.row), columns = OfColumn(bin.box, bin.column);
    const int64_t top = placement.images[bin.box] * g.height;
    for (const Tap<Real> row : rows) {
      const int64_t left = (top + row.pixel) * g.width;
      for (const Tap<Real> column : columns) visit(left + column.pixel, row.weight * column.weight);
    }
  }

  Placement placement;
  int32_t row_room, column_room;  // How many taps fit along each side.
  Tap<Real>* taps;
};

template <class Real>
struct FillTaps {
  RoiCall<Real> g;
  Sampler sampler;
  Taps<Real> table;

  TFOPS_ANYWHERE void operator()(int64_t box, int64_t axis) const {
    const Placement& placement = table.placement;
    const int64_t image = ImageOrBad(g, box);
    if (axis == 0) placement.images[box] = image;

    // A bad box is treated as a point on an empty map, which has no taps.
    const bool is_bad = image == kBadBox;
    const Real* roi = g.rois + box * kRoiColumns;
    const Span map = {0, is_bad ? 0 : axis == 0 ? g.height : g.width};
    const int32_t bins = axis == 0 ? placement.rows : placement.columns;
    const int32_t room = axis == 0 ? table.row_room : table.column_room;
    const SampledSide<Real> side(is_bad ? 0 : roi[2 - axis], is_bad ? 0 : roi[4 - axis], g.scale,
                                 bins, map.end, sampler.rule,
                                 axis == 0 ? sampler.derivatives[0] : sampler.derivatives[1]);

    Tap<Real>* taps = table.OfSide(box, axis);
    Range reach = {INT32_MAX, 0};
    for (int32_t bin = 0, count = 0; bin < bins; ++bin) {
      const int32_t first = count;
      side.Weigh(bin, map, [&](int32_t pixel, Real weight) {
        // Samples come in rising order and touch two pixels each, so a repeat is among the last
        // two.
        if (count > first && taps[count - 1].pixel == pixel) {
          taps[count - 1].weight += weight;
        } else if (count > first + 1 && taps[count - 2].pixel == pixel) {
          taps[count - 2].weight += weight;
        } else if (count < room) {
          taps[count++] = {pixel, weight};
          reach = {std::min(reach.begin, pixel), std::max(reach.end, pixel + 1)};
        } else {  // Should RoomFor ever be wrong, the result shows it and the memory is safe.
          taps[count - 1].weight = NAN;
        }
      });
      placement.BinsOf(2 * box + axis)[bin] = {first, count};
    }
    placement.reaches[2 * box + axis] = reach;
  }
};

template <class Device, class Real>
Taps<Real> MakeTaps(const Queue& queue, const RoiCall<Real>& g, Sampler sampler) {
  const Taps<Real> table(queue, g, sampler.rule);
  Device::Run(queue, {g.boxes, 2}, FillTaps<Real>{g, sampler, table});
  return table;
}

}  // namespace tfops::roi_align
