// The arithmetic that is too long or too rare to compile into every op.

#pragma once

#include <tfops/internal/functions.h>

#include <stdexcept>

namespace tfops::internal {
namespace {

struct Term {
  Id operand;
  double slope;
};

Id RecordSum(std::initializer_list<Term> terms) {
  Id id = 0;
  for (const auto& [operand, slope] : terms) {
    if (!operand || slope == 0) continue;
    id = tfops_tape()->AppendPrecise(operand, id ? kPreciseMore : kPrecise, slope);
  }
  return id;
}

constexpr double kPi = 3.141592653589793238;
constexpr double kSeriesFrom = 20;  // From here on, the asymptotic series are exact in a double.

}  // namespace

SecondOrder SecondOrder::ChainAtRunTime(const SecondOrder& a, const SecondOrder& b, double slope_a,
                                        double slope_b, double aa, double ab, double ba,
                                        double bb) noexcept {
  const auto mix = [&](double of_a, double of_b) {
    return Times(slope_a, of_a) + Times(slope_b, of_b);
  };
  // The tangent depends on the operands' values too, through the slopes.
  const double along_a = Times(a.tangent, aa) + Times(b.tangent, ba);
  const double along_b = Times(a.tangent, ab) + Times(b.tangent, bb);
  return {
      RecordSum({{a.id, slope_a}, {b.id, slope_b}, {a.value_id, along_a}, {b.value_id, along_b}}),
      RecordSum({{a.value_id, slope_a}, {b.value_id, slope_b}}), mix(a.tangent, b.tangent),
      mix(a.other_tangent, b.other_tangent),
      mix(a.tangent_of_tangent, b.tangent_of_tangent) + Times(along_a, a.other_tangent) +
          Times(along_b, b.other_tangent)};
}

void SecondOrder::RequireNoCurvature() const {
  if (!value_id && other_tangent == 0) return;
  throw std::invalid_argument(
      "a second derivative passes through tfops::WithDerivative, whose slope is a plain number. "
      "Compute the slope in T, from x itself. If the slope is constant, write T(slope)");
}

extern "C" double tfops_digamma(double x) noexcept {
  if (x < 0) return tfops_digamma(1 - x) - kPi / tfops::tan(kPi * (x - tfops::floor(x)));
  double sum = 0;
  for (; x < kSeriesFrom; ++x) sum -= 1 / x;
  const double r = 1 / (x * x);
  return sum + tfops::log(x) - 0.5 / x -
         r * (1. / 12 - r * (1. / 120 - r * (1. / 252 - r * (1. / 240 - r / 132))));
}

extern "C" double tfops_trigamma(double x) noexcept {
  if (x < 0) {
    return tfops::pow(kPi / tfops::sin(kPi * (x - tfops::floor(x))), 2) - tfops_trigamma(1 - x);
  }
  double sum = 0;
  for (; x < kSeriesFrom; ++x) sum += 1 / (x * x);
  const double r = 1 / (x * x);
  return sum + r / 2 +
         (1 + r * (1. / 6 - r * (1. / 30 - r * (1. / 42 - r * (1. / 30 - r * 5 / 66))))) / x;
}

}  // namespace tfops::internal
