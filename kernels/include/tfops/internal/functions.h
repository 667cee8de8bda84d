// <cmath> for recording numbers, as exp(x), std::exp(x) and tfops::exp(x). Each spelling computes
// in the precision that it has for a plain number, so that both passes take the same branches.

#ifndef TFOPS_INTERNAL_FUNCTIONS_H_
#define TFOPS_INTERNAL_FUNCTIONS_H_

#include "plain_functions.h"

namespace tfops::internal {

constexpr double kLn2 = 0.693147180559945309, kLn10 = 2.302585092994045684;
constexpr double kTwoOverRootPi = 1.128379167095512574;

// The first and the second derivative of lgamma.
extern "C" TFOPS_HIDDEN __attribute__((const)) double tfops_digamma(double x) noexcept;
extern "C" TFOPS_HIDDEN __attribute__((const)) double tfops_trigamma(double x) noexcept;

// At a zero factor the other one does not count, even if it is infinite.
template <class V>
TFOPS_INLINE V Times(V a, V b) {
  return a == 0 || b == 0 ? 0 : a * b;
}

// An argument as a function of C's receives it.
template <class T>
TFOPS_INLINE auto AsDouble(const T& x) {
  if constexpr (kIsRecorded<T>) {
    return Like<T, double>(x);
  } else {
    return x;
  }
}

}  // namespace tfops::internal

// A qualified call in a template sees only what was declared before it, so std needs these too.
// <math.h> gives the global namespace what std has at that point.
#ifdef _GLIBCXX_MATH_H
#define TFOPS_INTERNAL_GLOBAL(name) using tfops::internal::math::name;
#else
#define TFOPS_INTERNAL_GLOBAL(name)
#endif
#define TFOPS_INTERNAL_PUBLISH(name) \
  namespace tfops {                  \
  using internal::math::name;        \
  }                                  \
  namespace std {                    \
  using tfops::internal::math::name; \
  }                                  \
  TFOPS_INTERNAL_GLOBAL(name)

// With <cmath> alone, an unqualified call is C's, which computes in double. Argument-dependent
// lookup finds this form, and its pack lets any form that `using` brings in win.
#define TFOPS_INTERNAL_PUBLISH_WITH_C(name)                                       \
  TFOPS_INTERNAL_PUBLISH(name)                                                    \
  namespace tfops::internal::recording {                                          \
  template <class... T>                                                           \
  TFOPS_INLINE auto name(const T&... x) -> decltype(math::name(AsDouble(x)...)) { \
    return math::name(AsDouble(x)...);                                            \
  }                                                                               \
  }

// y = name(x). Its first derivative is d, and its second is `second`.
#define TFOPS_INTERNAL_UNARY(name, first, second)                              \
  namespace tfops::internal::math {                                            \
  template <class V, class Link>                                               \
  TFOPS_INLINE Recorded<Wide<V>, Link> name(const Recorded<V, Link>& a) {      \
    const Wide<V> x = Value(a), y = tfops::name(x), d = first;                 \
    return Chained<Recorded<Wide<V>, Link>, Wide<V>>(                          \
        y, a, d, 0, 0, {Link::kNeedsCurvature ? double(second) : 0, 0, 0, 0}); \
  }                                                                            \
  }                                                                            \
  TFOPS_INTERNAL_PUBLISH_WITH_C(name)

// z = name(x, y). Its derivatives are dx and dy, and then xx, xy and yy.
#define TFOPS_INTERNAL_BINARY(name, first_x, first_y, xx, xy, yy) \
  namespace tfops::internal::math {                               \
  template <class A, class B, class Recording = Either<A, B>>     \
  TFOPS_INLINE auto name(const A& a, const B& b) {                \
    using V = Floating<Plain<A>, Plain<B>>;                       \
    const V x = Value(a), y = Value(b), z = tfops::name(x, y);    \
    constexpr bool kAll = Recording::Link::kNeedsCurvature;       \
    const V dx = kAll || kIsRecorded<A> ? first_x : 0;            \
    const V dy = kAll || kIsRecorded<B> ? first_y : 0;            \
    Curvature by = {};                                            \
    if (kAll) by.aa = xx, by.ab = by.ba = xy, by.bb = yy;         \
    return Chained<Like<Recording, V>>(z, a, dx, b, dy, by);      \
  }                                                               \
  }                                                               \
  TFOPS_INTERNAL_PUBLISH_WITH_C(name)

// Only the form in tfops takes a recording number.
#define TFOPS_INTERNAL_STEPPED(name)                                  \
  namespace tfops::internal::recording {                              \
  template <class V, class Link>                                      \
  auto name(const Recorded<V, Link>&) {                               \
    static_assert(sizeof(V) == 0, #name                               \
                  " has no derivative to pass on. If that is what "   \
                  "you mean, write std::" #name "(tfops::Value(x))"); \
    return Wide<V>();                                                 \
  }                                                                   \
  }                                                                   \
  namespace std {                                                     \
  using tfops::internal::recording::name;                             \
  }

#define TFOPS_INTERNAL_TEST(name)                      \
  namespace tfops::internal::math {                    \
  template <class V, class Link>                       \
  TFOPS_INLINE bool name(const Recorded<V, Link>& x) { \
    return tfops::name(Value(x));                      \
  }                                                    \
  }                                                    \
  TFOPS_INTERNAL_PUBLISH_AS_IS(name)

#define TFOPS_INTERNAL_PUBLISH_AS_IS(name) \
  TFOPS_INTERNAL_PUBLISH(name)             \
  namespace tfops::internal::recording {   \
  using math::name;                        \
  }

namespace tfops::internal::math {
using recording::Recorded;
}  // namespace tfops::internal::math

// clang-format off
TFOPS_INTERNAL_UNARY(fabs, x < 0 ? -1 : 1, 0)
TFOPS_INTERNAL_UNARY(sqrt, 1 / (2 * tfops::fabs(y)), -2.0 * d * d * d)
TFOPS_INTERNAL_UNARY(cbrt, 1 / (3 * y * y), -2.0 * d / (3 * x))
TFOPS_INTERNAL_UNARY(exp, y, y)
TFOPS_INTERNAL_UNARY(exp2, y * kLn2, d * kLn2)
TFOPS_INTERNAL_UNARY(expm1, tfops::exp(x), d)
TFOPS_INTERNAL_UNARY(log, 1 / x, -1.0 * d * d)
TFOPS_INTERNAL_UNARY(log2, 1 / (x * kLn2), -1.0 * d / x)
TFOPS_INTERNAL_UNARY(log10, 1 / (x * kLn10), -1.0 * d / x)
TFOPS_INTERNAL_UNARY(log1p, 1 / (1 + x), -1.0 * d * d)
TFOPS_INTERNAL_UNARY(sin, tfops::cos(x), -y)
TFOPS_INTERNAL_UNARY(cos, -tfops::sin(x), -y)
TFOPS_INTERNAL_UNARY(tan, 1 + y * y, 2.0 * y * d)
TFOPS_INTERNAL_UNARY(asin, 1 / tfops::sqrt((1 - x) * (1 + x)), 1.0 * x * d * d * d)
TFOPS_INTERNAL_UNARY(acos, -1 / tfops::sqrt((1 - x) * (1 + x)), 1.0 * x * d * d * d)
TFOPS_INTERNAL_UNARY(atan, 1 / (1 + x * x), -2.0 * x * d * d)
TFOPS_INTERNAL_UNARY(sinh, tfops::cosh(x), y)
TFOPS_INTERNAL_UNARY(cosh, tfops::sinh(x), y)
TFOPS_INTERNAL_UNARY(tanh, (1 - y) * (1 + y), -2.0 * y * d)
TFOPS_INTERNAL_UNARY(asinh, 1 / tfops::cosh(y), -1.0 * x * d * d * d)
TFOPS_INTERNAL_UNARY(acosh, 1 / tfops::sinh(y), -1.0 * x * d * d * d)
TFOPS_INTERNAL_UNARY(atanh, 1 / ((1 - x) * (1 + x)), 2.0 * x * d * d)
TFOPS_INTERNAL_UNARY(erf, kTwoOverRootPi * tfops::exp(-x * x), -2.0 * x * d)
TFOPS_INTERNAL_UNARY(erfc, -kTwoOverRootPi * tfops::exp(-x * x), -2.0 * x * d)
TFOPS_INTERNAL_UNARY(lgamma, tfops_digamma(x), tfops_trigamma(x))
TFOPS_INTERNAL_UNARY(tgamma, y * tfops_digamma(x),
                     d * tfops_digamma(x) + y * tfops_trigamma(x))

TFOPS_INTERNAL_STEPPED(floor)
TFOPS_INTERNAL_STEPPED(ceil)
TFOPS_INTERNAL_STEPPED(trunc)
TFOPS_INTERNAL_STEPPED(round)
TFOPS_INTERNAL_STEPPED(rint)
TFOPS_INTERNAL_STEPPED(nearbyint)
TFOPS_INTERNAL_STEPPED(lround)
TFOPS_INTERNAL_STEPPED(llround)
TFOPS_INTERNAL_STEPPED(lrint)
TFOPS_INTERNAL_STEPPED(llrint)

TFOPS_INTERNAL_TEST(isnan)
TFOPS_INTERNAL_TEST(isinf)
TFOPS_INTERNAL_TEST(isfinite)
TFOPS_INTERNAL_TEST(isnormal)
TFOPS_INTERNAL_TEST(signbit)

TFOPS_INTERNAL_BINARY(pow, Times(y, tfops::pow(x, y - 1)),
                      (x > 0 ? z * tfops::log(x) : 0),
                      Times(y * (y - 1), tfops::pow(x, y - 2)),
                      (x == 0 ? y == 1 : z / x * (1 + (x > 0 ? y * tfops::log(x) : 0))),
                      (x > 0 ? dy * tfops::log(x) : 0))
TFOPS_INTERNAL_BINARY(hypot, (z == 0 ? 0 : x / z), (z == 0 ? 0 : y / z),
                      (z == 0 ? 0 : y / z * (y / z) / z), (z == 0 ? 0 : -x / z * (y / z) / z),
                      (z == 0 ? 0 : x / z * (x / z) / z))
TFOPS_INTERNAL_BINARY(atan2, (y == 0 ? 0 : 1 / (y + x * (x / y))),
                      (x == 0 ? 0 : -1 / (x + y * (y / x))),
                      2.0 * dx * dy,
                      dy * 1.0 * dy - dx * 1.0 * dx,
                      -by.aa)
TFOPS_INTERNAL_BINARY(fmin, z == x, z != x, 0, 0, 0)
TFOPS_INTERNAL_BINARY(fmax, z == x, z != x, 0, 0, 0)
TFOPS_INTERNAL_BINARY(fdim, x > y, -(x > y), 0, 0, 0)
TFOPS_INTERNAL_BINARY(fmod, 1, tfops::round((z - x) / y), 0, 0, 0)
TFOPS_INTERNAL_BINARY(remainder, 1, tfops::round((z - x) / y), 0, 0, 0)
TFOPS_INTERNAL_BINARY(copysign, ((x < 0) == tfops::signbit(y) ? 1 : -1), 0, 0, 0, 0)
TFOPS_INTERNAL_BINARY(nextafter, 1, 0, 0, 0, 0)
// clang-format on

namespace tfops::internal::math {

template <class V, class Link>
TFOPS_INLINE auto abs(const Recorded<V, Link>& x) {
  return math::fabs(x);
}

template <class A, class B, class C, class Recording = AnyOf<A, B, C>>
TFOPS_INLINE auto fma(const A& a, const B& b, const C& c) {
  const auto value = tfops::fma(Value(a), Value(b), Value(c));
  using Result = Like<Recording, std::decay_t<decltype(value)>>;
  return Result(value, (Result(a) * b + c).tfops_link);
}

template <class A, class B, class C, class = AnyOf<A, B, C>>
TFOPS_INLINE auto hypot(const A& a, const B& b, const C& c) {
  return tfops::hypot(tfops::hypot(a, b), c);
}

template <class V, class Link>
TFOPS_INLINE auto ldexp(const Recorded<V, Link>& x, int exponent) {
  return Chained<Recorded<Wide<V>, Link>, double>(tfops::ldexp(Value(x), exponent), x,
                                                  tfops::ldexp(1.0, exponent), 0, 0);
}

template <class V, class Link>
TFOPS_INLINE auto scalbn(const Recorded<V, Link>& x, int exponent) {
  return math::ldexp(x, exponent);
}

template <class V, class Link>
TFOPS_INLINE auto frexp(const Recorded<V, Link>& x, int* exponent) {
  __builtin_frexpl(Value(x), exponent);
  return math::ldexp(x, -*exponent);
}

template <class V, class Link>
TFOPS_INLINE auto modf(Recorded<V, Link> x, Recorded<V, Link>* whole) {
  *whole = tfops::trunc(x);
  return x - tfops::trunc(x);
}

}  // namespace tfops::internal::math

// clang-format off
TFOPS_INTERNAL_PUBLISH(hypot)
TFOPS_INTERNAL_PUBLISH_WITH_C(fma)
TFOPS_INTERNAL_PUBLISH_WITH_C(ldexp)
TFOPS_INTERNAL_PUBLISH_WITH_C(scalbn)
TFOPS_INTERNAL_PUBLISH_AS_IS(abs)
TFOPS_INTERNAL_PUBLISH_AS_IS(frexp)
TFOPS_INTERNAL_PUBLISH_AS_IS(modf)
// clang-format on

#undef TFOPS_INTERNAL_BINARY
#undef TFOPS_INTERNAL_GLOBAL
#undef TFOPS_INTERNAL_PUBLISH
#undef TFOPS_INTERNAL_PUBLISH_AS_IS
#undef TFOPS_INTERNAL_PUBLISH_WITH_C
#undef TFOPS_INTERNAL_STEPPED
#undef TFOPS_INTERNAL_TEST
#undef TFOPS_INTERNAL_UNARY

#endif  // TFOPS_INTERNAL_FUNCTIONS_H_
