// Voxel-grid subsampling in two steps: grouping the points, and averaging each group.

#include <tfops/ragged.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "clouds.h"
#include "voxel_keys.h"

namespace tfops::points {
namespace {

template <class T>
void VoxelGroups(Context& ctx, Clouds<T> points, In<T, 1> voxel_size, Out<int32_t, 1> voxels,
                 Out<int64_t, 1> members, DynamicRaggedOut<int32_t, 2> counts) {
  for (const T side : voxel_size) {
    ctx.Require(side > 0 && std::isnormal(side), "voxel_size must be positive and finite, and not ",
                "subnormal, but has the value ", side);
  }
  CheckClouds(ctx, points, "points");

  // A cloud has no more voxels than points, so its counts wait in the places of its first points.
  const auto found_counts = ctx.Scratch<int32_t>(voxels.size());
  std::vector<int64_t> occupied(points.rows());
  ctx.ShardUneven(points.rows(), [&](int64_t start, int64_t limit) {
    for (int64_t cloud = start; cloud < limit; ++cloud) {
      const int64_t first = points.row_splits()(cloud), size = points.length(cloud);
      if (size == 0) continue;
      KeySorter sorter(ctx, size);
      AddCells(points.row(cloud), voxel_size, sorter);
      const KeySorter::Entry* sorted = sorter.SortAndRank();
      occupied[cloud] = sorted[size - 1].key + 1;
      std::fill_n(&found_counts(first), occupied[cloud], 0);
      for (int64_t place = 0; place < size; ++place) {
        const auto [voxel, point] = sorted[place];
        members(first + place) = first + point;
        voxels(first + point) = voxel;
        ++found_counts(first + voxel);
      }
    }
  });

  const auto out = counts.Allocate([&](int64_t cloud) { return occupied[cloud]; });
  for (int64_t cloud = 0; cloud < points.rows(); ++cloud) {
    std::copy_n(found_counts.data() + points.row_splits()(cloud), occupied[cloud],
                out.row(cloud).data());
  }
}

TFOPS_OP("TfOps>VoxelGroups")
    .Doc(
        "Finds each cloud's occupied voxels, sorted by their first axis, then the second and so "
        "on.")
    .Input("points: ragged T[clouds, n, d]")
    .Input("voxel_size: T[d]")
    .Output("voxels: int32[n]", "The place of each point's voxel among those of its cloud.")
    .Output("members: int64[n]", "The rows of points' values, voxel by voxel.")
    .Output("counts: ragged int32[clouds, ?]", "The number of points in each voxel.")
    .Require("d >= 1", "a point needs at least one coordinate")
    .KeepSubnormals()
    .Cpu(TFOPS_TYPES(VoxelGroups, float, double));

// Averages up to kColumns columns of the rows that `members` lists.
constexpr int64_t kColumns = 16;

template <class T>
void AverageColumns(In<T, 2> values, const int64_t* members, int64_t count, int64_t first_column,
                    T* means) {
  // Differences from the first row keep their digits far from the origin. The first row does not
  // serve if it is so large that they could overflow.
  constexpr double kLargestOrigin = std::numeric_limits<double>::max() * 0x1p-54;
  const int64_t columns = std::min(kColumns, values.dim(1) - first_column);
  const double weight = 1.0 / count;
  double origins[kColumns];
  Like<T, double> sums[kColumns];
  for (int64_t i = 0; i < columns; ++i) {
    const double first = Value(values(members[0], first_column + i));
    origins[i] = std::abs(first) <= kLargestOrigin ? first : 0;
    sums[i] = 0;
  }
  for (int64_t member = 0; member < count; ++member) {
    const T* row = &values(members[member], first_column);
    for (int64_t i = 0; i < columns; ++i) sums[i] += (row[i] - origins[i]) * weight;
  }
  for (int64_t i = 0; i < columns; ++i) means[i] = Wide<T>(origins[i] + sums[i]);
}

template <class T>
void VoxelMean(Context& ctx, In<T, 2> values, In<int64_t, 1> members, In<int32_t, 1> counts,
               Out<T, 2> means) {
  const auto starts = ctx.Scratch<int64_t>(counts.size() + 1);
  starts(0) = 0;
  for (int64_t voxel = 0; voxel < counts.size(); ++voxel) {
    ctx.Require(counts(voxel) > 0, "voxel ", voxel, " has the count ", counts(voxel),
                ", but must hold a point");
    starts(voxel + 1) = starts(voxel) + counts(voxel);
  }
  ctx.Require(starts(counts.size()) == members.size(), "the counts add up to ",
              starts(counts.size()), ", but there are ", members.size(), " members");
  for (const int64_t member : members) {
    ctx.Require(member >= 0 && member < values.dim(0), "the member ", member, " is outside the ",
                values.dim(0), " rows of values");
  }
  ctx.ShardUneven(counts.size(), [&](int64_t start, int64_t limit) {
    for (int64_t voxel = start; voxel < limit; ++voxel) {
      for (int64_t column = 0; column < values.dim(1); column += kColumns) {
        AverageColumns(values, &members(starts(voxel)), counts(voxel), column,
                       &means(voxel, column));
      }
    }
  });
}

TFOPS_OP("TfOps>VoxelMean")
    .Doc("The mean of the rows in each voxel. `members` and `counts` come from VoxelGroups.")
    .Input("values: T[n, channels]")
    .Input("members: int64[n]")
    .Input("counts: int32[voxels]")
    .Output("means: T[voxels, channels]")
    .KeepSubnormals()
    .Cpu(TFOPS_DIFFERENTIABLE(VoxelMean, float, double, Float16, BFloat16));

}  // namespace
}  // namespace tfops::points
