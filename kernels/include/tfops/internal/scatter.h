// The two ways in which tfops::ScatterAdd shares its work. The sizes alone choose between them.

#ifndef TFOPS_INTERNAL_SCATTER_H_
#define TFOPS_INTERNAL_SCATTER_H_

#include <type_traits>

#include "context.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Where one of `count` nearly equal parts of [0, total) starts.
inline int64_t StartOfPart(int64_t total, int64_t part, int64_t count) {
  return total / count * part + (part < total % count ? part : total % count);
}

template <class Function>
using ResultFor = std::decay_t<std::invoke_result_t<const Function&, int64_t>>;

template <class IndexOf>
TFOPS_INLINE int64_t CheckedIndex(const IndexOf& index_of, int64_t unit, int64_t rows) {
  static_assert(std::is_integral_v<ResultFor<IndexOf>>, "indices must be integers");
  const ResultFor<IndexOf> index = index_of(unit);
  if (__builtin_expect(static_cast<uint64_t>(index) >= static_cast<uint64_t>(rows), false)) {
    FailWith("the index at position ", unit, " is ", +index, ", which is outside [0, ", rows, ")");
  }
  return index;
}

// Reading a few values before writing any lets the compiler use vectors at -O2.
template <class Total, class Width, class ValueOf>
TFOPS_INLINE void AddRow(Total* row, Width width, int64_t unit, const ValueOf& value_of) {
  constexpr int kStep = 4;
  int64_t column = 0;
  for (; std::is_arithmetic_v<Total> && column + kStep <= width; column += kStep) {
    Total values[kStep];
    for (int k = 0; k < kStep; ++k) values[k] = row[column + k] + value_of(unit, column + k);
    for (int k = 0; k < kStep; ++k) row[column + k] = values[k];
  }
  for (; column < width; ++column) row[column] += value_of(unit, column);
}

// For a small target: each chunk of the units fills a copy of its own.
template <class T, class Width, class IndexOf, class ValueOf>
void ScatterIntoCopies(const Context& ctx, T* target, int64_t rows, Width width, int64_t total,
                       int64_t count, const IndexOf& index_of, const ValueOf& value_of) {
  // The padding keeps two threads out of one cache line.
  const int64_t size = rows * width;
  const auto copies = ctx.Scratch<Wide<T>>(count, (size + 63) / 64 * 64);
  ctx.Shard(count, [&](int64_t first, int64_t last) {
    for (int64_t chunk = first; chunk < last; ++chunk) {
      Wide<T>* const copy = &copies(chunk, 0);
      for (int64_t i = 0; i < size; ++i) copy[i] = 0;
      const int64_t limit = StartOfPart(total, chunk + 1, count);
      for (int64_t i = StartOfPart(total, chunk, count); i < limit; ++i) {
        AddRow(copy + CheckedIndex(index_of, i, rows) * width, width, i, value_of);
      }
    }
  });
  ctx.Shard(size, [&](int64_t start, int64_t limit) {
    for (int64_t chunk = 1; chunk < count; ++chunk) {
      for (int64_t i = start; i < limit; ++i) copies(0, i) += copies(chunk, i);
    }
    for (int64_t i = start; i < limit; ++i) target[i] = target[i] + copies(0, i);
  });
}

// For a large target: each thread owns some rows, and adds to them in the order of the units.
template <class T, class Width, class IndexOf, class ValueOf>
void ScatterByOwner(const Context& ctx, T* target, int64_t rows, Width width, int64_t total,
                    const IndexOf& index_of, const ValueOf& value_of) {
  const auto indices = ctx.Scratch<int64_t>(total);
  ctx.Shard(total, [&](int64_t start, int64_t limit) {
    for (int64_t i = start; i < limit; ++i) indices(i) = CheckedIndex(index_of, i, rows);
  });
  const int64_t owners = ctx.Threads();
  ctx.Shard(owners, [&](int64_t first, int64_t last) {
    const int64_t low = StartOfPart(rows, first, owners);
    const uint64_t owned = StartOfPart(rows, last, owners) - low;
    // Units are picked in batches with no branch, which the processor would mispredict.
    constexpr int kBatch = 256, kAhead = 8;
    int64_t picked[kBatch];
    for (int64_t unit = 0; unit < total;) {
      int count = 0;
      for (; unit < total && count < kBatch; ++unit) {
        picked[count] = unit;
        count += static_cast<uint64_t>(indices(unit) - low) < owned;
      }
      for (int k = 0; k < count; ++k) {
        if (k + kAhead < count) __builtin_prefetch(target + indices(picked[k + kAhead]) * width);
        AddRow(target + indices(picked[k]) * width, width, picked[k], value_of);
      }
    }
  });
}

// Width is a constant for a target of one dimension, so that the loop over columns disappears.
template <class T, class Width, class IndexOf, class ValueOf>
void Scatter(const Context& ctx, T* target, int64_t rows, Width width, int64_t total,
             const IndexOf& index_of, const ValueOf& value_of) {
  static_assert(!std::is_const_v<T>,
                "the target of ScatterAdd is an output, a variable or scratch");
  static_assert(
      !std::is_integral_v<T> || std::is_integral_v<std::decay_t<decltype(value_of(0, 0))>>,
      "the target holds integers, so the values must be integers too");
  ctx.Require(total >= 0, "ScatterAdd was given a total of ", total);
  // Clearing and summing the copies may cost an eighth as much as the additions themselves.
  constexpr int64_t kUnitsForEachCopiedRow = 8, kMaxCopies = 32;
  const int64_t affordable = rows && width ? total / rows / kUnitsForEachCopiedRow : 0;
  if (affordable >= 2) {
    const int64_t count = affordable < kMaxCopies ? affordable / 2 * 2 : kMaxCopies;
    ScatterIntoCopies(ctx, target, rows, width, total, count, index_of, value_of);
  } else if constexpr (std::is_same_v<T, Wide<T>>) {
    ScatterByOwner(ctx, target, rows, width, total, index_of, value_of);
  } else {  // A sum in 16 bits would stop growing after a few hundred values.
    const auto sums = ctx.Scratch<Wide<T>>(rows * width);
    for (int64_t i = 0; i < sums.size(); ++i) sums(i) = target[i];
    ScatterByOwner(ctx, sums.data(), rows, width, total, index_of, value_of);
    for (int64_t i = 0; i < sums.size(); ++i) target[i] = sums(i);
  }
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_SCATTER_H_
