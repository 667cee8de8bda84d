// Cutting indices into ranges, and sorting them.

#pragma once

#include <tfops/internal/attributes.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace tfops {

// The indices from `begin` up to, but not including, `end`.
struct Span {
  int64_t begin, end;

  TFOPS_HOST_DEVICE int64_t size() const { return end - begin; }
  TFOPS_HOST_DEVICE bool Contains(int64_t index) const { return begin <= index && index < end; }
  TFOPS_HOST_DEVICE Span Within(Span other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool Meets(Span other) const { return (begin < other.end) & (other.begin < end); }
};

TFOPS_HOST_DEVICE inline int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Cuts `whole` into parts of `length`, and returns part number `index`. The last may be shorter.
inline Span PartOf(Span whole, int64_t length, int64_t index) {
  return Span{whole.begin + index * length, whole.begin + (index + 1) * length}.Within(whole);
}

// A stable counting sort. It fills `order` with the numbers 0 to count - 1, sorted by key(i), which
// must be below `keys`. It returns where each key's run starts in `order`, followed by `count`.
template <class Key>
std::vector<int64_t> SortByKey(int64_t count, int64_t keys, Key key, int64_t* order) {
  std::vector<int64_t> starts(keys + 1);
  for (int64_t i = 0; i < count; ++i) ++starts[key(i)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int64_t i = count - 1; i >= 0; --i) order[--starts[key(i)]] = i;
  return starts;
}

}  // namespace tfops
