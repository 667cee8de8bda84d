// The ops that search for neighbours. The gradient of their distances is that of
// NeighbourDistances.

#include <tfops/ragged.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "search.h"

#define TFOPS_LOOPS "search_loops.inc"
#include <tfops/vectors.h>

namespace tfops::points {
namespace {

constexpr int64_t kPacket = 16;  // The most lanes in a vector, and the points in a leaf.
constexpr int64_t kVectorBytes = 64;
// If either side has no more points, comparing all pairs is quicker than building trees.
constexpr int64_t kMostForBruteForce = 64;
// Beyond this, the heap of a single query is quicker than a packet's sorted lists.
constexpr int64_t kMostNeighboursInPackets = 256;

template <class T>
struct Results {
  Out<int32_t, 2> indices;
  int32_t* counts = nullptr;
  T* distances = nullptr;
};

// A checked batch with its trees.
template <class T>
struct Indexed {
  // Brute force is a tree of one leaf.
  Indexed(Context& ctx, Clouds<T> clouds, Clouds<T> others)
      : clouds(clouds), forest(ctx, clouds, [&](int64_t cloud) -> int64_t {
          const int64_t smaller = std::min(clouds.length(cloud), others.length(cloud));
          return smaller <= kMostForBruteForce ? INT32_MAX : kPacket;
        }) {}

  Clouds<T> clouds;
  Forest<T> forest;
};

template <class T>
void CheckSearchable(Context& ctx, Clouds<T> points, Clouds<T> queries, const char* name) {
  CheckClouds(ctx, points, name);
  for (int64_t cloud = 0; cloud < points.rows(); ++cloud) {
    ctx.Require(points.length(cloud) > 0 || queries.length(cloud) == 0, "cloud ", cloud, " of ",
                name, " is empty, so it has no neighbour to offer. Leave it out of the batch");
  }
}

template <class T>
void FindNeighbours(Context& ctx, const Indexed<T>& points, const Indexed<T>& queries,
                    std::optional<Distance<T>> radius, Results<T> results) {
  const int64_t clouds = points.clouds.rows(), k = results.indices.dim(1);
  const auto first_packets = ctx.Scratch<int64_t>(clouds + 1);
  first_packets(0) = 0;
  for (int64_t cloud = 0; cloud < clouds; ++cloud) {
    const int64_t packets = (queries.clouds.length(cloud) + kPacket - 1) / kPacket;
    first_packets(cloud + 1) = first_packets(cloud) + packets;
  }
  const auto in_packets =
      radius ? TFOPS_DISPATCH(SearchInPackets<T, true>) : TFOPS_DISPATCH(SearchInPackets<T, false>);
  const bool is_ordinary = !radius || radius->range == Distance<T>::kOrdinary;
  const int64_t vectors = points.clouds.values().dim(1) + 2 * std::min(k, kMostNeighboursInPackets);

  ctx.ShardUneven(first_packets(clouds), [&](int64_t start, int64_t limit) {
    const auto memory = ctx.Scratch<char>(vectors, kVectorBytes);
    Frontier<T> frontier;
    ForEachInParts(first_packets, start, limit, [&](int64_t cloud, int64_t packet) {
      const int64_t row = queries.clouds.row_splits()(cloud);
      const Search<T> search = {points.forest.tree(cloud),
                                queries.forest.tree(cloud),
                                points.clouds.row(cloud).data(),
                                radius,
                                k,
                                &results.indices(row, 0),
                                results.counts ? results.counts + row : nullptr,
                                results.distances ? results.distances + row * k : nullptr};
      const int64_t first = (packet - first_packets(cloud)) * kPacket;
      const int64_t last = std::min(first + kPacket, search.queries.size);
      if (is_ordinary && search.most_found() <= kMostNeighboursInPackets) {
        in_packets(&search, first, last, memory.data(), &frontier);
      } else {
        for (int64_t place = first; place < last; ++place) SearchSingly(search, place);
      }
    });
  });
}

template <class T>
void Query(Context& ctx, Clouds<T> points, Clouds<T> queries, std::optional<Distance<T>> radius,
           Results<T> results) {
  const auto equal = [](auto a, auto b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  };
  CheckSearchable(ctx, points, queries, "points");
  const bool is_self =
      equal(points.row_splits(), queries.row_splits()) && equal(points.values(), queries.values());
  if (!is_self) CheckClouds(ctx, queries, "queries");
  const Indexed<T> indexed(ctx, points, queries);
  std::optional<Indexed<T>> others;
  if (!is_self) others.emplace(ctx, queries, points);
  FindNeighbours(ctx, indexed, others ? *others : indexed, radius, results);
}

template <class T>
void Nearest(Context& ctx, Clouds<T> points, Clouds<T> queries, Out<int32_t, 2> indices,
             std::optional<Out<T, 2>> distances, int64_t /*k*/, bool /*with_distances*/) {
  Query<T>(ctx, points, queries, std::nullopt,
           {indices, nullptr, distances ? distances->data() : nullptr});
}

template <class T>
void InBall(Context& ctx, Clouds<T> points, Clouds<T> queries, T radius, Out<int32_t, 2> indices,
            Out<int32_t, 1> counts, int64_t /*k*/) {
  ctx.Require(radius >= 0, "radius is ", radius, ", but must be 0 or more");
  const T origin = 0;
  Query<T>(ctx, points, queries, Between(&radius, &origin, 1), {indices, counts.data()});
}

template <class T>
void BothWays(Context& ctx, Clouds<T> a, Clouds<T> b, Out<int32_t, 2> in_b, Out<int32_t, 2> in_a) {
  CheckSearchable(ctx, a, b, "a");
  CheckSearchable(ctx, b, a, "b");
  const Indexed<T> indexed_a(ctx, a, b), indexed_b(ctx, b, a);
  FindNeighbours<T>(ctx, indexed_b, indexed_a, std::nullopt, {in_b});
  FindNeighbours<T>(ctx, indexed_a, indexed_b, std::nullopt, {in_a});
}

constexpr auto kSearch = [](auto& op) {
  op.Require("d >= 1", "a point needs at least one coordinate").KeepSubnormals();
};

TFOPS_OP("TfOps>NeighboursNearest")
    .Doc("The k points nearest to each query, nearest first, and the lower index first at ties.")
    .Input("points: ragged T[clouds, n, d]")
    .Input("queries: ragged T[clouds, m, d]")
    .Output("indices: int32[m, k]", "Within each cloud. Too small a cloud repeats the first.")
    .Output("distances: T[m, k] if with_distances", "Squared, as NeighbourDistances gives them.")
    .Attr("k: int >= 1")
    .Attr("with_distances: bool = true")
    .With(kSearch)
    .Cpu(TFOPS_TYPES(Nearest, float, double));

TFOPS_OP("TfOps>NeighboursInBall")
    .Doc("The first k points that are nearer to each query than the radius.")
    .Input("points: ragged T[clouds, n, d]")
    .Input("queries: ragged T[clouds, m, d]")
    .Input("radius: T[]")
    .Output("indices: int32[m, k]", "Within each cloud. The first fills a row, or else 0 does.")
    .Output("counts: int32[m]", "At most k.")
    .Attr("k: int >= 1")
    .With(kSearch)
    .Cpu(TFOPS_TYPES(InBall, float, double));

TFOPS_OP("TfOps>NeighboursBothWays")
    .Doc("The nearest point of b for each point of a, and the reverse, from one pair of trees.")
    .Input("a: ragged T[clouds, n, d]")
    .Input("b: ragged T[clouds, m, d]")
    .Output("in_b: int32[n, 1]")
    .Output("in_a: int32[m, 1]")
    .With(kSearch)
    .Cpu(TFOPS_TYPES(BothWays, float, double));

}  // namespace
}  // namespace tfops::points
