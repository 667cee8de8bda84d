// Parallel reductions and scatters that give the same bits at any number of threads.
//
//   total() = tfops::Sum(ctx, x.size(), [&](int64_t i) { return x(i) * x(i); });
//
//   counts.fill(0);
//   tfops::ScatterAdd(ctx, counts, x.size(), [&](int64_t i) { return x(i); },
//                     [](int64_t) { return 1; });
//
// The units are cut into chunks by the sizes alone, and the chunks' results are combined in order.
// Each function that you pass is called once for each unit, from any thread.

#ifndef TFOPS_REDUCE_H_
#define TFOPS_REDUCE_H_

#include <limits>
#include <optional>
#include <vector>

#include "internal/scatter.h"
#include "op.h"

#pragma GCC visibility push(hidden)
namespace tfops {
namespace internal {

constexpr int64_t kMaxReducedChunks = 128;

// The type in which a long sum of T neither stalls nor overflows early.
template <class T>
auto ZeroOfSum() {
  if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>{0};
  } else if constexpr (std::is_floating_point_v<Wide<Plain<T>>>) {
    return Like<T, double>(0);
  } else {
    return T();
  }
}

template <bool kIsMin, class T>
T Farthest() {
  using Limits = std::numeric_limits<Plain<T>>;
  if constexpr (Limits::has_infinity)
    return kIsMin ? Limits::infinity() : Plain<T>(-Limits::infinity());
  return kIsMin ? Limits::max() : Limits::lowest();
}

}  // namespace internal

// Returns `identity` combined with value_of(0), value_of(1) and so on. The values keep their order
// but are grouped, so combine(a, b) must be associative, and `identity` must change no value.
template <class Result, class ValueOf, class Combine>
Result Reduce(const Context& ctx, int64_t total, const Result& identity, ValueOf value_of,
              Combine combine) {
  static_assert(!std::is_integral_v<Result> ||
                    !std::is_arithmetic_v<internal::ResultFor<ValueOf>> ||
                    std::is_integral_v<internal::ResultFor<ValueOf>>,
                "the identity gives the result its type, so write 0.0 and not 0");
  ctx.Require(total >= 0, "a reduction was given a total of ", total);
  const int64_t count = total < internal::kMaxReducedChunks ? total : internal::kMaxReducedChunks;
  std::vector<std::optional<Result>> partials(count);
  ctx.Shard(count, [&](int64_t first, int64_t last) {
    for (int64_t chunk = first; chunk < last; ++chunk) {
      const int64_t limit = internal::StartOfPart(total, chunk + 1, count);
      Result partial = identity;
      for (int64_t i = internal::StartOfPart(total, chunk, count); i < limit; ++i) {
        partial = combine(std::move(partial), value_of(i));
      }
      partials[chunk] = std::move(partial);
    }
  });
  Result result = identity;
  for (auto& partial : partials) result = combine(std::move(result), std::move(*partial));
  return result;
}

// Sums real numbers in double, and whole numbers in 64 bits.
template <class ValueOf>
auto Sum(const Context& ctx, int64_t total, ValueOf value_of) {
  using Total = decltype(internal::ZeroOfSum<internal::ResultFor<ValueOf>>());
  return Reduce(
      ctx, total, Total(), [&](int64_t i) { return Total(value_of(i)); },
      [](const Total& a, const Total& b) { return Total(a + b); });
}

// Min and Max return NaN if any value is NaN. With no values, they return an infinity, or the end
// of the integer type's range.
template <class ValueOf, class T = internal::ResultFor<ValueOf>>
T Min(const Context& ctx, int64_t total, ValueOf value_of) {
  return Reduce(ctx, total, internal::Farthest<true, T>(), value_of,
                [](const T& a, const T& b) { return b < a || b != b ? b : a; });
}

template <class ValueOf, class T = internal::ResultFor<ValueOf>>
T Max(const Context& ctx, int64_t total, ValueOf value_of) {
  return Reduce(ctx, total, internal::Farthest<false, T>(), value_of,
                [](const T& a, const T& b) { return b > a || b != b ? b : a; });
}

// Adds value_of(i) to target(index_of(i)) for each i in [0, total). An output must be filled first.
// An index out of bounds fails the op before anything is added.
template <class T, class IndexOf, class ValueOf>
void ScatterAdd(const Context& ctx, View<T, 1> target, int64_t total, IndexOf index_of,
                ValueOf value_of) {
  internal::Scatter(ctx, target.data(), target.dim(0), std::integral_constant<int64_t, 1>(), total,
                    index_of, [&](int64_t i, int64_t) { return value_of(i); });
}

// The same for whole rows: adds value_of(i, column) to target(index_of(i), column).
template <class T, class IndexOf, class ValueOf>
void ScatterAdd(const Context& ctx, View<T, 2> target, int64_t total, IndexOf index_of,
                ValueOf value_of) {
  internal::Scatter(ctx, target.data(), target.dim(0), target.dim(1), total, index_of, value_of);
}

}  // namespace tfops
#pragma GCC visibility pop

#endif  // TFOPS_REDUCE_H_
