// A tree of bounds, which finds the boxes near a box without looking at the rest.

#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "overlap.h"

namespace tfops::rotated {

// Each node halves its boxes: by class while they have several, and then by position. The halves
// have equal counts, so neither outliers nor clusters make the tree deep.
class BoxTree {
 public:
  struct Entry {
    Bounds bounds;
    int64_t label, index;
  };

  explicit BoxTree(std::vector<Entry> entries) : entries_(std::move(entries)) {
    size_t leaves = 1;
    while (leaves * kLeafSize < entries_.size()) leaves *= 2;
    first_leaf_ = leaves;
    nodes_.resize(2 * leaves);
    if (!entries_.empty()) Build(kRoot, 0, entries_.size());
  }

  // Writes the indices of the boxes of this class whose bounds meet `bounds`, and returns the end
  // of that list. A box for which is_settled[index] is true leaves the tree for good.
  int64_t* Find(const Bounds& bounds, int64_t label, const bool* is_settled, int64_t* found) {
    Search(kRoot, {bounds, label, is_settled}, found);
    return found;
  }

 private:
  static constexpr size_t kRoot = 1, kLeafSize = 32;

  // The children of node i are 2i and 2i + 1. A node whose boxes have all left has no entries.
  struct Node {
    Bounds bounds;
    int64_t lowest_label, highest_label;
    size_t begin, end;

    bool empty() const { return begin == end; }
  };

  struct Query {
    Bounds bounds;
    int64_t label;
    const bool* is_settled;
  };

  void Build(size_t number, size_t begin, size_t end) {
    Node node = {entries_[begin].bounds, entries_[begin].label, entries_[begin].label, begin, end};
    Bounds corners = {node.bounds.left, node.bounds.left, node.bounds.top, node.bounds.top};
    for (size_t i = begin; i < end; ++i) {
      const Entry& entry = entries_[i];
      Extend(node.bounds, entry.bounds);
      Extend(corners, {entry.bounds.left, entry.bounds.left, entry.bounds.top, entry.bounds.top});
      node.lowest_label = std::min(node.lowest_label, entry.label);
      node.highest_label = std::max(node.highest_label, entry.label);
    }
    nodes_[number] = node;
    if (number >= first_leaf_) return;

    const bool is_wide = corners.right - corners.left > corners.bottom - corners.top;
    const auto side = is_wide ? &Bounds::left : &Bounds::top;
    const size_t middle = (begin + end) / 2;
    std::nth_element(entries_.begin() + begin, entries_.begin() + middle, entries_.begin() + end,
                     [side](const Entry& a, const Entry& b) {
                       if (a.label != b.label) return a.label < b.label;
                       return a.bounds.*side < b.bounds.*side;
                     });
    Build(2 * number, begin, middle);
    Build(2 * number + 1, middle, end);
  }

  static void Extend(Bounds& bounds, const Bounds& other) {
    bounds = {std::min(bounds.left, other.left), std::max(bounds.right, other.right),
              std::min(bounds.top, other.top), std::max(bounds.bottom, other.bottom)};
  }

  void Search(size_t number, const Query& query, int64_t*& found) {
    Node& node = nodes_[number];
    if (node.empty() || !node.bounds.Meets(query.bounds)) return;
    if (query.label < node.lowest_label || query.label > node.highest_label) return;
    if (number < first_leaf_) {
      Search(2 * number, query, found);
      Search(2 * number + 1, query, found);
      if (nodes_[2 * number].empty() && nodes_[2 * number + 1].empty()) node.end = node.begin;
      return;
    }
    // Neither test is predictable, so each entry is written, and only the counts depend on them.
    size_t end = node.begin;
    for (size_t i = node.begin; i < node.end; ++i) {
      const Entry entry = entries_[i];
      const bool stays = !query.is_settled[entry.index];
      entries_[end] = entry;
      end += stays;
      *found = entry.index;
      found += stays & (entry.label == query.label) & entry.bounds.Meets(query.bounds);
    }
    node.end = end;
  }

  std::vector<Entry> entries_;
  std::vector<Node> nodes_;
  size_t first_leaf_;
};

}  // namespace tfops::rotated
