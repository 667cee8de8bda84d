// The gradients with respect to the maps and the boxes.
//
// For the maps, the unit of work is a tile of the result that fits the processor's cache. So no two
// threads write one element, and each sum has the order of the boxes at any thread count.

#pragma once

#include <tfops/op.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "average.h"
#include "boxes.h"
#include "sides.h"

namespace tfops::roi_align {

using sampling::kIsWide;

struct Tile {
  int64_t level, image;
  Span rows, columns;
};

// Cuts every image of every level into tiles. A bin is read again by each tile that it crosses.
class Tiling {
 public:
  template <class T>
  Tiling(const std::vector<Out<T, 4>>& maps, int64_t threads) {
    const int64_t depth = std::max<int64_t>(maps[0].dim(3), 1);
    int64_t all_pixels = 0;
    for (const auto& map : maps) all_pixels += map.size() / depth;
    const int64_t cached = kTileBytes / (depth * sizeof(Wide<T>));
    // A thread sums the 16-bit types in a float copy of its tile. All copies are 5% of the result.
    const int64_t wanted = threads * (kIsWide<T> ? 8 : 40);
    pixels_ = std::max<int64_t>(std::min(cached, all_pixels / wanted), 1);
    for (const auto& map : maps) {
      Grid& grid = grids_.emplace_back();
      grid.first = count_;
      if (map.size() == 0) continue;
      grid.height = map.dim(1);
      grid.width = map.dim(2);
      const int64_t side =
          std::max<int64_t>(std::min<int64_t>(std::sqrt(pixels_), kTileRows), pixels_ / grid.width);
      grid.tile_height = std::min(side, grid.height);
      grid.tile_width = std::min(pixels_ / grid.tile_height, grid.width);
      grid.down = DivideUp(grid.height, grid.tile_height);
      grid.across = DivideUp(grid.width, grid.tile_width);
      count_ += map.dim(0) * grid.down * grid.across;
    }
  }

  int64_t count() const { return count_; }
  int64_t most_pixels() const { return pixels_; }

  Tile operator[](int64_t index) const {
    int64_t level = grids_.size() - 1;
    while (grids_[level].first > index) --level;
    const Grid& grid = grids_[level];
    index -= grid.first;
    return {level, index / grid.across / grid.down,
            PartOf({0, grid.height}, grid.tile_height, index / grid.across % grid.down),
            PartOf({0, grid.width}, grid.tile_width, index % grid.across)};
  }

 private:
  static constexpr int64_t kTileBytes = 1 << 20;
  static constexpr int64_t kTileRows =
      8;  // Wide, flat tiles are quicker to write than square ones.

  struct Grid {
    int64_t first, height, width, tile_height, tile_width, down, across;
  };

  std::vector<Grid> grids_;
  int64_t pixels_, count_ = 0;
};

// Adds a box's bins to the part of a tile that they read.
template <class T>
class BoxSpreader {
 public:
  using Real = Wide<T>;

  BoxSpreader(In<T, 4> grad, int64_t depth) : grad_(grad), depth_(depth), bin_(grad.dim(3)) {}

  template <class Side>
  void Spread(int64_t number, const Box<Side>& box, const Tile& tile, Real* sums,
              int64_t row_stride) {
    const BinChannels channels(depth_, grad_);
    rows_.Fill(box.rows, {0, grad_.dim(1)}, tile.rows, row_stride);
    columns_.Fill(box.columns, {0, grad_.dim(2)}, tile.columns, depth_);
    for (int64_t row = 0; row < grad_.dim(1); ++row) {
      if (rows_[row].empty()) continue;
      for (int64_t column = 0; column < grad_.dim(2); ++column) {
        if (columns_[column].empty()) continue;
        const Real* bin =
            sampling::Widened(&grad_(number, row, column, 0), bin_.size(), bin_.data());
        sampling::Spread(bin, {rows_[row], columns_[column]}, channels.each,
                         sums + channels.First(row, column));
      }
    }
  }

 private:
  In<T, 4> grad_;
  int64_t depth_;
  std::vector<Real> bin_;
  BinTaps<Real> rows_, columns_;
};

template <class T, class Boxes>
void MapGradient(Context& ctx, In<T, 4> grad, const Boxes& boxes,
                 const std::vector<Out<T, 4>>& maps) {
  const Tiling tiles(maps, ctx.Threads());
  if (tiles.count() == 0) return;
  const int64_t images = maps[0].dim(0), depth = maps[0].dim(3), count = boxes.rois.count();

  const auto order = ctx.Scratch<int64_t>(count);
  const auto image_of = [&](int64_t number) {
    const auto box = boxes[number];
    return box.level * images + box.image;
  };
  const std::vector<int64_t> starts =
      SortByKey(count, maps.size() * images, image_of, order.data());
  const auto reaches = ctx.Scratch<Span>(count, 2);
  for (int64_t i = 0; i < count; ++i) {
    const auto box = boxes[order(i)];
    reaches(i, 0) = box.rows.Reach();
    reaches(i, 1) = box.columns.Reach();
  }

  ctx.Shard(tiles.count(), [&](int64_t start, int64_t limit) {
    const auto copy = ctx.Scratch<Wide<T>>(kIsWide<T> ? 0 : tiles.most_pixels() * depth);
    BoxSpreader<T> spreader(grad, depth);
    for (int64_t index = start; index < limit; ++index) {
      const Tile tile = tiles[index];
      const Out<T, 4> map = maps[tile.level];
      T* corner = &map(tile.image, tile.rows.begin, tile.columns.begin, 0);
      const int64_t row_size = tile.columns.size() * depth, map_stride = map.dim(2) * depth;
      const int64_t stride = kIsWide<T> ? map_stride : row_size;
      Wide<T>* sums = copy.data();
      if constexpr (kIsWide<T>) sums = corner;

      for (int64_t y = 0; y < tile.rows.size(); ++y) std::fill_n(sums + y * stride, row_size, 0);
      const int64_t key = tile.level * images + tile.image;
      for (int64_t i = starts[key]; i < starts[key + 1]; ++i) {
        if (!reaches(i, 0).Meets(tile.rows) || !reaches(i, 1).Meets(tile.columns)) continue;
        spreader.Spread(order(i), boxes[order(i)], tile, sums, stride);
      }
      if constexpr (!kIsWide<T>) {
        for (int64_t y = 0; y < tile.rows.size(); ++y) {
          sampling::Sampling<T>::Narrow(sums + y * stride, row_size, corner + y * map_stride);
        }
      }
    }
  });
}

// The gradient with respect to the boxes' corners.
template <class T>
void BoxGradient(Context& ctx, const std::vector<In<T, 4>>& maps, In<T, 4> grad,
                 const SampledBoxes<Wide<T>>& boxes, Out<Wide<T>, 2> rois_grad) {
  using Real = Wide<T>;
  using Sampling = sampling::Sampling<T>;
  rois_grad.fill(0);
  if (grad.size() == 0) return;
  const int64_t depth = maps[0].dim(3);
  const BinChannels channels(depth, grad);

  // The unit is one of a box's four coordinates: x1, y1, x2, y2.
  ctx.Shard(4 * boxes.rois.count(), [&](int64_t start, int64_t limit) {
    const auto change = ctx.Scratch<Real>(channels.each.count);
    BinTaps<Real> rows, columns;
    SampledBoxes<Real> moved = boxes;
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t number = unit / 4, coordinate = unit % 4, axis = 1 - coordinate % 2;
      // Between pixels, weights are linear in the corners, so a second derivative is zero.
      if (boxes.sampler.derivatives[axis] != Derivative::kNone) continue;
      moved.sampler.derivatives[axis] =
          coordinate < 2 ? Derivative::kByNearCorner : Derivative::kByFarCorner;
      const auto box = moved[number];
      moved.sampler.derivatives[axis] = Derivative::kNone;
      const In<T, 4> map = maps[box.level];
      if (map.size() == 0) continue;

      const int64_t height = map.dim(1), width = map.dim(2);
      rows.Fill(box.rows, {0, grad.dim(1)}, {0, height}, width * depth);
      columns.Fill(box.columns, {0, grad.dim(2)}, {0, width}, depth);
      double sum = 0;
      for (int64_t row = 0; row < grad.dim(1); ++row) {
        for (int64_t column = 0; column < grad.dim(2); ++column) {
          Sampling::GatherWide(&map(box.image, 0, 0, channels.First(row, column)),
                               {rows[row], columns[column]}, channels.each, change.data());
          sum += Sampling::Dot(&grad(number, row, column, 0), change.data(), channels.each.count);
        }
      }
      rois_grad(number, 1 + coordinate) = sum;
    }
  });
}

}  // namespace tfops::roi_align
