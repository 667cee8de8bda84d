// ROI pooling on plain arrays, for float, double, Float16 and BFloat16. Each function does a
// part of the work, and different parts may run at once.

#pragma once

#include <tfops/elements.h>

#include <cstdint>

#include "geometry.h"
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
};

template <class T>
struct ScatterArguments {
  Geometry<Wide<T>> geometry;
  const T* pooled_gradient;
  const void* argmax;
  const int64_t* boxes_by_image;
  const int64_t* image_starts;  // Where each image's boxes start in boxes_by_image.
  T* features_gradient;
};

template <class T>
struct Arithmetic {
  // Pools the strips at these positions in strip_order.
  static void Pool(const PoolArguments<T>& arguments, Span positions);

  // Writes one tile of the gradient. Every element is summed in the order of the boxes, so the
  // tiling does not affect it. Returns false if an argmax points outside its bin.
  static bool Scatter(const ScatterArguments<T>& arguments, const Tile& tile, Wide<T>* scratch);

  // Picks from `features` the elements that argmax names: the transpose of Scatter.
  // Returns false if an argmax points outside its bin.
  static bool Gather(const Geometry<Wide<T>>& g, const T* features, const void* argmax, T* pooled,
                     Span strips);

  // The offset of the first argmax that points outside its bin, or -1.
  static int64_t FindBadArgmax(const Geometry<Wide<T>>& g, const void* argmax);
};

}  // namespace tfops::roi_pool
