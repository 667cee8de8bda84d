// What the standard library has to know about recording numbers, apart from <cmath>.

#ifndef TFOPS_INTERNAL_STANDARD_LIBRARY_H_
#define TFOPS_INTERNAL_STANDARD_LIBRARY_H_

#include "recorded.h"

namespace tfops::internal {

template <class V>
constexpr bool RefuseComparison() {
  static_assert(sizeof(V) == 0,
                "this test would differ between the forward pass and the gradient. Test "
                "tfops::Plain<T> in place of T, or tfops::kRecords<T> to tell the passes apart");
  return false;
}

}  // namespace tfops::internal

// A function that asks about T must get the same answers as it does in the forward pass.
template <class V, class Link>
struct std::is_floating_point<tfops::internal::recording::Recorded<V, Link>>
    : std::is_floating_point<V> {};

namespace std {
template <class V, class Link>
inline constexpr bool is_same_v<tfops::internal::recording::Recorded<V, Link>, V> =
    tfops::internal::RefuseComparison<V>();
template <class V, class Link>
inline constexpr bool is_same_v<V, tfops::internal::recording::Recorded<V, Link>> =
    tfops::internal::RefuseComparison<V>();
}  // namespace std

template <class V, class Link>
struct std::numeric_limits<tfops::internal::recording::Recorded<V, Link>> : std::numeric_limits<V> {
#define TFOPS_INTERNAL_LIMIT(name)                                                     \
  static TFOPS_INLINE constexpr tfops::internal::recording::Recorded<V, Link> name() { \
    return std::numeric_limits<V>::name();                                             \
  }
  TFOPS_INTERNAL_LIMIT(denorm_min)
  TFOPS_INTERNAL_LIMIT(min)
  TFOPS_INTERNAL_LIMIT(max)
  TFOPS_INTERNAL_LIMIT(lowest)
  TFOPS_INTERNAL_LIMIT(epsilon)
  TFOPS_INTERNAL_LIMIT(round_error)
  TFOPS_INTERNAL_LIMIT(infinity)
  TFOPS_INTERNAL_LIMIT(quiet_NaN)
  TFOPS_INTERNAL_LIMIT(signaling_NaN)
#undef TFOPS_INTERNAL_LIMIT
};

// In the forward pass, std::max(x, 0.f) has two arguments of one type. Here one of them records.
// The first template parameter keeps std::max<T>(x, 0) away from these.
namespace std {

template <int = 0, class A, class B, class T = tfops::internal::Either<A, B>,
          class = enable_if_t<!is_same<A, B>::value>>
TFOPS_INLINE constexpr tfops::internal::Promoted<A, B> min(const A& a, const B& b) {
  return b < a ? tfops::internal::Promoted<A, B>(b) : tfops::internal::Promoted<A, B>(a);
}

template <int = 0, class A, class B, class T = tfops::internal::Either<A, B>,
          class = enable_if_t<!is_same<A, B>::value>>
TFOPS_INLINE constexpr tfops::internal::Promoted<A, B> max(const A& a, const B& b) {
  return a < b ? tfops::internal::Promoted<A, B>(b) : tfops::internal::Promoted<A, B>(a);
}

template <int = 0, class A, class B, class C, class T = tfops::internal::AnyOf<A, B, C>,
          class = enable_if_t<!is_same<A, B>::value || !is_same<B, C>::value>>
TFOPS_INLINE constexpr auto clamp(const A& x, const B& low, const C& high) {
  using Result = tfops::Like<T, decltype(tfops::Value(x) * tfops::Value(low) * tfops::Value(high))>;
  return x < low ? Result(low) : high < x ? Result(high) : Result(x);
}

}  // namespace std

#endif  // TFOPS_INTERNAL_STANDARD_LIBRARY_H_
