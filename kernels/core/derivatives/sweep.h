// Passes gradients backwards through a stretch of tape.

#pragma once

#include "tapes.h"

namespace tfops::internal {
namespace {

// Gives the adjoints of the ids from `first` to `end` to their operands, and leaves them zero.
// Any operand from outside goes to share(id, amount).
//
// An entry that no output depends on is never read. So a branch that was not taken adds no NaN, and
// the losers of a search cost little.
template <class Share>
TFOPS_INLINE void Sweep(const Entry* entries, double* adjoints, Id first, Id end, Share share) {
  constexpr Id kStride = 8;
  for (size_t id = end; id-- > first;) {
    const double gradient = adjoints[id];
    if (gradient == 0) {
      for (; id - first >= kStride; id -= kStride) {
        uint64_t bits = 0;
#pragma GCC unroll 8
        for (Id back = 1; back <= kStride; ++back) bits |= SameBits<uint64_t>(adjoints[id - back]);
        if (bits) break;
      }
      continue;
    }
    adjoints[id] = 0;
    const auto give = [&](Id operand, double slope) __attribute__((always_inline)) {
      // A slope of zero stops even an infinite gradient, as in sqrt(x * x) at 0.
      if (!operand || slope == 0) return;
      if (operand - first < static_cast<Id>(id) - first) {
        adjoints[operand] += gradient * slope;
      } else {
        share(operand, gradient * slope);
      }
    };
    const Entry entry = entries[id];
    if (entry.b < kPrecise) {
      give(entry.a, entry.slope_a);
      give(entry.b, entry.slope_b);
    } else {
      const float halves[] = {entry.slope_a, entry.slope_b};
      double slope;
      __builtin_memcpy(&slope, halves, sizeof slope);
      give(entry.a, slope);
      if (entry.b == kPreciseMore) adjoints[id - 1] += gradient;
    }
  }
}

}  // namespace
}  // namespace tfops::internal
