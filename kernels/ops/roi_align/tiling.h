// Cuts the maps' gradient into tiles, and finds the boxes that reach each tile.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "../common/span.h"
#include "boxes.h"

namespace tfops::roi_align {

struct Tile {
  int64_t level, image;
  Span rows, columns;

  int64_t pixels() const { return rows.size() * columns.size(); }
};

// A tile should fit the cache, and all the threads' tiles a 16th of the tensors' memory. Each
// thread gets several, since they differ much in cost.
inline int64_t PixelsInATile(int64_t pixels, int64_t pixel_bytes, int64_t tensor_bytes,
                             int64_t threads) {
  constexpr int64_t kFewestBytes = 64 << 10, kMostBytes = 512 << 10, kTilesPerThread = 4;
  const int64_t bytes = std::clamp(tensor_bytes / 16 / threads, kFewestBytes, kMostBytes);
  return std::max<int64_t>(std::min(bytes / pixel_bytes, pixels / (kTilesPerThread * threads)), 1);
}

template <class Real>
class Tiling {
 public:
  // Tiles are nearly square, since a box is weighed again by each tile that it crosses.
  Tiling(Context& ctx, const Boxes<Real>& boxes, int64_t most_pixels)
      : boxes_(boxes),
        grids_(boxes.levels().size()),
        order_(ctx.Scratch<int64_t>(boxes.count())),
        reaches_(ctx.Scratch<Span>(boxes.count(), 2)) {
    for (size_t i = 0; i < grids_.size(); ++i) {
      const auto& level = boxes.levels()[i];
      Grid& grid = grids_[i];
      grid.first = count_;
      if (level.height == 0) continue;
      const int64_t side = std::max<int64_t>(std::sqrt(most_pixels), most_pixels / level.width);
      grid.tile_height = std::min(side, level.height);
      grid.tile_width = std::min(most_pixels / grid.tile_height, level.width);
      grid.down = DivideUp(level.height, grid.tile_height);
      grid.across = DivideUp(level.width, grid.tile_width);
      count_ += boxes.images() * grid.down * grid.across;
    }

    const auto image_of = [&](int64_t number) {
      const Box box = boxes[number];
      return box.level * boxes.images() + box.image;
    };
    starts_ = SortByKey(boxes.count(), grids_.size() * boxes.images(), image_of, order_.data());
    for (int64_t i = 0; i < boxes.count(); ++i) {
      const Box box = boxes[order_(i)];
      for (const Axis axis : {kRows, kColumns}) reaches_(i, int{axis}) = boxes.Reach(box, axis);
    }
  }

  int64_t count() const { return count_; }

  Tile operator[](int64_t index) const {
    int64_t level = grids_.size() - 1;
    while (grids_[level].first > index) --level;
    const Grid& grid = grids_[level];
    const auto& map = boxes_.levels()[level];
    index -= grid.first;
    return {level, index / grid.across / grid.down,
            PartOf({0, map.height}, grid.tile_height, index / grid.across % grid.down),
            PartOf({0, map.width}, grid.tile_width, index % grid.across)};
  }

  // Calls visit(box, rows, columns) with the reach of each box that meets the tile, in their order.
  template <class Visit>
  void ForEachBox(const Tile& tile, Visit visit) const {
    const int64_t key = tile.level * boxes_.images() + tile.image;
    for (int64_t i = starts_[key]; i < starts_[key + 1]; ++i) {
      const Span rows = reaches_(i, 0), columns = reaches_(i, 1);
      if (!rows.Meets(tile.rows) || !columns.Meets(tile.columns)) continue;
      visit(Box{order_(i), tile.level, tile.image}, rows, columns);
    }
  }

 private:
  struct Grid {
    int64_t first, tile_height, tile_width, down, across;
  };

  const Boxes<Real>& boxes_;
  std::vector<Grid> grids_;
  int64_t count_ = 0;
  Scratch<int64_t, 1> order_;  // The boxes, sorted by level and image.
  Scratch<Span, 2> reaches_;
  std::vector<int64_t> starts_;
};

}  // namespace tfops::roi_align
