// tfops::exp(x) and the rest of <cmath>, for plain numbers. These use the compiler's built-in
// functions, since <cmath> is slow to parse.
//
// Each takes a pack, which makes any other function of that name the better choice. So a program
// may use the namespaces std and tfops together, or define such a function itself.

#ifndef TFOPS_INTERNAL_PLAIN_FUNCTIONS_H_
#define TFOPS_INTERNAL_PLAIN_FUNCTIONS_H_

#include "recorded.h"

namespace tfops {
namespace internal {

// The type in which <cmath> computes with plain numbers of these types.
template <class... T>
using Floating =
    decltype((std::enable_if_t<kIsNumber<T> && !kIsRecorded<T>,
                               std::conditional_t<std::is_integral_v<T>, double, T>>() *
              ... * 1.f));

}  // namespace internal

#ifdef __CUDACC__
#define TFOPS_INTERNAL_CALL(name, ...) return ::name(__VA_ARGS__)
#else
#define TFOPS_INTERNAL_CALL(name, ...)                \
  if constexpr (sizeof(V) == sizeof(float)) {         \
    return __builtin_##name##f(__VA_ARGS__);          \
  } else if constexpr (sizeof(V) == sizeof(double)) { \
    return __builtin_##name(__VA_ARGS__);             \
  } else {                                            \
    return __builtin_##name##l(__VA_ARGS__);          \
  }
#endif

#define TFOPS_MATH(name)                                    \
  template <class... T, class V = internal::Floating<T...>> \
  TFOPS_ANYWHERE auto name(T... x) {                        \
    TFOPS_INTERNAL_CALL(name, V(x)...);                     \
  }

// These are constant between their jumps, so they also take a recording number.
#define TFOPS_STEP(name)                                           \
  template <class... T, class V = internal::Floating<Plain<T>...>> \
  TFOPS_ANYWHERE auto name(T... x) {                               \
    TFOPS_INTERNAL_CALL(name, V(Value(x))...);                     \
  }

#define TFOPS_CLASSIFY(name)                                \
  template <class... T, class V = internal::Floating<T...>> \
  TFOPS_ANYWHERE bool name(T... x) {                        \
    return (__builtin_##name(V(x)), ...);                   \
  }

// clang-format off
TFOPS_MATH(fabs) TFOPS_MATH(sqrt) TFOPS_MATH(cbrt) TFOPS_MATH(pow) TFOPS_MATH(fma)
TFOPS_MATH(exp) TFOPS_MATH(exp2) TFOPS_MATH(expm1)
TFOPS_MATH(log) TFOPS_MATH(log2) TFOPS_MATH(log10) TFOPS_MATH(log1p)
TFOPS_MATH(sin) TFOPS_MATH(cos) TFOPS_MATH(tan)
TFOPS_MATH(asin) TFOPS_MATH(acos) TFOPS_MATH(atan) TFOPS_MATH(atan2)
TFOPS_MATH(sinh) TFOPS_MATH(cosh) TFOPS_MATH(tanh)
TFOPS_MATH(asinh) TFOPS_MATH(acosh) TFOPS_MATH(atanh)
TFOPS_MATH(erf) TFOPS_MATH(erfc) TFOPS_MATH(lgamma) TFOPS_MATH(tgamma)
TFOPS_MATH(fmin) TFOPS_MATH(fmax) TFOPS_MATH(fdim) TFOPS_MATH(fmod) TFOPS_MATH(remainder)
TFOPS_MATH(copysign) TFOPS_MATH(nextafter)

TFOPS_STEP(floor) TFOPS_STEP(ceil) TFOPS_STEP(trunc) TFOPS_STEP(nearbyint)
TFOPS_STEP(round) TFOPS_STEP(lround) TFOPS_STEP(llround)
TFOPS_STEP(rint) TFOPS_STEP(lrint) TFOPS_STEP(llrint)

TFOPS_CLASSIFY(isnan) TFOPS_CLASSIFY(isinf) TFOPS_CLASSIFY(isfinite) TFOPS_CLASSIFY(isnormal) TFOPS_CLASSIFY(signbit)
    // clang-format on

    namespace internal {
  template <class V>
  TFOPS_ANYWHERE V Hypot(V a, V b) {
    TFOPS_INTERNAL_CALL(hypot, a, b);
  }
  template <class V>
  TFOPS_ANYWHERE V Hypot(V a, V b, V c) {
    return Hypot(Hypot(a, b), c);
  }

  template <class T, class V = Floating<T>>
  TFOPS_ANYWHERE V Scale(T x, int exponent) {
    TFOPS_INTERNAL_CALL(ldexp, V(x), exponent);
  }

  // This has its own namespace so that the global one can import it alone.
  namespace magnitude {
  template <class... T, class = Floating<T...>, class = std::enable_if_t<sizeof...(T) == 1>>
  TFOPS_ANYWHERE auto abs(T... x) {
    if constexpr ((std::is_integral_v<T> && ...)) {
      return ((x < 0 ? -x : x), ...);
    } else {
      return tfops::fabs(x...);
    }
  }
  }  // namespace magnitude
}  // namespace internal

using internal::magnitude::abs;

template <class... T, class V = internal::Floating<T...>>
TFOPS_ANYWHERE V hypot(T... x) {
  return internal::Hypot(V(x)...);
}

template <class... T, class = internal::Floating<T...>>
TFOPS_ANYWHERE auto ldexp(T... x) {
  return internal::Scale(x...);
}

template <class... T, class = internal::Floating<T...>>
TFOPS_ANYWHERE auto scalbn(T... x) {
  return internal::Scale(x...);
}

#undef TFOPS_INTERNAL_CALL
#undef TFOPS_MATH
#undef TFOPS_STEP
#undef TFOPS_CLASSIFY

}  // namespace tfops

// Without this, an unqualified abs(x) could be C's, which truncates x to an int in the forward pass
// alone.
using tfops::internal::magnitude::abs;

#endif  // TFOPS_INTERNAL_PLAIN_FUNCTIONS_H_
