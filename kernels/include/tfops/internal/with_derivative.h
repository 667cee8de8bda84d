// tfops::WithDerivative, by which an author states the derivative of a function of plain numbers.

#ifndef TFOPS_INTERNAL_WITH_DERIVATIVE_H_
#define TFOPS_INTERNAL_WITH_DERIVATIVE_H_

#include "recorded.h"

namespace tfops {
namespace internal {

template <class Result>
TFOPS_INLINE Result WithTerms(const Result& result) {
  return result;
}

template <class Result, class X, class Slope, class... Rest>
TFOPS_INLINE Result WithTerms(const Result& result, const X& x, const Slope& slope,
                              const Rest&... rest) {
  if constexpr (!kIsRecorded<X>) {
    return WithTerms(result, rest...);
  } else if constexpr (std::is_invocable_v<const Slope&>) {
    return WithTerms(result, x, slope(), rest...);
  } else {
    if constexpr (X::Link::kNeedsCurvature && !kIsRecorded<Slope>) {
      x.tfops_link.RequireNoCurvature();
    }
    // The slope is an operand only of the second derivative.
    const Result term = Chained<Result, double>({}, x, Value(slope), slope, 0, {0, 1, 0, 0});
    return WithTerms(Chained<Result>(Value(result), result, 1.f, term, 1.f), rest...);
  }
}

}  // namespace internal

// Returns `value` in the type of x, with the derivative `slope` with respect to x. Further pairs of
// a number and a slope may follow. A slope may be a lambda, which the forward pass does not call.
template <class V, class X, class Slope, class... Rest>
TFOPS_ANYWHERE X WithDerivative(const V& value, [[maybe_unused]] const X& x,
                                [[maybe_unused]] const Slope& slope,
                                [[maybe_unused]] const Rest&... rest) {
  static_assert(sizeof...(Rest) % 2 == 0, "after the value, give pairs of a number and its slope");
  const X constant = static_cast<Plain<X>>(Value(value));
  if constexpr (internal::kIsRecorded<X>) {
    return internal::WithTerms(constant, x, slope, rest...);
  } else {
    static_assert(!(internal::kIsRecorded<Rest> || ...), "give a number of the type T first");
    return constant;
  }
}

}  // namespace tfops

#endif  // TFOPS_INTERNAL_WITH_DERIVATIVE_H_
