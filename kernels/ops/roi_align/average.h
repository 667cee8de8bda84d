// The forward pass of every op here: each bin is a weighted sum of pixels.

#pragma once

#include <tfops/op.h>

#include <cstdint>
#include <vector>

#include "../common/span.h"
#include "boxes.h"
#include "sides.h"

namespace tfops::roi_align {

// The channels of the map that a bin reads. If the map has more than the bins do, the op is
// position-sensitive: channel c of bin b is the map's c * bins + b.
class BinChannels {
 public:
  template <class T>
  BinChannels(int64_t map_channels, In<T, 4> pooled)
      : each{pooled.dim(3), map_channels / pooled.dim(3)}, pooled_width_(pooled.dim(2)) {}

  int64_t First(int64_t row, int64_t column) const {
    return each.step == 1 ? 0 : row * pooled_width_ + column;
  }

  const sampling::Channels each;

 private:
  int64_t pooled_width_;
};

template <class T>
bool IsLargerThanCaches(View<T, 4> tensor) {
  return tensor.size() * sizeof(T) > 16 << 20;
}

// A strip is one row of a box's bins. This orders them from the top to the bottom of each band of
// a map's columns, so that the few short rows which they read at any time stay in cache.
template <class Boxes>
void OrderStrips(const Boxes& boxes, int64_t images, Out<int64_t, 1> order) {
  constexpr int64_t kBandColumns = 64;
  const auto& levels = boxes.rois.levels();
  std::vector<int64_t> first_rows = {0};
  for (const auto& level : levels) {
    first_rows.push_back(first_rows.back() +
                         images * DivideUp(level.width, kBandColumns) * level.height);
  }
  const int64_t rows_per_key = first_rows.back() / order.size() + 1;

  int64_t placed = 0;
  auto box = boxes[placed];
  const auto key = [&](int64_t strip) {
    if (strip / boxes.bins[0] != placed) box = boxes[placed = strip / boxes.bins[0]];
    const auto& level = levels[box.level];
    const int64_t band = box.image * DivideUp(level.width, kBandColumns) +
                         box.columns.Start(boxes.bins[1] / 2) / kBandColumns;
    const int64_t top = first_rows[box.level] + band * level.height;
    return (top + box.rows.Start(strip - placed * boxes.bins[0])) / rows_per_key;
  };
  SortByKey(order.size(), first_rows.back() / rows_per_key + 1, key, order.data());
}

template <class T, class Boxes>
void Average(Context& ctx, const std::vector<In<T, 4>>& maps, const Boxes& boxes,
             Out<T, 4> pooled) {
  if (pooled.size() == 0) return;
  const int64_t depth = maps[0].dim(3), strips = pooled.dim(0) * pooled.dim(1);
  const BinChannels channels(depth, In<T, 4>(pooled));
  const bool stream = IsLargerThanCaches(pooled) && pooled.dim(3) * sizeof(T) % 64 == 0 &&
                      reinterpret_cast<uintptr_t>(pooled.data()) % 64 == 0;

  // Sorting pays when strips are long. For short strips the table would be as large as the output.
  const bool sorted = pooled.dim(2) * pooled.dim(3) * sizeof(T) >= 128;
  const auto order = ctx.Scratch<int64_t>(sorted ? strips : 0);
  if (sorted) OrderStrips(boxes, maps[0].dim(0), order);

  // The unit is a strip rather than a box, so that even one large box is shared among the threads.
  ctx.Shard(strips, [&](int64_t start, int64_t limit) {
    BinTaps<Wide<T>> rows, columns;
    for (int64_t position = start; position < limit; ++position) {
      const int64_t strip = sorted ? order(position) : position;
      const int64_t number = strip / pooled.dim(1), row = strip % pooled.dim(1);
      const auto box = boxes[number];
      const auto& level = boxes.rois.levels()[box.level];
      const T* image = maps[box.level].data() + box.image * level.height * level.width * depth;
      rows.Fill(box.rows, {row, row + 1}, {0, level.height}, level.width * depth);
      columns.Fill(box.columns, {0, pooled.dim(2)}, {0, level.width}, depth);
      // A large map is not in the cache, so prefetch the rows that the next strips will read.
      const int64_t ahead = IsLargerThanCaches(maps[box.level]) ? 2 * level.width * depth : 0;
      for (int64_t column = 0; column < pooled.dim(2); ++column) {
        sampling::Sampling<T>::Gather(image + (level.height ? channels.First(row, column) : 0),
                                      {rows[0], columns[column]}, channels.each,
                                      &pooled(number, row, column, 0), {ahead, stream});
      }
    }
    sampling::FinishStreaming();
  });
}

}  // namespace tfops::roi_align
