// The gradients with respect to the maps and the boxes.
//
// For the maps, the unit of work is a tile of the result that fits the processor's cache. So no two
// threads write one element, and each sum has the order of the boxes at any thread count.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "passes.h"
#include "resampler.h"
#include "tiling.h"

namespace tfops::roi_align {
namespace {

// Sums tiles with many channels. Each pixel lists the bins that weigh it, and then gathers them as
// the forward pass gathers pixels. That keeps its sums in registers, and most are written once.
template <class Real>
class TileGatherer {
 public:
  using Tap = sampling::Tap<Real>;

  // A full list is gathered at once, which bounds the memory, and finds its bins still in cache.
  static constexpr int64_t kListLength = 16, kListBytes = kListLength * sizeof(Tap);

  TileGatherer(Context& ctx, const AnyTensor<Real>& grad, const Boxes<Real>& boxes,
               int64_t most_pixels)
      : grad_(grad),
        boxes_(boxes),
        counts_(ctx.Scratch<int64_t>(most_pixels)),
        lists_(ctx.Scratch<Tap>(most_pixels, kListLength)),
        sums_(ctx.Scratch<Real>(most_pixels, grad.dim(3))) {}

  void Sum(const Tiling<Real>& tiles, const Tile& tile, const AnyTensor<Real>& map) {
    std::fill_n(counts_.data(), tile.pixels(), 0);
    tiles.ForEachBox(tile, [&](Box box, Span, Span) { List(box, tile); });

    const sampling::Hints hints = {0, map.SuitsStreaming()};
    int64_t pixel = 0;
    for (int64_t y = tile.rows.begin; y < tile.rows.end; ++y) {
      for (int64_t x = tile.columns.begin; x < tile.columns.end; ++x, ++pixel) {
        grad_.Gather(0, Listed(pixel, counts_(pixel) % kListLength), {grad_.dim(3)}, map,
                     map.Place(tile.image, y, x), hints,
                     counts_(pixel) < kListLength ? nullptr : &sums_(pixel, 0));
      }
    }
  }

 private:
  void List(Box box, const Tile& tile) {
    boxes_.Weigh(box, kRows, {0, grad_.dim(1)}, tile.rows, tile.columns.size(), rows_);
    boxes_.Weigh(box, kColumns, {0, grad_.dim(2)}, tile.columns, 1, columns_);
    const Span rows = rows_.Used(), columns = columns_.Used();
    const int64_t depth = grad_.dim(3);
    // These copies save reading the members again after every store.
    int64_t* const counts = counts_.data();
    Tap* const lists = lists_.data();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const auto by_y = rows_[row];
      int64_t bin = grad_.Place(box.number, row, columns.begin);
      for (int64_t column = columns.begin; column < columns.end; ++column, bin += depth) {
        // Pixels will read their bins in an order that the processor cannot foresee.
        grad_.Prefetch(bin, depth);
        for (const Tap x : columns_[column]) {
          for (const Tap y : by_y) {
            const int64_t pixel = y.offset + x.offset, place = counts[pixel]++ & (kListLength - 1);
            lists[pixel * kListLength + place] = {bin, y.weight * x.weight};
            if (place == kListLength - 1) GatherFullList(pixel);
          }
        }
      }
    }
  }

  __attribute__((noinline)) void GatherFullList(int64_t pixel) {
    Real* sums = &sums_(pixel, 0);
    grad_.GatherWide(0, Listed(pixel, kListLength), {grad_.dim(3)}, sums,
                     counts_(pixel) > kListLength ? sums : nullptr);
  }

  sampling::Footprint<Real> Listed(int64_t pixel, int64_t count) const {
    return sampling::Footprint<Real>::Listing({&lists_(pixel, 0), &lists_(pixel, 0) + count});
  }

  const AnyTensor<Real>& grad_;
  const Boxes<Real>& boxes_;
  Scratch<int64_t, 1> counts_;  // The bins that each pixel has listed so far.
  Scratch<Tap, 2> lists_;
  Scratch<Real, 2> sums_;  // Of the lists that became full.
  BinTaps<Real> rows_, columns_;
};

// Sums tiles whose bins have fewer channels, by adding each box to a copy of the tile.
template <class Real>
class TileSpreader {
 public:
  TileSpreader(Context& ctx, const AnyTensor<Real>& grad, const Boxes<Real>& boxes,
               int64_t most_pixels, int64_t depth)
      : grad_(grad),
        boxes_(boxes),
        depth_(depth),
        channels_(depth, grad),
        sums_(ctx.Scratch<Real>(most_pixels * depth)),
        bin_(ctx.Scratch<Real>(grad.dim(3))),
        resampler_(depth) {}

  void Sum(const Tiling<Real>& tiles, const Tile& tile, const AnyTensor<Real>& map) {
    // With fewer bins, adding each one is quicker than transposing their taps.
    const bool may_resample = channels_.AreFew() && grad_.dim(1) * grad_.dim(2) >= 128;
    std::fill_n(sums_.data(), tile.pixels() * depth_, 0);
    tiles.ForEachBox(tile, [&](Box box, Span rows, Span columns) {
      // The two ways round differently, so the choice must not depend on the tile.
      if (may_resample && boxes_.IsDense(box, kRows) && boxes_.IsDense(box, kColumns) &&
          resampler_.Fits(std::max(columns.size(), grad_.dim(2)))) {
        AddResampled(box, rows.Within(tile.rows), columns.Within(tile.columns), tile);
      } else {
        AddBins(box, tile);
      }
    });
    const int64_t row_size = tile.columns.size() * depth_;
    for (int64_t y = 0; y < tile.rows.size(); ++y) {
      map.Narrow(&sums_(y * row_size), row_size,
                 map.Place(tile.image, tile.rows.begin + y, tile.columns.begin));
    }
  }

 private:
  void AddBins(Box box, const Tile& tile) {
    boxes_.Weigh(box, kRows, {0, grad_.dim(1)}, tile.rows, tile.columns.size() * depth_, rows_);
    boxes_.Weigh(box, kColumns, {0, grad_.dim(2)}, tile.columns, depth_, columns_);
    const Span rows = rows_.Used(), columns = columns_.Used();
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const Real* bin =
            grad_.Widened(grad_.Place(box.number, row, column), grad_.dim(3), bin_.data());
        sampling::Spread(bin, {rows_[row], columns_[column]}, channels_.each,
                         &sums_(channels_.First(row, column)));
      }
    }
  }

  // Treats the box's bins as an image, and resamples it to these pixels of the tile.
  void AddResampled(Box box, Span rows, Span columns, const Tile& tile) {
    boxes_.Weigh(box, kRows, {0, grad_.dim(1)}, rows, 1, by_bin_);
    const Span row_bins = by_bin_.Used();
    if (row_bins.size() == 0) return;
    grad_.Prefetch(grad_.Place(box.number, row_bins.begin, 0),
                   row_bins.size() * grad_.dim(2) * depth_);
    rows_.FillTransposed(by_bin_, rows.size(), grad_.dim(2) * depth_);
    boxes_.Weigh(box, kColumns, {0, grad_.dim(2)}, columns, 1, by_bin_);
    const Span column_bins = by_bin_.Used();
    columns_.FillTransposed(by_bin_, columns.size(), resampler_.column_stride());
    if (column_bins.size() == 0) return;

    const int64_t corner = grad_.Place(box.number, row_bins.begin, column_bins.begin);
    const int64_t count = columns.size() * depth_, stride = tile.columns.size() * depth_;
    Real* to = &sums_((rows.begin - tile.rows.begin) * stride +
                      (columns.begin - tile.columns.begin) * depth_);
    for (int64_t part = 0; part < DivideUp(rows.size(), kResampledRows); ++part) {
      const Span some = PartOf({0, rows.size()}, kResampledRows, part);
      const Real* from = resampler_.Run(grad_, corner, column_bins.size(), rows_, some, columns_);
      for (int64_t y = 0; y < some.size(); ++y, from += count, to += stride) {
        sampling::Sampling<Real>::Gather(from, sampling::Footprint<Real>::OnePixel(), {count}, to,
                                         {}, /*earlier=*/to);
      }
    }
  }

  const AnyTensor<Real>& grad_;
  const Boxes<Real>& boxes_;
  int64_t depth_;
  BinChannels channels_;
  Scratch<Real, 1> sums_, bin_;
  Resampler<Real> resampler_;
  BinTaps<Real> rows_, columns_, by_bin_;
};

}  // namespace

template <class Real>
void MapGradient(Context& ctx, const AnyTensor<Real>& grad, const Boxes<Real>& boxes,
                 const AnyTensor<Real>* maps) {
  int64_t elements = 0;
  for (size_t i = 0; i < boxes.levels().size(); ++i) elements += maps[i].size();
  if (elements == 0) return;
  const int64_t depth = maps[0].dim(3);
  const bool gathers = BinChannels(depth, grad).AreMany();

  const int64_t pixel_bytes = depth * sizeof(Real) + (gathers ? TileGatherer<Real>::kListBytes : 0);
  const int64_t most_pixels =
      PixelsInATile(elements / depth, pixel_bytes, (elements + grad.size()) * grad.element_bytes(),
                    ctx.Threads());

  const Tiling<Real> tiles(ctx, boxes, most_pixels);
  ctx.ShardUneven(tiles.count(), [&](int64_t start, int64_t limit) {
    const auto sum_with = [&](auto&& summer) {
      for (int64_t index = start; index < limit; ++index) {
        const Tile tile = tiles[index];
        summer.Sum(tiles, tile, maps[tile.level]);
      }
    };
    gathers ? sum_with(TileGatherer<Real>(ctx, grad, boxes, most_pixels))
            : sum_with(TileSpreader<Real>(ctx, grad, boxes, most_pixels, depth));
    sampling::FinishStreaming();
  });
}

template <class Real>
void BoxGradient(Context& ctx, const AnyTensor<Real>* maps, const AnyTensor<Real>& grad,
                 const Boxes<Real>& boxes, Out<Real, 2> rois_grad) {
  rois_grad.fill(0);
  if (grad.size() == 0) return;
  const int64_t depth = maps[0].dim(3);
  const BinChannels channels(depth, grad);
  const std::optional<Boxes<Real>> by_coordinate[] = {
      boxes.Differentiated(kColumns, Derivative::kByNearCorner),
      boxes.Differentiated(kRows, Derivative::kByNearCorner),
      boxes.Differentiated(kColumns, Derivative::kByFarCorner),
      boxes.Differentiated(kRows, Derivative::kByFarCorner)};

  // The unit is one of a box's four coordinates: x1, y1, x2, y2.
  ctx.Shard(4 * boxes.count(), [&](int64_t start, int64_t limit) {
    const auto change = ctx.Scratch<Real>(channels.each.count);
    BinTaps<Real> rows, columns;
    for (int64_t unit = start; unit < limit; ++unit) {
      const Box box = boxes[unit / 4];
      const auto& moved = by_coordinate[unit % 4];
      const AnyTensor<Real>& map = maps[box.level];
      if (!moved || map.size() == 0) continue;

      moved->Weigh(box, kRows, {0, grad.dim(1)}, {0, map.dim(1)}, map.dim(2) * depth, rows);
      moved->Weigh(box, kColumns, {0, grad.dim(2)}, {0, map.dim(2)}, depth, columns);
      double sum = 0;
      for (int64_t row = 0; row < grad.dim(1); ++row) {
        for (int64_t column = 0; column < grad.dim(2); ++column) {
          map.GatherWide(map.Place(box.image, 0, 0) + channels.First(row, column),
                         {rows[row], columns[column]}, channels.each, change.data());
          sum += grad.Dot(grad.Place(box.number, row, column), change.data(), change.size());
        }
      }
      rois_grad(box.number, 1 + unit % 4) = sum;
    }
  });
}

template void MapGradient(Context&, const AnyTensor<float>&, const Boxes<float>&,
                          const AnyTensor<float>*);
template void BoxGradient(Context&, const AnyTensor<float>*, const AnyTensor<float>&,
                          const Boxes<float>&, Out<float, 2>);
template void MapGradient(Context&, const AnyTensor<double>&, const Boxes<double>&,
                          const AnyTensor<double>*);
template void BoxGradient(Context&, const AnyTensor<double>*, const AnyTensor<double>&,
                          const Boxes<double>&, Out<double, 2>);

}  // namespace tfops::roi_align
