// The loops of sampling.h, compiled once for each instruction set.

#include "channel_loops.inc"

using sampling::Channels;
using sampling::Footprint;
using sampling::Hints;

constexpr int kAccumulators = 8;

template <class T, class Result>
struct GatherJob {
  const T* map;
  Footprint<Wide<T>> pixels;
  int64_t step;
  Result* to;
  Hints hints;

  template <int N, int K>
  TFOPS_INLINE void Take(int64_t channel) const {
    decltype(Read<N>(map)) sums[K] = {};
    for (const auto& row : pixels.rows) {
      for (const auto& column : pixels.columns) {
        const T* values = map + row.offset + column.offset + channel * step;
        const Wide<T> weight = row.weight * column.weight;
        if (N > 1 && hints.ahead) Prefetch<K * N>(values, hints.ahead);
        TFOPS_UNROLL
        for (int k = 0; k < K; ++k) sums[k] += weight * Read<N>(values + k * N * step);
      }
    }
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) Write<N>(to + channel + k * N, sums[k], hints.stream);
  }
};

template <class T, class Result>
void Gather(const T* map, const Footprint<Wide<T>>& pixels, int64_t count, Result* to,
            Hints hints) {
  const GatherJob<T, Result> job = {map, pixels, 1, to, hints};
  CoverChannels<kLanes<T>, kAccumulators>(job, 0, count);
}

template <class T, class Result>
void GatherApart(const T* map, const Footprint<Wide<T>>& pixels, Channels channels, Result* to) {
  const GatherJob<T, Result> job = {map, pixels, channels.step, to, {}};
  CoverChannels<1, kAccumulators>(job, 0, channels.count);
}

template <class T>
struct SpreadJob {
  const T* from;
  Footprint<Wide<T>> pixels;
  int64_t step;
  Wide<T>* map;

  template <int N, int K>
  TFOPS_INLINE void Take(int64_t channel) const {
    decltype(Read<N>(from)) values[K];
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) values[k] = Read<N>(from + channel + k * N);
    for (const auto& row : pixels.rows) {
      for (const auto& column : pixels.columns) {
        Wide<T>* sums = map + row.offset + column.offset + channel * step;
        const Wide<T> weight = row.weight * column.weight;
        TFOPS_UNROLL
        for (int k = 0; k < K; ++k) {
          Wide<T>* sum = sums + k * N * step;
          Write<N>(sum, Read<N>(sum) + weight * values[k]);
        }
      }
    }
  }
};

template <class T>
void Spread(const T* from, const Footprint<Wide<T>>& pixels, int64_t count, Wide<T>* map) {
  const SpreadJob<T> job = {from, pixels, 1, map};
  CoverChannels<kLanes<T>, kAccumulators>(job, 0, count);
}

template <class T>
void SpreadApart(const T* from, const Footprint<Wide<T>>& pixels, Channels channels, Wide<T>* map) {
  const SpreadJob<T> job = {from, pixels, channels.step, map};
  CoverChannels<1, kAccumulators>(job, 0, channels.count);
}

template <class T>
Wide<T> Dot(const T* a, const Wide<T>* b, int64_t count) {
  // There are 16 partial sums at any vector length, so the order of additions never changes.
  constexpr int kSums = 16, N = kLanes<T>;
  Vector<Wide<T>, N> vectors[kSums / N] = {};
  int64_t i = 0;
  for (; i + kSums <= count; i += kSums) {
    TFOPS_UNROLL
    for (int k = 0; k < kSums / N; ++k)
      vectors[k] += Load<N>(a + i + k * N) * Load<N>(b + i + k * N);
  }
  Wide<T> sums[kSums];
  std::memcpy(sums, vectors, sizeof sums);
  TFOPS_UNROLL
  for (int k = kSums - 1; k > 0; --k) sums[k / 2] += sums[k];
  for (; i < count; ++i) sums[0] += Read<1>(a + i) * b[i];
  return sums[0];
}

template <class From, class To>
void Copy(const From* from, int64_t count, To* to) {
  constexpr int N = kLanes<To>;
  int64_t i = 0;
  for (; i + N <= count; i += N) Store<N>(to + i, Load<N>(from + i));
  for (; i < count; ++i) Write<1>(to + i, Read<1>(from + i));
}
