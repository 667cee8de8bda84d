// ROI pooling on plain arrays, for float, double, Float16 and BFloat16. Each function does a
// part of the work, and different parts may run at once.

#pragma once

#include <tfops/elements.h>

#include <cstdint>
#include <utility>

#include "geometry.h"
#include "tiles.h"
#include "work_units.h"

namespace tfops::roi_pool {

template <class T>
struct PoolArguments {
  Geometry<Wide<T>> geometry;
  const T* features;
  const int64_t* strip_order;  // If it is null, the strips are pooled in their own order.
  T* pooled;
  void* argmax;        // Null if it is not wanted.
  bool stream_output;  // Bypasses the caches; needs every bin to start on a cache line.
  int64_t read_ahead;  // How many of the features to prefetch for each bin.
};

template <class T>
struct ScatterArguments {
  Geometry<Wide<T>> geometry;
  const T* pooled_gradient;
  const void* argmax;
  T* features_gradient;
  bool stream_output;  // Bypasses the caches; needs every pixel to start on a cache line.
};

// Where a tile's elements are: in the output itself, or in scratch.
template <class T>
struct Sums {
  Tile tile;
  T* data;
  int64_t row_stride, pixel_stride;

  TFOPS_INLINE T* At(int64_t y, int64_t x, int64_t channel) const {
    return data + (y - tile.rows.begin) * row_stride + (x - tile.columns.begin) * pixel_stride +
           (channel - tile.channels.begin);
  }

  // How many of a row's pixels, and so how many elements, follow each other without a gap.
  std::pair<int64_t, int64_t> RunLength() const {
    const int64_t pixels = tile.channels.size() == pixel_stride ? tile.columns.size() : 1;
    return {pixels, pixels * tile.channels.size()};
  }
};

template <class T>
Sums<T> OutputTile(const ScatterArguments<T>& arguments, const Tile& tile) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  const int64_t pixel = (tile.image * g.height + tile.rows.begin) * g.width + tile.columns.begin;
  return {tile, arguments.features_gradient + pixel * g.channels + tile.channels.begin,
          g.width * g.channels, g.channels};
}

template <class T>
struct Arithmetic {
  // Pools the strips at these positions in strip_order.
  static void Pool(const PoolArguments<T>& arguments, Span positions);

  // Writes one tile of the gradient. Every element is summed in the order of the boxes, so the
  // tiling does not affect it. Returns false if an argmax points outside its bin.
  // `scratch` is null or holds zeros, and is left so.
  static bool Scatter(const ScatterArguments<T>& arguments, const BinFinder<Wide<T>>& finder,
                      const Tile& tile, Wide<T>* scratch);

  // Picks from `features` the elements that argmax names: the transpose of Scatter.
  // Returns false if an argmax points outside its bin.
  static bool Gather(const Geometry<Wide<T>>& g, const T* features, const void* argmax, T* pooled,
                     Span strips);
};

// The offset of the first argmax that points outside its bin, or -1.
template <class Real>
int64_t FindBadArgmax(const Geometry<Real>& g, const void* argmax);

}  // namespace tfops::roi_pool
