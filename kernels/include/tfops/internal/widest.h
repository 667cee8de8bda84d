// Runs an author's plain loops with the widest vectors that the processor has.
//
// The function is inlined into one caller for each instruction set, and is vectorised there. What
// the compiler does not inline stays a single copy for the baseline, so any processor can run it.

#ifndef TFOPS_INTERNAL_WIDEST_H_
#define TFOPS_INTERNAL_WIDEST_H_

#include <cstdint>

#include "instruction_sets.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// The builder defines TFOPS_WIDEST together with -ffp-contract=off. Without that flag, AVX-512
// would round differently. Flags that choose AVX2 or more have made the choice already.
#if defined(TFOPS_WIDEST) && defined(__x86_64__) && defined(__OPTIMIZE__) && !defined(__AVX2__) && \
    !defined(__CUDACC__)
constexpr bool kHasCopies = true;
#ifdef __clang__
#define TFOPS_INTERNAL_COPY(features) __attribute__((target(features), flatten))
#else
// g++'s flatten knows no bound, and can take minutes. The builder raises its inlining limit.
#define TFOPS_INTERNAL_COPY(features) __attribute__((target(features)))
#endif
#else
constexpr bool kHasCopies = false;
#define TFOPS_INTERNAL_COPY(features)
#endif

template <class Function>
TFOPS_INTERNAL_COPY(TFOPS_AVX2_FEATURES)
void CallWithAvx2(const Function& function, int64_t start, int64_t limit) {
  function(start, limit);
}

template <class Function>
TFOPS_INTERNAL_COPY(TFOPS_AVX512_FEATURES)
void CallWithAvx512(const Function& function, int64_t start, int64_t limit) {
  function(start, limit);
}

#undef TFOPS_INTERNAL_COPY

// Code that records derivatives has no use for vectors, and is slow to compile. Only g++ shows in a
// lambda's name which types it was made for.
template <class Function>
constexpr bool IsRecording() {
#if defined(__clang__) || defined(__CUDACC__)
  return false;
#else
  return __builtin_strstr(__PRETTY_FUNCTION__, "recording::Recorded") != nullptr;
#endif
}

template <class Function>
TFOPS_INLINE void CallFor([[maybe_unused]] Isa isa, const Function& function, int64_t start,
                          int64_t limit) {
  if constexpr (kHasCopies && !IsRecording<Function>()) {
#ifndef TFOPS_WITHOUT_AVX512  // The builder defines this where g++ would round differently.
    if (isa == Isa::kAvx512) return CallWithAvx512(function, start, limit);
#endif
    if (isa >= Isa::kAvx2) return CallWithAvx2(function, start, limit);
  }
  function(start, limit);
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_WIDEST_H_
