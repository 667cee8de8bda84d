// Where RoIAlign samples a rotated box. Positions are in double, and the centre of the map's first
// pixel is at 0.

#pragma once

#include <tfops/internal/exactly.h>
#include <tfops/op.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>
#include <vector>

#include "../common/roi_signature.h"
#include "../common/span.h"

namespace tfops::rotated {

struct AlignAttrs {
  PooledSize size;
  int64_t ratio;  // Samples along a bin. If it is not positive, there is at least one a pixel.
  bool aligned;
};

struct Interval {
  double low, high;
};

// The evenly spaced samples along one side of a box.
struct SampledSide {
  double start, length;  // From the box's centre.
  int64_t per_bin, total;
  bool is_widened;  // It is then one pixel long, about the same centre.

  // The side is scaled and divided in Real, since that rounding decides the number of samples.
  template <class Real>
  static SampledSide Of(Real scaled, int64_t bins, const AlignAttrs& attrs) {
    const bool is_widened = !attrs.aligned && scaled < 1;
    const Real length = is_widened ? 1 : scaled;
    const int64_t per_bin =
        attrs.ratio > 0 ? attrs.ratio : std::max<int64_t>(std::ceil(length / bins), 0);
    return {-0.5 * length, length, per_bin, per_bin * bins, is_widened};
  }

  Span SamplesOf(int64_t bin) const { return {bin * per_bin, (bin + 1) * per_bin}; }
  double Position(int64_t sample) const { return start + (sample + 0.5) * length / total; }

  // Drops samples for which offset + slope * Position(sample) lies well outside `wanted`.
  Span Narrow(Span samples, double offset, double slope, Interval wanted) const {
    constexpr int64_t kFewSamples = 4;
    if (samples.size() <= kFewSamples) return samples;
    const double first = offset + slope * Position(0), step = slope * length / total;
    const double low = wanted.low - 1 - first, high = wanted.high + 1 - first;
    if (step == 0) return low <= 0 && high >= 0 ? samples : Span{0, 0};
    const auto nearest = [&](double sample) {
      return static_cast<int64_t>(std::clamp<double>(sample, samples.begin, samples.end));
    };
    return {nearest(std::min(low / step, high / step)),
            nearest(std::max(low / step, high / step) + 1)};
  }
};

// The two pixels that a sample reads along one axis of the map.
struct Neighbours {
  int64_t first;
  double fraction;  // The weight of the next pixel.
  bool is_between;  // Up to a pixel beyond the outer pixels' centres, a sample has their value.

  Neighbours(double position, int64_t size)
      : first(std::clamp<int64_t>(position, 0, size - 1)),
        is_between(position >= 0 && first < size - 1) {
    fraction = is_between ? position - first : 0;
  }
};

struct Sample {
  int64_t row, column;  // Among all the samples of the box.
  Neighbours y, x;
};

struct SampledBox {
  int64_t number, image, map_height, map_width;
  double x, y, cos, sin;
  SampledSide rows, columns;

  double share() const { return 1.0 / std::max<int64_t>(rows.per_bin * columns.per_bin, 1); }

  // Calls visit(sample) for each sample of a bin that is on the map. The others take no time.
  template <class Visit>
  void ForEachSample(int64_t bin_row, int64_t bin_column, Visit visit) const {
    const Interval map_x = {-1, 1.0 * map_width}, map_y = {-1, 1.0 * map_height};
    const double middle = ((map_y.high - 1) / 2 - y) * cos - ((map_x.high - 1) / 2 - x) * sin;
    const double reach = ((map_y.high + 1) * std::abs(cos) + (map_x.high + 1) * std::abs(sin)) / 2;
    const Span lines = rows.Narrow(rows.SamplesOf(bin_row), -middle, 1, {-reach, reach});
    for (int64_t row = lines.begin; row < lines.end; ++row) {
      const double across = rows.Position(row);
      const double line_x = x - across * sin, line_y = y + across * cos;
      Span line = columns.Narrow(columns.SamplesOf(bin_column), line_x, cos, map_x);
      line = columns.Narrow(line, line_y, sin, map_y);
      for (int64_t column = line.begin; column < line.end; ++column) {
        const double along = columns.Position(column);
        const double at_x = line_x + along * cos, at_y = line_y + along * sin;
        if (at_x < -1 || at_x > map_x.high || at_y < -1 || at_y > map_y.high) continue;
        visit(Sample{row, column, {at_y, map_height}, {at_x, map_width}});
      }
    }
  }

  // Holds every row of the map that these samples can read.
  Span Reach(Span sample_rows, Span sample_columns) const {
    if (sample_rows.size() == 0 || sample_columns.size() == 0) return {0, 0};
    const auto [top, bottom] = std::minmax(
        {rows.Position(sample_rows.begin) * cos, rows.Position(sample_rows.end - 1) * cos});
    const auto [up, down] = std::minmax({columns.Position(sample_columns.begin) * sin,
                                         columns.Position(sample_columns.end - 1) * sin});
    return {Neighbours(y + top + up, map_height).first,
            Neighbours(y + bottom + down, map_height).first + 2};
  }
};

// The sizes of a call's feature map.
struct MapShape {
  int64_t images, height, width, channels;

  template <class T>
  static MapShape Of(View<T, 4> map) {
    return {map.dim(0), map.dim(1), map.dim(2), map.dim(3)};
  }
};

// Orders boxes by image, and then down each band of columns, so that a box finds in the cache much
// of what the last ones read.
inline void SortByPlace(std::vector<SampledBox>& boxes) {
  constexpr int64_t kBandColumns = 32;
  const auto key = [](const SampledBox& box) {
    return std::tuple(box.image, static_cast<int64_t>(box.x) / kBandColumns, box.y, box.number);
  };
  std::sort(boxes.begin(), boxes.end(),
            [&](const SampledBox& a, const SampledBox& b) { return key(a) < key(b); });
}

// Checks the boxes, places them on the map, and sorts them by place.
template <class T>
std::vector<SampledBox> PlaceBoxes(Context& ctx, MapShape map, In<T, 2> rois, Plain<T> scale,
                                   const AlignAttrs& attrs) {
  static constexpr const char* kNames[] = {"x", "y", "width", "height"};
  FailOn(ctx, ProblemWithScale(scale));
  std::vector<SampledBox> boxes;
  boxes.reserve(rois.dim(0));
  for (int64_t number = 0; number < rois.dim(0); ++number) {
    const Plain<T> image = Value(rois(number, 0));
    if (!IsImageIndex(image, map.images)) {
      ctx.Require(false, "rois row ", number, " has image index ", Exactly(image),
                  ", which is not a whole number in [0, ", map.images, ")");
    }
    Plain<T> scaled[4];
    for (int i = 0; i < 4; ++i) {
      const Plain<T> value = Value(rois(number, 1 + i));
      ctx.Require(IsCorner(value, scale), "rois row ", number, " has ", kNames[i], " = ", value,
                  std::isfinite(value) ? ", which is beyond the limit of 2^30 once scaled"
                                       : ", which is not finite");
      scaled[i] = value * scale;
    }
    const double angle = Value(rois(number, 5)), shift = attrs.aligned ? 0.5 : 0;
    ctx.Require(std::isfinite(angle), "rois row ", number, " has angle = ", angle,
                ", which is not finite");
    boxes.push_back({number, static_cast<int64_t>(image), map.height, map.width, scaled[0] - shift,
                     scaled[1] - shift, std::cos(angle), std::sin(angle),
                     SampledSide::Of(scaled[3], attrs.size.height, attrs),
                     SampledSide::Of(scaled[2], attrs.size.width, attrs)});
  }
  SortByPlace(boxes);
  return boxes;
}

}  // namespace tfops::rotated
