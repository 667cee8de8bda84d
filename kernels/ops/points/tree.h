// A balanced k-d tree for each cloud of a batch. The trees are the same at any thread count.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "clouds.h"

namespace tfops::points {

// Nodes are stored depth first, so the root is node 0 and a left child follows its parent.
struct Node {
  int32_t begin, end;    // Its places in the tree's order.
  int32_t right;         // The right child, or 0 in a leaf.
  int32_t lowest_index;  // Among its points, which lets a search skip a tie that it would lose.
};

// A view of one tree. An empty cloud has no nodes.
template <class T>
struct Tree {
  int64_t size, dimensions;
  Node* nodes;
  T* boxes;          // [nodes, 2, dimensions]: the exact bounds of each node's points.
  T* points;         // [size, dimensions], in the tree's order.
  int32_t* indices;  // [size]: the index in the cloud of the point at each place.

  T* low(int64_t node) const { return boxes + 2 * node * dimensions; }
  T* high(int64_t node) const { return low(node) + dimensions; }
  T* point(int64_t place) const { return points + place * dimensions; }
};

// An integer that sorts by a coordinate, and then by the index in its low 32 bits.
template <class T>
auto SortKey(T coordinate, int32_t index) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Key = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;
  constexpr int kSign = 8 * sizeof(T) - 1;
  Bits bits;
  std::memcpy(&bits, &coordinate, sizeof bits);
  bits ^= -(bits >> kSign) | Bits{1} << kSign;
  return Key{bits} << 32 | static_cast<uint32_t>(index);
}

// Moves the lowest keys before `middle`. The keys all differ. It is several times as fast as
// std::nth_element, because no branch depends on a key.
template <class Key>
void PartitionAt(Key* first, Key* middle, Key* last) {
  constexpr int kMostRounds = 48;
  for (int round = 0; first < middle && middle < last; ++round) {
    if (round == kMostRounds) return std::nth_element(first, middle, last);
    const int64_t count = last - first;
    const Key a = first[count / 4], b = first[count / 2], c = last[-1 - count / 4];
    // The pivot is never the lowest key, so neither side is empty.
    const Key pivot = count < 5 ? std::max(*first, last[-1])
                                : std::max(std::min(a, b), std::min(std::max(a, b), c));
    Key* boundary = first;
    for (Key* next = first; next < last; ++next) {
      const Key key = *next;
      *next = *boundary;
      *boundary = key;
      boundary += key < pivot;
    }
    (boundary <= middle ? first : last) = boundary;
  }
}

template <class T>
class Forest {
 public:
  // Every leaf of a cloud but its last has exactly leaf_size(cloud) points, which is at least 2.
  // A cloud that fits in one leaf keeps its order. The clouds must have passed CheckClouds.
  template <class LeafSize>
  Forest(Context& ctx, Clouds<T> clouds, LeafSize leaf_size)
      : clouds_(clouds),
        dimensions_(clouds.values().dim(1)),
        first_nodes_(CountNodes(clouds, leaf_size)),
        nodes_(ctx.Scratch<Node>(first_nodes_.back())),
        boxes_(ctx.Scratch<T>(first_nodes_.back(), 2, dimensions_)),
        points_(ctx.Scratch<T>(clouds.values().dim(0), dimensions_)),
        indices_(ctx.Scratch<int32_t>(clouds.values().dim(0))) {
    std::vector<Branch> roots;
    for (int64_t cloud = 0; cloud < clouds.rows(); ++cloud) {
      const int32_t size = clouds.length(cloud);
      if (size > 0) roots.push_back({cloud, leaf_size(cloud), 0, 0, size});
    }
    Build(ctx, std::move(roots));
  }

  Tree<T> tree(int64_t cloud) const {
    const int64_t node = first_nodes_[cloud], place = clouds_.row_splits()(cloud);
    return {clouds_.length(cloud),
            dimensions_,
            nodes_.data() + node,
            boxes_.data() + 2 * node * dimensions_,
            points_.data() + place * dimensions_,
            indices_.data() + place};
  }

 private:
  using Key = decltype(SortKey(T{}, 0));

  static constexpr int64_t kWholeBranch = 8192;  // One thread builds up to this many points.

  // A node that has yet to be built.
  struct Branch {
    int64_t cloud, leaf_size;
    int32_t node, begin, end;

    int64_t size() const { return end - begin; }
    int64_t left_leaves() const { return ((size() - 1) / leaf_size + 1) / 2; }
    int32_t middle() const { return begin + left_leaves() * leaf_size; }
    Branch left() const { return {cloud, leaf_size, node + 1, begin, middle()}; }
    Branch right() const {
      return {cloud, leaf_size, static_cast<int32_t>(node + 2 * left_leaves()), middle(), end};
    }
  };

  template <class LeafSize>
  static std::vector<int64_t> CountNodes(Clouds<T> clouds, LeafSize leaf_size) {
    std::vector<int64_t> first_nodes(clouds.rows() + 1);
    for (int64_t cloud = 0; cloud < clouds.rows(); ++cloud) {
      const int64_t size = clouds.length(cloud);
      const int64_t nodes = size == 0 ? 0 : 2 * ((size - 1) / leaf_size(cloud)) + 1;
      first_nodes[cloud + 1] = first_nodes[cloud] + nodes;
    }
    return first_nodes;
  }

  // Large nodes are split a level at a time, so that the threads can share even a single cloud.
  void Build(Context& ctx, std::vector<Branch> level) const {
    constexpr int64_t kCyclesPerPoint = 50;
    const auto is_large = [](const Branch& b) {
      return b.size() > kWholeBranch && b.size() > b.leaf_size;
    };
    const auto keys = ctx.Scratch<Key>(indices_.size());
    std::vector<Branch> large;
    while (!level.empty()) {
      int64_t points = 0;
      for (const Branch& branch : level) points += branch.size();
      const int64_t cost = kCyclesPerPoint * points / level.size();
      ctx.ShardUneven(level.size(), cost, [&](int64_t start, int64_t limit) {
        for (int64_t i = start; i < limit; ++i) {
          const Branch& branch = level[i];
          Key* cloud_keys = keys.data() + clouds_.row_splits()(branch.cloud);
          if (branch.node == 0) {
            for (int32_t index = 0; index < branch.end; ++index) cloud_keys[index] = index;
          }
          is_large(branch) ? Split(branch, cloud_keys) : BuildWhole(branch, cloud_keys);
        }
      });
      std::vector<Branch> next;
      for (const Branch& branch : level) {
        if (!is_large(branch)) continue;
        large.push_back(branch);
        next.insert(next.end(), {branch.left(), branch.right()});
      }
      level = std::move(next);
    }
    for (auto branch = large.rbegin(); branch != large.rend(); ++branch) JoinChildren(*branch);
  }

  void BuildWhole(const Branch& branch, Key* keys) const {
    if (branch.size() <= branch.leaf_size) return FillLeaf(branch, keys);
    Split(branch, keys);
    BuildWhole(branch.left(), keys);
    BuildWhole(branch.right(), keys);
    JoinChildren(branch);
  }

  void Split(const Branch& branch, Key* keys) const {
    const T* cloud = clouds_.row(branch.cloud).data();
    const int64_t dimensions = dimensions_;
    const auto widest_axis = [&](int64_t step) {
      std::pair<T, int64_t> widest = {0, 0};
      for (int64_t axis = 0; axis < dimensions; ++axis) {
        T low = std::numeric_limits<T>::max(), high = -low;
        for (int64_t place = branch.begin; place < branch.end; place += step) {
          const T value = cloud[static_cast<int32_t>(keys[place]) * dimensions + axis];
          low = std::min(low, value), high = std::max(high, value);
        }
        if (high - low > widest.first) widest = {high - low, axis};
      }
      return widest;
    };
    // A sample shows the widest axis well enough, unless it holds only duplicates.
    constexpr int64_t kSample = 16;
    auto widest = widest_axis(std::max<int64_t>(branch.size() / kSample, 1));
    if (widest.first == 0) widest = widest_axis(1);

    // A large branch's points are not in the cache yet.
    constexpr int64_t kLead = 48;
    const bool is_spread = branch.size() > kWholeBranch / 2;
    for (Key *key = keys + branch.begin, *last = keys + branch.end; key < last; ++key) {
      const int32_t index = *key;
      if (is_spread && last - key > kLead) {
        __builtin_prefetch(cloud + static_cast<int32_t>(key[kLead]) * dimensions + widest.second);
      }
      *key = SortKey(cloud[index * dimensions + widest.second], index);
    }
    PartitionAt(keys + branch.begin, keys + branch.middle(), keys + branch.end);
  }

  void FillLeaf(const Branch& branch, const Key* keys) const {
    const Tree<T> made = tree(branch.cloud);
    const T* cloud = clouds_.row(branch.cloud).data();
    int32_t lowest_index = INT32_MAX;
    for (int64_t place = branch.begin; place < branch.end; ++place) {
      made.indices[place] = static_cast<int32_t>(keys[place]);
      lowest_index = std::min(lowest_index, made.indices[place]);
    }
    made.nodes[branch.node] = {branch.begin, branch.end, 0, lowest_index};
    for (int64_t axis = 0; axis < made.dimensions; ++axis) {
      T low = std::numeric_limits<T>::max(), high = -low;
      for (int64_t place = branch.begin; place < branch.end; ++place) {
        const T value = cloud[made.indices[place] * made.dimensions + axis];
        made.point(place)[axis] = value;
        low = std::min(low, value), high = std::max(high, value);
      }
      made.low(branch.node)[axis] = low;
      made.high(branch.node)[axis] = high;
    }
  }

  void JoinChildren(const Branch& branch) const {
    const Tree<T> made = tree(branch.cloud);
    const int32_t left = branch.left().node, right = branch.right().node;
    const int32_t lowest = std::min(made.nodes[left].lowest_index, made.nodes[right].lowest_index);
    made.nodes[branch.node] = {branch.begin, branch.end, right, lowest};
    for (int64_t axis = 0; axis < made.dimensions; ++axis) {
      made.low(branch.node)[axis] = std::min(made.low(left)[axis], made.low(right)[axis]);
      made.high(branch.node)[axis] = std::max(made.high(left)[axis], made.high(right)[axis]);
    }
  }

  const Clouds<T> clouds_;
  const int64_t dimensions_;
  const std::vector<int64_t> first_nodes_;
  const Scratch<Node, 1> nodes_;
  const Scratch<T, 3> boxes_;
  const Scratch<T, 2> points_;
  const Scratch<int32_t, 1> indices_;
};

}  // namespace tfops::points
