#ifndef TFOPS_COMMON_SPAN_H_
#define TFOPS_COMMON_SPAN_H_

#include <tfops/internal/attributes.h>

#include <algorithm>
#include <cstdint>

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

}  // namespace tfops

#endif  // TFOPS_COMMON_SPAN_H_
