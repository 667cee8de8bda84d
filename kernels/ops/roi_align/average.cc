// The forward pass. The unit of work is a strip, which is one or a few rows of a box's bins, so
// that even one large box is shared among the threads.

#include <algorithm>
#include <cstdint>
#include <vector>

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
template <class Real>
class StripAverager {
 public:
  StripAverager(const AnyTensor<Real>* maps, const Boxes<Real>& boxes,
                const AnyTensor<Real>& pooled)
      : maps_(maps),
        boxes_(boxes),
        pooled_(pooled),
        channels_(maps[0].dim(3), pooled),
        resampler_(maps[0].dim(3)),
        remembered_(std::min(DivideUp(kRememberedBins, pooled.dim(2)), boxes.count())) {}

  void Average(Box box, Span strip) {
    const AnyTensor<Real>& map = maps_[box.level];
    const auto& level = boxes_.levels()[box.level];
    boxes_.Weigh(box, kRows, strip, {0, level.height}, level.width * map.dim(3), rows_);
    if (channels_.AreFew() && boxes_.IsDense(box, kColumns)) {
      const Span reach = boxes_.Reach(box, kColumns);
      if (reach.size() > 0 && resampler_.Fits(std::max(reach.size(), pooled_.dim(2)))) {
        return Resample(box, strip, reach);
      }
    }
    GatherBins(box, strip);
  }

 private:
  void Resample(Box box, Span strip, Span reach) {
    const AnyTensor<Real>& map = maps_[box.level];
    const int64_t corner = map.Place(box.image, 0, reach.begin);
    // The rows arrive while the columns are weighed.
    for (const auto& row : rows_.All())
      map.Prefetch(corner + row.offset, reach.size() * map.dim(3));
    boxes_.Weigh(box, kColumns, {0, pooled_.dim(2)}, reach, resampler_.column_stride(), columns_);
    const Real* sums =
        resampler_.Run(map, corner, reach.size(), rows_, {0, strip.size()}, columns_);
    pooled_.Narrow(sums, strip.size() * pooled_.dim(2) * pooled_.dim(3),
                   pooled_.Place(box.number, strip.begin, 0));
  }

  void GatherBins(Box box, Span strip) {
    const AnyTensor<Real>& map = maps_[box.level];
    const auto& columns = ColumnsOf(box);
    // A large map is not in the cache, so prefetch the rows that the next strips will read.
    const sampling::Hints hints = {map.IsLargerThanCaches() ? map.Place(0, 2, 0) : 0,
                                   pooled_.SuitsStreaming()};
    int64_t bin = pooled_.Place(box.number, strip.begin, 0);
    for (int64_t row = 0; row < strip.size(); ++row) {
      for (int64_t column = 0; column < pooled_.dim(2); ++column, bin += pooled_.dim(3)) {
        const int64_t corner =
            map.size() ? map.Place(box.image, 0, 0) + channels_.First(strip.begin + row, column)
                       : 0;
        map.Gather(corner, {rows_[row], columns[column]}, channels_.each, pooled_, bin, hints);
      }
    }
  }

  // All the strips of a box have the same columns, and come soon after one another.
  struct Remembered {
    int64_t box = -1;
    BinTaps<Real> columns;
  };
  static constexpr int64_t kRememberedBins = 256;

  const BinTaps<Real>& ColumnsOf(Box box) {
    Remembered& slot = remembered_[box.number % remembered_.size()];
    if (slot.box != box.number) {
      const Span pixels = {0, boxes_.levels()[box.level].width};
      boxes_.Weigh(box, kColumns, {0, pooled_.dim(2)}, pixels, maps_[0].dim(3), slot.columns);
      slot.box = box.number;
    }
    return slot.columns;
  }

  const AnyTensor<Real>* maps_;
  const Boxes<Real>& boxes_;
  const AnyTensor<Real>& pooled_;
  BinChannels channels_;
  Resampler<Real> resampler_;
  BinTaps<Real> rows_, columns_;
  std::vector<Remembered> remembered_;
};

}  // namespace

template <class Real>
void Average(Context& ctx, const AnyTensor<Real>* maps, const Boxes<Real>& boxes,
             const AnyTensor<Real>& pooled) {
  if (pooled.size() == 0) return;
  const int64_t height = pooled.dim(1);
  const int64_t strip_rows =
      BinChannels(maps[0].dim(3), pooled).AreFew() ? std::min(kResampledRows, height) : 1;
  const int64_t box_strips = DivideUp(height, strip_rows), strips = boxes.count() * box_strips;

  // Sorting pays when strips are long. For short strips the table would be as large as the output.
  const bool sorted = strip_rows * pooled.dim(2) * pooled.dim(3) * pooled.element_bytes() >= 128;
  const auto order = ctx.Scratch<int64_t>(sorted ? strips : 0);
  if (sorted) OrderStrips(boxes, strip_rows, order);

  ctx.Shard(strips, [&](int64_t start, int64_t limit) {
    StripAverager<Real> averager(maps, boxes, pooled);
    for (int64_t position = start; position < limit; ++position) {
      const int64_t strip = sorted ? order(position) : position;
      averager.Average(boxes[strip / box_strips],
                       PartOf({0, height}, strip_rows, strip % box_strips));
    }
    sampling::FinishStreaming();
  });
}

template void Average(Context&, const AnyTensor<float>*, const Boxes<float>&,
                      const AnyTensor<float>&);
template void Average(Context&, const AnyTensor<double>*, const Boxes<double>&,
                      const AnyTensor<double>&);

}  // namespace tfops::roi_align
