// How the features' gradient is cut into tiles, and which bins reach each of them. None of this
// changes a bit of any result.

#pragma once

#include <tfops/elements.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "../common/span.h"
#include "geometry.h"
#include "work_units.h"

namespace tfops::roi_pool {

// A part of the features' gradient that one thread owns.
struct Tile {
  int64_t image;
  Span rows, columns, channels;
};

// Cuts the gradient into tiles that stay in a core's cache while they are summed. A bin is read by
// every tile that it reaches, so tiles are about square, and much larger than a bin.
template <class T>
class Tiling {
 public:
  Tiling(const Geometry<Wide<T>>& g, int threads) : g_(g) {
    const int64_t elements = g.images * g.image_size();
    const int64_t bin_area = TypicalBinArea(g);
    // Large bins add to only a few of their pixels, so they gain nothing from the cache.
    const bool use_cache = bin_area <= kLargeBinArea;
    // A large output is summed in scratch, so that it is written once and never read.
    in_scratch_ = !std::is_same_v<T, Wide<T>> || (use_cache && IsLargerThanCaches<T>(elements));
    int64_t size = DivideUp(elements, threads > 1 ? kTilesPerThread * threads : 1);
    if (use_cache) size = std::min<int64_t>(size, kTileBytes / sizeof(Wide<T>));
    if (in_scratch_) {
      const int64_t bytes = elements * sizeof(T) / (kScratchShare * threads);
      size = std::min<int64_t>(size, std::max(bytes, kSmallScratch) / sizeof(Wide<T>));
    }

    // Whole pixels are read fastest, so channels are cut only if a tile would be too narrow.
    const int64_t fewest_pixels = std::min(kBinsPerTile * bin_area, g.height * g.width);
    const int64_t slices = DivideUp(g.channels, DivideUp(size, fewest_pixels));
    channels_ = std::min(DivideUp(g.channels, slices * kAlignment) * kAlignment, g.channels);
    const int64_t pixels = DivideUp(size, channels_);
    rows_ = EvenPart(g.height, std::max<int64_t>(std::sqrt(pixels), pixels / g.width));
    columns_ = EvenPart(g.width, pixels / rows_);
    down_ = DivideUp(g.height, rows_);
    across_ = DivideUp(g.width, columns_);
    slices_ = DivideUp(g.channels, channels_);
  }

  int64_t count() const { return g_.images * down_ * across_ * slices_; }

  Tile operator[](int64_t index) const {
    const int64_t place = index / slices_, band = place / across_;
    return {band / down_, PartOf({0, g_.height}, rows_, band % down_),
            PartOf({0, g_.width}, columns_, place % across_),
            PartOf({0, g_.channels}, channels_, index % slices_)};
  }

  // The elements of a tile, or 0 if the tiles are summed in the output itself.
  int64_t scratch_size() const { return in_scratch_ ? rows_ * columns_ * channels_ : 0; }

 private:
  static constexpr int64_t kTileBytes = 512 << 10;
  static constexpr int64_t kTilesPerThread = 4;
  static constexpr int64_t kLargeBinArea = 64;
  static constexpr int64_t kBinsPerTile = 16;
  static constexpr int64_t kAlignment = 32;  // Slices do not share cache lines.
  // Holds all threads' scratch to about 5% of the output, unless it is small anyway.
  static constexpr int64_t kScratchShare = 18;
  static constexpr int64_t kSmallScratch = 32 << 10;

  // The length of the fewest equal parts of `whole` that are no longer than `longest`.
  static int64_t EvenPart(int64_t whole, int64_t longest) {
    return DivideUp(whole, DivideUp(whole, longest));
  }

  const Geometry<Wide<T>>& g_;
  bool in_scratch_;
  int64_t rows_, columns_, channels_;
  int64_t down_, across_, slices_;
};

struct PlacedBin {
  Bin bin;
  int64_t offset;  // Where it starts in the pooled output.
};

// How many bins ahead the gradient is prefetched, at most.
constexpr int kBinsAhead = 16;

// Finds the bins that reach a tile. An empty bin reaches the pixel that is nearest to it, so that
// some tile checks its argmax too.
template <class Real>
class BinFinder {
 public:
  explicit BinFinder(const Geometry<Real>& g)
      : g_(g),
        boxes_(g.boxes),
        starts_(SortByKey(
            g.boxes, g.images, [&](int64_t box) { return g.Image(box); }, boxes_.data())),
        reaches_(g.boxes) {
    for (int64_t i = 0; i < g.boxes; ++i) {
      const BoxSide<Real> rows = g.Rows(boxes_[i]), columns = g.Columns(boxes_[i]);
      reaches_[i] = {ReachOfAll(rows, g.pooled_height, g.height),
                     ReachOfAll(columns, g.pooled_width, g.width)};
    }
  }

  // Calls visit(bins, count) on batches of them, in the order of the pooled output. Each batch is
  // followed by kBinsAhead more entries, which are only for prefetching.
  template <class Visit>
  void ForEachBatch(const Tile& tile, Visit visit) const {
    constexpr int kBatch = 64;
    PlacedBin found[kBatch + 2 * kBinsAhead];
    int count = 0;
    std::vector<Span> spans(g_.pooled_width);
    for (int64_t i = starts_[tile.image]; i < starts_[tile.image + 1]; ++i) {
      const auto [down, across] = reaches_[i];
      if (!down.Meets(tile.rows) || !across.Meets(tile.columns)) continue;
      const int64_t box = boxes_[i];
      const BoxSide<Real> box_rows = g_.Rows(box), box_columns = g_.Columns(box);
      Span inside = {0, 0};  // The columns of bins that reach the tile.
      for (int64_t column = 0; column < g_.pooled_width; ++column) {
        spans[column] = box_columns[column];
        const Span reach = Reach(spans[column], g_.width);
        inside.begin += reach.end <= tile.columns.begin;
        inside.end += reach.begin < tile.columns.end;
      }
      for (int64_t row = 0; row < g_.pooled_height; ++row) {
        const Span rows = box_rows[row];
        if (!Reach(rows, g_.height).Meets(tile.rows)) continue;
        const int64_t strip = (box * g_.pooled_height + row) * g_.strip_size();
        for (int64_t column = inside.begin; column < inside.end; ++column) {
          found[count++] = {{rows, spans[column]}, strip + column * g_.channels};
          if (count < kBatch + kBinsAhead) continue;
          visit(found, kBatch);
          std::copy_n(found + kBatch, kBinsAhead, found);
          count = kBinsAhead;
        }
      }
    }
    std::fill_n(found + count, kBinsAhead, PlacedBin{});
    visit(found, count);
  }

 private:
  // A map has fewer than 2^31 pixels, and there may be very many boxes.
  struct ShortSpan {
    int32_t begin, end;

    bool Meets(Span other) const { return other.Meets({begin, end}); }
  };

  static Span Reach(Span pixels, int64_t map_size) {
    const int64_t first = std::min(pixels.begin, map_size - 1);
    return {first, std::max(pixels.end, first + 1)};
  }

  static ShortSpan ReachOfAll(const BoxSide<Real>& side, int64_t bins, int64_t map_size) {
    return {static_cast<int32_t>(Reach(side[0], map_size).begin),
            static_cast<int32_t>(Reach(side[bins - 1], map_size).end)};
  }

  const Geometry<Real>& g_;
  std::vector<int64_t> boxes_;                     // Sorted by image.
  std::vector<int64_t> starts_;                    // Where each image's boxes start.
  std::vector<std::array<ShortSpan, 2>> reaches_;  // The rows and columns of each of boxes_.
};

}  // namespace tfops::roi_pool
