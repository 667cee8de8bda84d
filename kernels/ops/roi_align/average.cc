// The forward pass. The unit of work is a strip, which is one or a few rows of a box's bins, so
// that even one large box is shared among the threads.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "../common/roi_signature.h"
#include "passes.h"
#include "resampler.h"

namespace tfops::roi_align {
namespace {

// Orders the strips from the top to the bottom of each band of a map's columns, so that the few
// short rows which they read at any time stay in cache.
template <class Real>
void OrderStrips(const Boxes<Real>& boxes, int64_t strip_rows, Out<int64_t, 1> order) {
  constexpr int64_t kBandColumns = 64;
  const auto& levels = boxes.levels();
  std::vector<int64_t> first_rows(levels.size() + 1);
  for (size_t i = 0; i < levels.size(); ++i) {
    const int64_t bands = boxes.images() * DivideUp(levels[i].width, kBandColumns);
    first_rows[i + 1] = first_rows[i] + bands * levels[i].height;
  }
  const int64_t rows_per_key = first_rows.back() / order.size() + 1;
  const int64_t box_strips = DivideUp(boxes.bins(kRows), strip_rows);

  Box box = {-1, 0, 0};
  int64_t top = 0;
  const auto key = [&](int64_t strip) {
    if (strip / box_strips != box.number) {
      box = boxes[strip / box_strips];
      const auto& level = levels[box.level];
      const int64_t band = box.image * DivideUp(level.width, kBandColumns) +
                           boxes.Start(box, kColumns, boxes.bins(kColumns) / 2) / kBandColumns;
      top = first_rows[box.level] + band * level.height;
    }
    return (top + boxes.Start(box, kRows, strip % box_strips * strip_rows)) / rows_per_key;
  };
  SortByKey(order.size(), first_rows.back() / rows_per_key + 1, key, order.data());
}

// One thread's tools for averaging strips.
template <class T>
class StripAverager {
 public:
  StripAverager(const In<T, 4>* maps, const Boxes<Wide<T>>& boxes, Out<T, 4> pooled)
      : maps_(maps),
        boxes_(boxes),
        pooled_(pooled),
        channels_(maps[0].dim(3), pooled),
        resampler_(maps[0].dim(3)),
        remembered_(std::min(DivideUp(kRememberedBins, pooled.dim(2)), boxes.count())) {}

  void Average(Box box, Span strip) {
    const In<T, 4> map = maps_[box.level];
    T* bins = &pooled_(box.number, strip.begin, 0, 0);
    if (map.size() == 0) {
      std::fill_n(bins, strip.size() * pooled_.dim(2) * pooled_.dim(3), T{});
      return;
    }
    boxes_.Weigh(box, kRows, strip, {0, map.dim(1)}, map.dim(2) * map.dim(3), rows_);
    if (channels_.AreFew() && boxes_.IsDense(box, kColumns)) {
      const Span reach = boxes_.Reach(box, kColumns);
      if (reach.size() > 0 && resampler_.Fits(std::max(reach.size(), pooled_.dim(2)))) {
        return Resample(box, map, reach, bins);
      }
    }
    GatherBins(box, map, strip, bins);
  }

 private:
  using Sampling = sampling::Sampling<T>;

  void Resample(Box box, In<T, 4> map, Span reach, T* bins) {
    const T* left = &map(box.image, 0, reach.begin, 0);
    // The rows arrive while the columns are weighed.
    for (const auto& row : rows_.All()) {
      sampling::PrefetchAll(left + row.offset, reach.size() * map.dim(3));
    }
    boxes_.Weigh(box, kColumns, {0, pooled_.dim(2)}, reach, resampler_.column_stride(), columns_);
    const auto* sums =
        resampler_.Run(left, map.end(), reach.size(), rows_, {0, rows_.size()}, columns_);
    Sampling::Narrow(sums, rows_.size() * pooled_.dim(2) * pooled_.dim(3), bins,
                     /*stream=*/IsLargerThanCaches(pooled_));
  }

  void GatherBins(Box box, In<T, 4> map, Span strip, T* bins) {
    const auto& columns = ColumnsOf(box);
    // A large map is not in the cache, so prefetch the rows that the next strips will read.
    const sampling::Hints hints = {IsLargerThanCaches(map) ? 2 * map.dim(2) * map.dim(3) : 0,
                                   SuitsStreaming(pooled_)};
    for (int64_t row = 0; row < strip.size(); ++row) {
      for (int64_t column = 0; column < pooled_.dim(2); ++column, bins += pooled_.dim(3)) {
        Sampling::Gather(&map(box.image, 0, 0, channels_.First(strip.begin + row, column)),
                         {rows_[row], columns[column]}, channels_.each, bins, hints);
      }
    }
  }

  // All the strips of a box have the same columns, and come soon after one another.
  struct Remembered {
    int64_t box = -1;
    BinTaps<Wide<T>> columns;
  };
  static constexpr int64_t kRememberedBins = 256;

  const BinTaps<Wide<T>>& ColumnsOf(Box box) {
    Remembered& slot = remembered_[box.number % remembered_.size()];
    if (slot.box != box.number) {
      const In<T, 4> map = maps_[box.level];
      boxes_.Weigh(box, kColumns, {0, pooled_.dim(2)}, {0, map.dim(2)}, map.dim(3), slot.columns);
      slot.box = box.number;
    }
    return slot.columns;
  }

  const In<T, 4>* maps_;
  const Boxes<Wide<T>>& boxes_;
  Out<T, 4> pooled_;
  BinChannels channels_;
  Resampler<Wide<T>> resampler_;
  BinTaps<Wide<T>> rows_, columns_;
  std::vector<Remembered> remembered_;
};

}  // namespace

template <class T>
void Average(Context& ctx, const In<T, 4>* maps, const Boxes<Wide<T>>& boxes, Out<T, 4> pooled) {
  if (pooled.size() == 0) return;
  const int64_t height = pooled.dim(1);
  const int64_t strip_rows =
      BinChannels(maps[0].dim(3), pooled).AreFew() ? std::min(kResampledRows, height) : 1;
  const int64_t box_strips = DivideUp(height, strip_rows), strips = boxes.count() * box_strips;

  // Sorting pays when strips are long. For short strips the table would be as large as the output.
  const bool sorted = strip_rows * pooled.dim(2) * pooled.dim(3) * sizeof(T) >= 128;
  const auto order = ctx.Scratch<int64_t>(sorted ? strips : 0);
  if (sorted) OrderStrips(boxes, strip_rows, order);

  ctx.Shard(strips, [&](int64_t start, int64_t limit) {
    StripAverager<T> averager(maps, boxes, pooled);
    for (int64_t position = start; position < limit; ++position) {
      const int64_t strip = sorted ? order(position) : position;
      averager.Average(boxes[strip / box_strips],
                       PartOf({0, height}, strip_rows, strip % box_strips));
    }
    sampling::FinishStreaming();
  });
}

#define TFOPS_INSTANTIATE(T) \
  template void Average(Context&, const In<T, 4>*, const Boxes<Wide<T>>&, Out<T, 4>);
TFOPS_FOR_ROI_TYPES(TFOPS_INSTANTIATE)

}  // namespace tfops::roi_align
