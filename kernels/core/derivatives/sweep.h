// Passes gradients backwards through a stretch of tape.

#pragma once

#include "tapes.h"

namespace tfops::internal {
namespace {

// Gives the adjoints of the ids from `first` to `end` to their operands, and leaves them zero.
// An operand from outside goes to `sums`, if it is below `shared_end` or is_readable(operand).
//
// An entry that no output depends on is never read. So a branch that was not taken adds no NaN, and
// the losers of a search cost little.
template <class IsReadable>
class Sweep {
 public:
  Sweep(const Tape& tape, Id first, Id end, Sums& sums, Id shared_end, IsReadable is_readable)
      : entries_(tape.entries + first),
        adjoints_(tape.adjoints + first),
        first_(first),
        shared_end_(shared_end),
        left_(end - first),
        sums_(sums),
        is_readable_(is_readable) {}

  TFOPS_INLINE void Run() {
    while (left_ > 0) {
      const double gradient = adjoints_[--left_];
      const uint64_t magnitude = SameBits<uint64_t>(gradient) << 1;
      if (__builtin_expect(magnitude - 1 >= kInfinity - 1, false)) {
        magnitude ? PassOn<false>(gradient) : SkipZeros();
      } else {
        PassOn<true>(gradient);
      }
    }
  }

 private:
  static constexpr uint64_t kInfinity = uint64_t{0x7ff} << 53;  // Without its sign bit.
  static constexpr size_t kStride = 8;

  TFOPS_INLINE void SkipZeros() {
    for (; left_ >= kStride; left_ -= kStride) {
      uint64_t bits = 0;
#pragma GCC unroll 8
      for (size_t back = 1; back <= kStride; ++back) {
        bits |= SameBits<uint64_t>(adjoints_[left_ - back]);
      }
      if (bits) break;
    }
    while (left_ > 0 && SameBits<uint64_t>(adjoints_[left_ - 1]) == 0) --left_;
  }

  template <bool kIsFinite>
  TFOPS_INLINE void PassOn(double gradient) {
    const Entry& entry = entries_[left_];
    adjoints_[left_] = 0;
    if (__builtin_expect(entry.b >= kPrecise, false)) {
      double slope;
      __builtin_memcpy(&slope, &entry.slope_a, sizeof slope);
      Give<kIsFinite>(entry.a, gradient, slope);
      if (entry.b == kPreciseMore) adjoints_[left_ - 1] += gradient;
      return;
    }
    Give<kIsFinite>(entry.a, gradient, entry.slope_a);
    Give<kIsFinite>(entry.b, gradient, entry.slope_b);
    if (left_ < kLanes) return;
    const Entry& before = entries_[left_ - 1];
    if (before.a == entry.a && before.b == entry.b - 1) ScaledRow</*kRowIsA=*/false>(before.a, before.b);
    else if (before.b == entry.b && before.a == entry.a - 1) ScaledRow</*kRowIsA=*/true>(before.b, before.a);
  }

  template <bool kIsFinite>
  TFOPS_INLINE void Give(Id operand, double gradient, double slope) {
    // A slope of zero stops even an infinite gradient, as in sqrt(x * x) at 0.
    if (!kIsFinite && slope == 0) return;
    if (const size_t own = operand - first_; own < left_) {
      adjoints_[own] += gradient * slope;
    } else if (operand && (operand < shared_end_ || is_readable_(operand))) {
      *sums_.At(operand) += gradient * slope;
    }
  }

  static constexpr size_t kLanes = 4;
  using Ids = Id __attribute__((vector_size(16)));
  using Floats = float __attribute__((vector_size(16)));
  using Doubles = double __attribute__((vector_size(16)));

  // Inner loops often combine one number with each element of an input's row. Such entries do not
  // depend on one another, so they are swept four at a time. `last` is the next one's element.
  template <bool kRowIsA>
  TFOPS_INLINE void ScaledRow(Id factor, Id last) {
    if (last >= shared_end_ || last < kPageIds) return;
    const size_t own = factor - first_;
    const size_t floor = own < left_ ? own + 1 : 0;
    const size_t count = std::min<size_t>(left_ - floor, last % kPageIds + 1);
    const Entry* entry = entries_ + left_;
    double* adjoint = adjoints_ + left_;
    double* to = sums_.At(last) + 1;
    Doubles total = {};
    uint64_t expected = kRowIsA ? uint64_t{factor} << 32 | last : uint64_t{last} << 32 | factor;
    constexpr uint64_t kStep = kRowIsA ? 1 : uint64_t{1} << 32;
    size_t done = 0;
    for (; done + 2 <= count; done += 2, expected -= 2 * kStep) {
      entry -= 2, adjoint -= 2, to -= 2;
      uint64_t ids[2];
      __builtin_memcpy(&ids[0], &entry[0], 8);
      __builtin_memcpy(&ids[1], &entry[1], 8);
      if (ids[1] != expected || ids[0] != expected - kStep) break;
      Doubles g, sum;
      __builtin_memcpy(&g, adjoint, 16);
      const Doubles by_a = g * Doubles{entry[0].slope_a, entry[1].slope_a};
      const Doubles by_b = g * Doubles{entry[0].slope_b, entry[1].slope_b};
      const Doubles both = by_a + by_b;
      if (__builtin_isunordered(both[0], both[1])) break;
      total += kRowIsA ? by_b : by_a;
      __builtin_memcpy(&sum, to, 16);
      sum += kRowIsA ? by_a : by_b;
      __builtin_memcpy(to, &sum, 16);
      adjoint[0] = adjoint[1] = 0;
    }
    left_ -= done;
    if (done) Give<true>(factor, total[0] + total[1], 1);
  }

  const Entry* const entries_;
  double* const adjoints_;
  const Id first_, shared_end_;
  size_t left_;  // The entries before this one are not swept yet.
  Sums& sums_;
  const IsReadable is_readable_;
};

}  // namespace
}  // namespace tfops::internal
