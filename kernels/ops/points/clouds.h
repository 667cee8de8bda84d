// A batch of point clouds. Every op declares one as "ragged T[clouds, n, d]", and Python passes a
// dense batch in that form too.

#pragma once

#include <tfops/ragged.h>

#include <cmath>
#include <cstdint>
#include <limits>

namespace tfops::points {

// `row(cloud)` is one cloud as [points, dimensions], and `values()` is all of them end to end.
template <class T>
using Clouds = RaggedIn<T, 3>;

// Refuses a cloud that int32 cannot index, and a coordinate that is NaN or infinite.
template <class T>
void CheckClouds(Context& ctx, Clouds<T> clouds, const char* name) {
  const int64_t dimensions = clouds.values().dim(1);
  for (int64_t cloud = 0; cloud < clouds.rows(); ++cloud) {
    ctx.Require(clouds.length(cloud) <= INT32_MAX, "cloud ", cloud, " of ", name, " has ",
                clouds.length(cloud), " points, but may have at most ", INT32_MAX);
    const In<T, 2> points = clouds.row(cloud);
    for (int64_t i = 0; i < points.size(); ++i) {
      if (std::abs(points[i]) <= std::numeric_limits<T>::max()) continue;
      ctx.Require(false, "point ", i / dimensions, " in cloud ", cloud, " of ", name,
                  " has the coordinate ", points[i],
                  ". Remove points that are not finite, as with tf.ragged.boolean_mask");
    }
  }
}

// Returns the part that `item` is in, where part i holds the items from splits[i] to splits[i + 1].
inline int64_t PartOf(const int64_t* splits, int64_t parts, int64_t item) {
  int64_t low = 0, high = parts;
  while (high - low > 1) {
    const int64_t middle = (low + high) / 2;
    (splits[middle] <= item ? low : high) = middle;
  }
  return low;
}

// Calls visit(part, item) for the items from `start` to `limit`, such as a block of a Shard.
template <class Visit>
void ForEachInParts(In<int64_t, 1> splits, int64_t start, int64_t limit, Visit visit) {
  int64_t part = PartOf(splits.data(), splits.size() - 1, start);
  for (int64_t item = start; item < limit; ++item) {
    while (splits(part + 1) <= item) ++part;
    visit(part, item);
  }
}

}  // namespace tfops::points
