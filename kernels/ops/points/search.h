// A search for the neighbours of one cloud's queries, and the plain code that defines its result.

#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "distance.h"
#include "tree.h"

namespace tfops::points {

// Without a radius, a search finds the k nearest points. With one, it finds the k lowest indices
// inside the ball, which is the same as if all those points were equally near.
template <class T>
struct Search {
  Tree<T> points, queries;
  const T* cloud;  // The points in their original order.
  std::optional<Distance<T>> radius;
  int64_t k;
  int32_t* indices;  // [queries, k]
  int32_t* counts;   // [queries], or null.
  T* distances;      // [queries, k], or null.

  int64_t most_found() const { return std::min(k, points.size); }

  // The result of the query at a place in its tree's order.
  int32_t* row(int64_t place) const { return indices + queries.indices[place] * k; }
  T* distances_of(int64_t place) const {
    return distances ? distances + queries.indices[place] * k : nullptr;
  }

  // Neighbouring places have their results all over the outputs.
  void PrefetchResults(int64_t place) const {
    for (int64_t rank = 0; rank < most_found(); rank += 16) {
      __builtin_prefetch(row(place) + rank, 1);
      if (distances) __builtin_prefetch(distances_of(place) + rank, 1);
    }
  }

  // Completes a row that starts with `count` indices.
  void Finish(int64_t place, int64_t count) const {
    std::fill(row(place) + count, row(place) + k, count > 0 ? *row(place) : 0);
    if (counts) counts[queries.indices[place]] = count;
    if (T* row = distances_of(place))
      std::fill(row + count, row + k, std::numeric_limits<T>::infinity());
  }
};

// Searches for one query at a time. It suits any k, and distances of any magnitude.
template <class T>
class SingleSearch {
 public:
  SingleSearch(const Search<T>& search, int64_t place)
      : search_(search), tree_(search.points), query_(search.queries.point(place)) {
    found_.reserve(search.most_found());
    if (const auto root = Bound(0)) Visit(0, *root);
    std::sort_heap(found_.begin(), found_.end());
    int32_t* row = search.row(place);
    T* distances = search.distances_of(place);
    for (const auto& [distance, index] : found_) {
      *row++ = index;
      const T* point = search.cloud + index * tree_.dimensions;
      if (distances) *distances++ = SquaredDistance(query_, point, tree_.dimensions);
    }
    search.Finish(place, found_.size());
  }

 private:
  using Candidate = std::pair<Distance<T>, int32_t>;

  std::optional<Candidate> Admit(Distance<T> distance, int32_t index) const {
    if (!search_.radius) return Candidate{distance, index};
    return distance < *search_.radius ? std::optional(Candidate{{}, index}) : std::nullopt;
  }

  // No point of the node comes before its bound.
  std::optional<Candidate> Bound(int32_t node) const {
    const auto nearest = [&](int64_t axis) {
      return std::clamp(query_[axis], tree_.low(node)[axis], tree_.high(node)[axis]);
    };
    return Admit(Measure(query_, tree_.dimensions, nearest), tree_.nodes[node].lowest_index);
  }

  bool IsFull() const { return static_cast<int64_t>(found_.size()) == search_.most_found(); }
  bool Improves(const Candidate& candidate) const { return !IsFull() || candidate < found_[0]; }

  void Visit(int32_t number, const Candidate& bound) {
    if (!Improves(bound)) return;
    const Node& node = tree_.nodes[number];
    if (!node.right) return Scan(node);
    std::pair first = {Bound(number + 1), number + 1}, second = {Bound(node.right), node.right};
    if (second < first) std::swap(first, second);
    if (first.first) Visit(first.second, *first.first);
    if (second.first) Visit(second.second, *second.first);
  }

  void Scan(const Node& leaf) {
    for (int64_t place = leaf.begin; place < leaf.end; ++place) {
      const auto candidate =
          Admit(Between(query_, tree_.point(place), tree_.dimensions), tree_.indices[place]);
      if (!candidate || !Improves(*candidate)) continue;
      if (IsFull()) {
        std::pop_heap(found_.begin(), found_.end());
        found_.pop_back();
      }
      found_.push_back(*candidate);
      std::push_heap(found_.begin(), found_.end());
    }
  }

  const Search<T>& search_;
  const Tree<T>& tree_;
  const T* query_;
  std::vector<Candidate> found_;  // A heap, with the worst first.
};

template <class T>
__attribute__((noinline)) void SearchSingly(const Search<T>& search, int64_t place) {
  SingleSearch<T>(search, place);
}

// The nodes that a search has yet to visit. The one with the lowest SortKey comes first.
template <class T>
class Frontier {
 public:
  using Key = decltype(SortKey(T{}, 0));
  struct Entry {
    Key key;
    int32_t node;
    bool operator<(const Entry& other) const { return key > other.key; }
  };

  bool empty() const { return heap_.empty(); }
  Key lowest() const { return heap_[0].key; }
  void clear() { heap_.clear(); }

  void Push(Entry entry) {
    heap_.push_back(entry);
    std::push_heap(heap_.begin(), heap_.end());
  }

  int32_t Pop() {
    std::pop_heap(heap_.begin(), heap_.end());
    const int32_t node = heap_.back().node;
    heap_.pop_back();
    return node;
  }

 private:
  std::vector<Entry> heap_;
};

}  // namespace tfops::points
