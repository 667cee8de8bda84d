// The differentiable ops that follow a search. Each takes the indices that the search found.

#include <tfops/ragged.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "clouds.h"
#include "distance.h"

namespace tfops::points {
namespace {

// Turns an index within a cloud into a row of points.values().
template <class T>
int64_t RowOf(Context& ctx, const Clouds<T>& points, int64_t cloud, int32_t index) {
  ctx.Require(index >= 0 && index < points.length(cloud), "the index ", index, " is outside cloud ",
              cloud, ", which has ", points.length(cloud), " points");
  return points.row_splits()(cloud) + index;
}

template <class T>
void NeighbourDistances(Context& ctx, Clouds<T> points, Clouds<T> queries, In<int32_t, 2> indices,
                        Out<T, 2> distances) {
  const int64_t dimensions = points.values().dim(1), k = indices.dim(1);
  ctx.Shard(indices.dim(0), [&](int64_t start, int64_t limit) {
    ForEachInParts(queries.row_splits(), start, limit, [&](int64_t cloud, int64_t query) {
      const T* from = &queries.values()(query, 0);
      for (int64_t rank = 0; rank < k; ++rank) {
        const T* to = &points.values()(RowOf(ctx, points, cloud, indices(query, rank)), 0);
        T sum = SquaredDistance(from, to, dimensions);
        if (rank >= points.length(cloud)) sum = std::numeric_limits<Plain<T>>::infinity();
        distances(query, rank) = sum;
      }
    });
  });
}

// Returns (|query - nearest| / |query - other|)^2. Both are measured in units of the other's
// longest difference, so that nothing overflows or underflows whatever the scale of the cloud.
template <class T>
T SquaredRatio(const T* query, const T* nearest, const T* other, int64_t dimensions) {
  Plain<T> unit = 0, shrink = 1;
  const auto measure_unit = [&] {
    unit = 0;
    for (int64_t axis = 0; axis < dimensions; ++axis) {
      unit = std::max(unit, std::abs(Value(query[axis]) * shrink - Value(other[axis]) * shrink));
    }
  };
  measure_unit();
  if (unit == 0) return 1;
  // Even a difference can overflow.
  if (unit > std::sqrt(std::numeric_limits<Plain<T>>::max())) shrink = 0.5, measure_unit();
  T near = 0, far = 0;
  for (int64_t axis = 0; axis < dimensions; ++axis) {
    const T to_nearest = (query[axis] * shrink - nearest[axis] * shrink) / unit;
    const T to_other = (query[axis] * shrink - other[axis] * shrink) / unit;
    near += to_nearest * to_nearest;
    far += to_other * to_other;
  }
  return near / far;
}

template <class T>
void NeighbourWeights(Context& ctx, Clouds<T> points, Clouds<T> queries, In<int32_t, 2> indices,
                      Out<T, 2> weights, float power) {
  const int64_t dimensions = points.values().dim(1), k = indices.dim(1);
  ctx.Shard(indices.dim(0), [&](int64_t start, int64_t limit) {
    ForEachInParts(queries.row_splits(), start, limit, [&](int64_t cloud, int64_t query) {
      const T* from = &queries.values()(query, 0);
      const T* nearest = &points.values()(RowOf(ctx, points, cloud, indices(query, 0)), 0);
      const int64_t found = std::min(k, points.length(cloud));
      T total = weights(query, 0) = 1;
      for (int64_t rank = 1; rank < found; ++rank) {
        const T* other = &points.values()(RowOf(ctx, points, cloud, indices(query, rank)), 0);
        T weight = SquaredRatio(from, nearest, other, dimensions);
        // At 0, the power may have no finite derivative.
        if (power != 2) weight = weight == 0 ? T(0) : T(std::pow(weight, Plain<T>(power / 2)));
        weights(query, rank) = weight;
        total += weight;
      }
      for (int64_t rank = 0; rank < found; ++rank) weights(query, rank) /= total;
      for (int64_t rank = found; rank < k; ++rank) weights(query, rank) = 0;
    });
  });
}

template <class T>
void NeighbourSum(Context& ctx, Clouds<T> features, Clouds<T> weights, In<int32_t, 2> indices,
                  Out<T, 2> sums) {
  const int64_t channels = sums.dim(1), k = indices.dim(1);
  ctx.Shard(sums.dim(0), [&](int64_t start, int64_t limit) {
    ForEachInParts(weights.row_splits(), start, limit, [&](int64_t cloud, int64_t query) {
      T* sum = sums.data() + query * channels;
      std::fill_n(sum, channels, T(0));
      for (int64_t rank = 0; rank < k; ++rank) {
        const int64_t row = RowOf(ctx, features, cloud, indices(query, rank));
        const T* feature = features.values().data() + row * channels;
        const T weight = weights.values()(query, rank);
        if (weight != 0) {
          for (int64_t c = 0; c < channels; ++c) sum[c] += weight * feature[c];
        } else if constexpr (kRecords<T>) {  // A weight of 0 has a derivative too.
          for (int64_t c = 0; c < channels; ++c) {
            if (std::isfinite(Value(feature[c]))) sum[c] += weight * feature[c];
          }
        }
      }
    });
  });
}

constexpr auto kNeighbours = [](auto& op) {
  op.Input("points: ragged T[clouds, n, d]")
      .Input("queries: ragged T[clouds, m, d]")
      .Input("indices: int32[m, k]", "Within each cloud, nearest first.")
      .Require("d >= 1", "a point needs at least one coordinate")
      .KeepSubnormals();
};

TFOPS_OP("TfOps>NeighbourDistances")
    .Doc("The squared distance from each query to each of its neighbours.")
    .With(kNeighbours)
    .Output("distances: T[m, k]", "Infinite in the columns beyond the size of the cloud.")
    .Cpu(TFOPS_DIFFERENTIABLE(NeighbourDistances, float, double));

TFOPS_OP("TfOps>NeighbourWeights")
    .Doc("Weights that sum to 1 for each query, in proportion to 1 / distance^power.")
    .With(kNeighbours)
    .Output("weights: T[m, k]", "0 in the columns beyond the size of the cloud.")
    .Attr("power: float >= 0.5, <= 64 = 2")
    .Require("k >= 1")
    .Cpu(TFOPS_DIFFERENTIABLE(NeighbourWeights, float, double));

TFOPS_OP("TfOps>NeighbourSum")
    .Doc("The weighted sum of the features of each query's neighbours.")
    .Input("features: ragged T[clouds, n, channels]")
    .Input("weights: ragged T[clouds, m, k]", "A weight of 0 hides even an infinite feature.")
    .Input("indices: int32[m, k]", "Within each cloud.")
    .Output("sums: T[m, channels]")
    .Cpu(TFOPS_DIFFERENTIABLE(NeighbourSum, float, double));

}  // namespace
}  // namespace tfops::points
