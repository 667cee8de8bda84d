// Farthest point sampling: each pick is the point that is farthest from all the earlier picks.

#include <tfops/ragged.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "clouds.h"
#include "distance.h"
#include "farthest_buckets.h"
#include "tree.h"

#define TFOPS_LOOPS "farthest_loops.inc"
#include <tfops/vectors.h>

namespace tfops::points::farthest {
namespace {

// Brute force takes a time that is proportional to the picks. Building the tree takes as long as
// some hundreds of them, and its boxes rule out ever less as the dimensions grow.
bool IsWorthPruning(int64_t size, int64_t dims, int64_t count) {
  return size >= 4096 && dims <= 8 && std::min(count, size) >= 512;
}

template <class T>
bool MayOverflow(In<T, 2> points) {
  constexpr T kLargestSafe = sizeof(T) == 4 ? 0x1p45 : 0x1p490;
  return TFOPS_DISPATCH(LargestMagnitude<T>)(points.data(), points.size()) > kLargestSafe;
}

template <class T>
class Sampler {
 public:
  // With the order of the cloud's tree the search is pruned, and with null it is brute force.
  Sampler(Context& ctx, In<T, 2> points, const int32_t* order, int32_t* picks, int64_t count)
      : ctx_(ctx), points_(points), order_(order), picks_(picks), count_(count) {}

  // The distance of the next pick only ever falls, so it meets the ranges of distance.h in turn.
  void Run() {
    constexpr T kScale = Distance<T>::kScale, kLeast = Distance<T>::kSmallestOrdinary;
    picks_[0] = 0;
    if (MayOverflow(points_)) PickDownTo(kLeast, /*reduction=*/1 / kScale, /*magnification=*/1);
    PickDownTo(kLeast, 1, 1);
    PickDownTo(std::numeric_limits<T>::min(), 1, kScale);
    PickDuplicates();
    const int64_t size = points_.dim(0);
    for (int64_t i = size; i < count_; ++i) picks_[i] = picks_[i - size];
  }

 private:
  int64_t wanted() const { return std::min(count_, points_.dim(0)); }

  // Picks points for as long as their squared distance at this scale is at least `least`.
  void PickDownTo(T least, T reduction, T magnification) {
    if (done_ == wanted()) return;
    const int64_t size = points_.dim(0), dims = points_.dim(1);
    Buckets<T> buckets = {DivideUp(size, kBucketSize), dims, magnification};
    if (order_) buckets.PlanTree();
    const int64_t places = buckets.count * kBucketSize, children = buckets.nodes() * kFanOut;
    const auto reals = ctx_.Scratch<T>(places * (dims + 1) + children * (2 * dims + 1) + dims);
    const auto indices = ctx_.Scratch<Index<T>>(places + children);
    buckets.coordinates = reals.data();
    buckets.distances = buckets.coordinates + places * dims;
    buckets.boxes = buckets.distances + places;
    buckets.child_distances = buckets.boxes + children * 2 * dims;
    buckets.indices = indices.data();
    buckets.child_indices = buckets.indices + places;
    T* const reduced = buckets.child_distances + children;

    FillBuckets(buckets, points_.data(), size, order_, reduction);
    if (order_) TFOPS_DISPATCH(FitBoxes<T>)(buckets);
    const auto add = dims == 3 && magnification == 1 ? TFOPS_DISPATCH(AddPick<3, T>)
                                                     : TFOPS_DISPATCH(AddPick<0, T>);
    for (int64_t added = 0; done_ < wanted();) {
      const T* pick = &points_(picks_[added], 0);
      if (reduction != 1) {
        for (int64_t axis = 0; axis < dims; ++axis) reduced[axis] = pick[axis] * reduction;
        pick = reduced;
      }
      const Candidate<T> farthest = add(buckets, pick);
      if (++added < done_) continue;  // That pick was made at an earlier scale.
      if (farthest.distance < least) return;
      picks_[done_++] = farthest.index;
    }
  }

  // Every point that is left lies on a pick, so they all tie.
  void PickDuplicates() {
    if (done_ == wanted()) return;
    std::vector<bool> is_picked(points_.dim(0));
    for (int64_t i = 0; i < done_; ++i) is_picked[picks_[i]] = true;
    for (int32_t index = 0; done_ < wanted(); ++index) {
      if (!is_picked[index]) picks_[done_++] = index;
    }
  }

  Context& ctx_;
  const In<T, 2> points_;
  const int32_t* const order_;
  int32_t* const picks_;
  const int64_t count_;
  int64_t done_ = 1;
};

template <class T>
void FarthestPointSample(Context& ctx, Clouds<T> points, int64_t count, Out<int32_t, 2> indices) {
  CheckClouds(ctx, points, "points");
  if (indices.size() == 0) return;
  const auto is_pruned = [&](int64_t cloud) {
    return IsWorthPruning(points.length(cloud), points.values().dim(1), count);
  };
  bool needs_trees = false;
  for (int64_t cloud = 0; cloud < points.rows(); ++cloud) {
    ctx.Require(points.length(cloud) > 0, "cloud ", cloud, " of points is empty, so ", count,
                " of its points cannot be chosen. Leave empty clouds out of the batch");
    needs_trees |= is_pruned(cloud);
  }
  std::optional<Forest<T>> forest;
  if (needs_trees) {
    forest.emplace(ctx, points, [&](int64_t cloud) {
      return is_pruned(cloud) ? int64_t{kBucketSize} : int64_t{INT32_MAX};
    });
  }
  ctx.ShardUneven(points.rows(), [&](int64_t start, int64_t limit) {
    for (int64_t cloud = start; cloud < limit; ++cloud) {
      const int32_t* order = is_pruned(cloud) ? forest->tree(cloud).indices : nullptr;
      Sampler<T>(ctx, points.row(cloud), order, &indices(cloud, 0), count).Run();
    }
  });
}

TFOPS_OP("TfOps>FarthestPointSample")
    .Doc("Picks point 0, and then always the point that is farthest from those picked so far.")
    .Input("points: ragged T[clouds, n, d]")
    .Input("count: int64[]")
    .Output("indices: int32[clouds, count]",
            "The lowest index wins a tie. No index repeats until a cloud is used up, and then its "
            "indices start again.")
    .Require("d >= 1", "a point needs at least one coordinate")
    .KeepSubnormals()
    .Cpu(TFOPS_TYPES(FarthestPointSample, float, double));

}  // namespace
}  // namespace tfops::points::farthest
