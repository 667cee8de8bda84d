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
    for (SweepOwn(); left_ > 0; SweepOwn()) {
      const double gradient = adjoints_[--left_];
      if (__builtin_expect(IsOrdinary(gradient), true)) {
        PassOn</*kIsFinite=*/true>(gradient);
      } else if (gradient != 0) {
        PassOn</*kIsFinite=*/false>(gradient);
      } else {
        SkipZeros();
      }
    }
  }

 private:
  // Most entries have a finite gradient and operands on this tape. This loop takes only those, and
  // has so few variables that all of them stay in registers.
  TFOPS_INLINE void SweepOwn() {
    for (; left_ > 0; --left_) {
      const size_t last = left_ - 1;
      const double gradient = adjoints_[last];
      const Entry& entry = entries_[last];
      const size_t a = entry.a - first_, b = entry.b - first_;
      if (!IsOrdinary(gradient)) return;
      if (__builtin_expect(a < last, true)) {
        if (b < last) {
          adjoints_[b] += gradient * entry.slope_b;
        } else if (entry.b) {
          return;
        }
        adjoints_[a] += gradient * entry.slope_a;
      } else if (!entry.a && b < last) {
        adjoints_[b] += gradient * entry.slope_b;
      } else {
        return;
      }
      adjoints_[last] = 0;
    }
  }

  // Whether the gradient is finite and not zero, in one comparison.
  static TFOPS_INLINE bool IsOrdinary(double gradient) {
    constexpr uint64_t kInfinity = uint64_t{0x7ff} << 53;  // Without its sign bit.
    return (SameBits<uint64_t>(gradient) << 1) - 1 < kInfinity - 1;
  }

  TFOPS_INLINE void SkipZeros() {
    constexpr size_t kStride = 8;
    const auto bits_at = [this](size_t back) {
      return SameBits<uint64_t>(adjoints_[left_ - back]);
    };
    for (; left_ >= kStride && !bits_at(1); left_ -= kStride) {
      uint64_t bits = 0;
#pragma GCC unroll 8
      for (size_t back = 2; back <= kStride; ++back) bits |= bits_at(back);
      if (bits) break;
    }
    while (left_ > 0 && !bits_at(1)) --left_;
  }

  template <bool kIsFinite>
  TFOPS_INLINE void PassOn(double gradient) {
    const Entry entry = entries_[left_];
    adjoints_[left_] = 0;
    if (entry.b >= kPrecise) {
      double slope;
      __builtin_memcpy(&slope, &entries_[left_].slope_a, sizeof slope);
      Give<kIsFinite>(entry.a, gradient, slope);
      if (entry.b == kPreciseMore) adjoints_[left_ - 1] += gradient;
      return;
    }
    const bool is_a_shared = Give<kIsFinite>(entry.a, gradient, entry.slope_a);
    const bool is_b_shared = Give<kIsFinite>(entry.b, gradient, entry.slope_b);
    if (!(is_a_shared || is_b_shared) || left_ == 0) return;
    const Entry& next = entries_[left_ - 1];
    if (is_b_shared && next.a == entry.a && next.b == entry.b - 1) {
      SweepRow<&Entry::b, &Entry::slope_b, &Entry::a, &Entry::slope_a>(next.b, next.a);
    } else if (is_a_shared && next.b == entry.b && next.a == entry.a - 1) {
      SweepRow<&Entry::a, &Entry::slope_a, &Entry::b, &Entry::slope_b>(next.a, next.b);
    }
  }

  // Returns whether the operand went to the sums.
  template <bool kIsFinite>
  TFOPS_INLINE bool Give(Id operand, double gradient, double slope) {
    // A slope of zero stops even an infinite gradient, as in sqrt(x * x) at 0.
    if (!kIsFinite && slope == 0) return false;
    if (const size_t own = operand - first_; own < left_) {
      adjoints_[own] += gradient * slope;
      return false;
    }
    if (!operand || !(operand < shared_end_ || is_readable_(operand))) return false;
    *sums_.At(operand) += gradient * slope;
    return true;
  }

  // Inner loops often combine one number, the `factor`, with each element of a row. This sweeps
  // such entries two at a time, back from the element `last` as far as its page goes. The factor's
  // gradient stays in a register, so that no entry waits for the one before.
  template <auto kElement, auto kElementSlope, auto kFactor, auto kFactorSlope>
  TFOPS_INLINE void SweepRow(Id last, Id factor) {
    // clang ignores the alignment if this is written with `using`.
    typedef double Pair __attribute__((vector_size(16), aligned(8)));
    if (last >= shared_end_) return;
    const size_t own = factor - first_, after_factor = own < left_ ? own + 1 : 0;
    size_t count = std::min<size_t>(left_ - after_factor, last % kPageIds + 1);
    double* sum = sums_.At(last) - 1;
    Pair total = {};
    for (; count >= 2; count -= 2, left_ -= 2, last -= 2, sum -= 2) {
      const Entry &low = entries_[left_ - 2], &high = entries_[left_ - 1];
      if ((low.*kElement ^ (last - 1)) | (high.*kElement ^ last) | (low.*kFactor ^ factor) |
          (high.*kFactor ^ factor)) {
        break;
      }
      Pair& gradients = *reinterpret_cast<Pair*>(adjoints_ + left_ - 2);
      const Pair to_row = gradients * Pair{low.*kElementSlope, high.*kElementSlope};
      const Pair to_factor = gradients * Pair{low.*kFactorSlope, high.*kFactorSlope};
      const Pair both = to_row + to_factor;
      if (__builtin_isunordered(both[0], both[1])) break;  // Zero times infinity needs PassOn.
      *reinterpret_cast<Pair*>(sum) += to_row;
      total += to_factor;
      gradients = Pair{};
    }
    if (total[0] + total[1] != 0) Give<true>(factor, total[0] + total[1], 1);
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
