#ifndef TFOPS_COMMON_SORT_BY_KEY_H_
#define TFOPS_COMMON_SORT_BY_KEY_H_

#include <cstdint>
#include <numeric>
#include <vector>

namespace tfops {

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

#endif  // TFOPS_COMMON_SORT_BY_KEY_H_
