// The differentiable ops that follow a search. Each takes the indices that the search found.

#include <tfops/ragged.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "clouds.h"

namespace tfops::points {
namespace {

// Returns a query's neighbour as a row of points.values().
template <class T>
const T* Neighbour(Context& ctx, Clouds<T> points, int64_t cloud, int32_t index) {
  ctx.Require(index >= 0 && index < points.length(cloud), "the index ", index, " is outside cloud ",
              cloud, ", which has ", points.length(cloud), " points");
  return points.values().data() + (points.row_splits()(cloud) + index) * points.values().dim(1);
}

template <class T>
void NeighbourDistances(Context& ctx, Clouds<T> points, Clouds<T> queries, In<int32_t, 2> indices,
                        Out<T, 2> distances) {
  const int64_t dimensions = points.values().dim(1), k = indices.dim(1);
  ctx.Shard(indices.dim(0), [&](int64_t start, int64_t limit) {
    ForEachInParts(queries.row_splits(), start, limit, [&](int64_t cloud, int64_t query) {
      const T* from = &queries.values()(query, 0);
      for (int64_t rank = 0; rank < k; ++rank) {
        const T* to = Neighbour(ctx, points, cloud, indices(query, rank));
        T sum = 0;
        for (int64_t axis = 0; axis < dimensions; ++axis) {
          sum += (from[axis] - to[axis]) * (from[axis] - to[axis]);
        }
        if (rank >= points.length(cloud)) sum = std::numeric_limits<Plain<T>>::infinity();
        distances(query, rank) = sum;
      }
    });
  });
}

TFOPS_OP("TfOps>NeighbourDistances")
    .Doc("The squared distance from each query to each of its neighbours.")
    .Input("points: ragged T[clouds, n, d]")
    .Input("queries: ragged T[clouds, m, d]")
    .Input("indices: int32[m, k]", "Within each cloud.")
    .Output("distances: T[m, k]", "Infinite in the columns beyond the size of the cloud.")
    .Require("d >= 1", "a point needs at least one coordinate")
    .KeepSubnormals()
    .Cpu(TFOPS_DIFFERENTIABLE(NeighbourDistances, float, double));

}  // namespace
}  // namespace tfops::points
