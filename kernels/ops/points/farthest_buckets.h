// A cloud as farthest point sampling keeps it: in buckets, under a shallow tree of bounding boxes.

#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "../common/span.h"

namespace tfops::points::farthest {

constexpr int kBucketSize = 64;  // Points in a bucket.
constexpr int kFanOut = 16;      // Children of a node, which are buckets or other nodes.
constexpr int kMaxHeight = 7;    // Enough for 2^31 points.

// As wide as a coordinate, so that one comparison selects among distances and indices alike.
template <class T>
using Index = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

// A point, with its squared distance to the nearest pick.
template <class T>
struct Candidate {
  T distance;
  Index<T> index;
};

// The last bucket and the last node of each level are padded with candidates at distance 0.
template <class T>
struct Buckets {
  int64_t count, dims;
  T magnification;  // Of each difference, before it is squared.

  T* coordinates = nullptr;     // [count, dims, kBucketSize]
  T* distances = nullptr;       // [count, kBucketSize]
  Index<T>* indices = nullptr;  // [count, kBucketSize]

  // Level 0 has the parents of the buckets, and the last only the root. Brute force has no levels.
  int height = 0;
  int64_t first_node[kMaxHeight + 1] = {};
  T* boxes = nullptr;                 // [nodes, dims, low and high, kFanOut]
  T* child_distances = nullptr;       // [nodes, kFanOut], of each child's farthest point
  Index<T>* child_indices = nullptr;  // [nodes, kFanOut]

  int64_t nodes() const { return first_node[height]; }
  T* BoxesOf(int64_t node) const { return boxes + node * dims * 2 * kFanOut; }

  void PlanTree() {
    int64_t width = count;
    do {
      width = DivideUp(width, kFanOut);
      first_node[height + 1] = first_node[height] + width;
      ++height;
    } while (width > 1);
  }
};

// Copies the points, times `reduction`, into the buckets. None of them has been picked yet.
template <class T>
void FillBuckets(const Buckets<T>& buckets, const T* points, int64_t size, const int32_t* order,
                 T reduction) {
  const int64_t dims = buckets.dims;
  for (int64_t place = 0; place < buckets.count * kBucketSize; ++place) {
    // The padding repeats a point, so that it leaves the last bucket's box as it is.
    const int64_t source = std::min(place, size - 1), index = order ? order[source] : source;
    T* to = buckets.coordinates + place / kBucketSize * dims * kBucketSize + place % kBucketSize;
    for (int64_t axis = 0; axis < dims; ++axis) {
      to[axis * kBucketSize] = points[index * dims + axis] * reduction;
    }
    buckets.distances[place] = place < size ? std::numeric_limits<T>::infinity() : 0;
    buckets.indices[place] = index;
  }
}

}  // namespace tfops::points::farthest
