// The loops of sampling.h, compiled once for each instruction set.

#include "channel_loops.inc"

using sampling::Channels;
using sampling::Footprint;
using sampling::Hints;

constexpr int kAccumulators = 8, kScalarAccumulators = 4;

// Lane i of the result is lane Place(i) of `a` followed by `b`.
template <int (*Place)(int, int), int kFirst, class Values, int... kLane>
TFOPS_INLINE Values Pick(Values a, Values b, std::integer_sequence<int, kLane...>) {
  constexpr int N = sizeof...(kLane);
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Place(kFirst + kLane, N)...);
#else
  constexpr decltype(a < b) kPlaces = {Place(kFirst + kLane, N)...};
  return __builtin_shuffle(a, b, kPlaces);
#endif
}

template <int (*Place)(int, int), class Values>
TFOPS_INLINE void Rearrange(Values a, Values b, Values* two) {
  constexpr int N = sizeof a / sizeof a[0];
  two[0] = Pick<Place, 0>(a, b, std::make_integer_sequence<int, N>());
  two[1] = Pick<Place, N>(a, b, std::make_integer_sequence<int, N>());
}

// Zip takes the lanes of two vectors in turn, and Unzip parts the even lanes from the odd ones.
constexpr int Zip(int lane, int lanes) { return lane / 2 + lane % 2 * lanes; }
constexpr int Unzip(int lane, int lanes) { return lane % lanes * 2 + lane / lanes; }

template <class T, class Result>
struct GatherJob {
  const T* map;
  Footprint<Wide<T>> pixels;
  int64_t step;
  Result* to;
  Hints hints;
  const Wide<T>* earlier;

  // A shift widens a vector's even bfloat16s and a mask its odd ones, which saves two shuffles.
  template <int N, int K>
  static constexpr bool kReadsPairs = std::is_same_v<T, BFloat16> && N > 1 && K > 1;

  template <int N, int K>
  TFOPS_INLINE auto ReadVector(const T* values, int k) const {
    if constexpr (kReadsPairs<N, K>) {
      const auto pairs = Load<N>(reinterpret_cast<const uint32_t*>(values + k / 2 * 2 * N));
      return BitCast<Vector<float, N>>(k % 2 ? pairs & 0xffff0000 : pairs << 16);
    } else {
      return Read<N>(values + k * N * step);
    }
  }

  template <int N, int K, bool kIsFirst, class Values>
  TFOPS_INLINE void AddRow(const T* top, sampling::Tap<Wide<T>> row, Values* sums) const {
    if (N > 1 && hints.ahead) Prefetch<K * N>(top + row.offset, hints.ahead);
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) {
      const Values term = row.weight * ReadVector<N, K>(top + row.offset, k);
      sums[k] = kIsFirst ? term : sums[k] + term;
    }
  }

  template <int N, int K>
  TFOPS_INLINE void Take(int64_t channel) const {
    using Values = decltype(Read<N>(map));
    Values sums[K] = {};
    for (const auto& column : pixels.columns) {
      if (pixels.rows.empty()) break;
      const T* top = map + column.offset + channel * step;
      Values of_column[K];
      // The first row needs no addition, which matters since a bin has only about three.
      AddRow<N, K, /*kIsFirst=*/true>(top, *pixels.rows.first, of_column);
      for (auto* row = pixels.rows.first + 1; row != pixels.rows.last; ++row) {
        AddRow<N, K, /*kIsFirst=*/false>(top, *row, of_column);
      }
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) sums[k] += column.weight * of_column[k];
    }
    if constexpr (kReadsPairs<N, K>) {
      TFOPS_UNROLL
      for (int k = 0; k < K; k += 2) FinishPair<N>(sums[k], sums[k + 1], channel + k * N);
    } else {
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) {
        if (earlier) sums[k] += Read<N>(earlier + channel + k * N);
        Write<N>(to + channel + k * N, sums[k], hints.stream);
      }
    }
  }

  // Writes the sums of 2 * N channels, which are given as the even ones and the odd ones.
  template <int N, class Floats>
  TFOPS_INLINE void FinishPair(Floats even, Floats odd, int64_t channel) const {
    Floats two[2];
    if (earlier) {
      Rearrange<Unzip>(Load<N>(earlier + channel), Load<N>(earlier + channel + N), two);
      even += two[0];
      odd += two[1];
    }
    if constexpr (std::is_same_v<Result, BFloat16>) {
      // A NaN in a sum of bfloat16s is quiet and has no low bits, so rounding leaves it as it is.
      using Bits = Vector<uint32_t, N>;
      const Bits pairs = RoundOff<16>(BitCast<Bits>(even)) | RoundOff<16>(BitCast<Bits>(odd)) << 16;
      Store<N>(reinterpret_cast<uint32_t*>(to + channel), pairs, hints.stream);
    } else {
      Rearrange<Zip>(even, odd, two);
      Store<N>(to + channel, two[0], hints.stream);
      Store<N>(to + channel + N, two[1], hints.stream);
    }
  }
};

template <class T, class Result>
void Gather(const T* map, const Footprint<Wide<T>>& pixels, Channels channels, Result* to,
            Hints hints, const Wide<T>* earlier) {
  using Job = GatherJob<T, Result>;
  if (channels.step == 1) {
    CoverChannels<kLanes<T>, kAccumulators>(Job{map, pixels, 1, to, hints, earlier}, 0,
                                            channels.count);
  } else {
    CoverChannels<1, kScalarAccumulators>(Job{map, pixels, channels.step, to, {}, earlier}, 0,
                                          channels.count);
  }
}

template <class Real>
struct SpreadJob {
  const Real* from;
  Footprint<Real> pixels;
  Real* map;

  template <int N, int K>
  TFOPS_INLINE void Take(int64_t channel) const {
    decltype(Read<N>(from)) values[K];
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) values[k] = Read<N>(from + channel + k * N);
    for (const auto& row : pixels.rows) {
      for (const auto& column : pixels.columns) {
        Real* sums = map + row.offset + column.offset + channel;
        const Real weight = row.weight * column.weight;
        TFOPS_UNROLL
        for (int k = 0; k < K; ++k) {
          Real* sum = sums + k * N;
          Write<N>(sum, Read<N>(sum) + weight * values[k]);
        }
      }
    }
  }
};

template <class Real>
void Spread(const Real* from, const Footprint<Real>& pixels, Channels channels, Real* map) {
  if (channels.step == 1) {
    const SpreadJob<Real> job = {from, pixels, map};
    return CoverChannels<kLanes<Real>, kAccumulators>(job, 0, channels.count);
  }
  for (const auto& row : pixels.rows) {
    for (const auto& column : pixels.columns) {
      Real* sum = map + row.offset + column.offset;
      const Real weight = row.weight * column.weight;
      for (int64_t c = 0; c < channels.count; ++c) sum[c * channels.step] += weight * from[c];
    }
  }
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
void Copy(const From* from, int64_t count, To* to, bool stream) {
  constexpr int N = kLanes<To>;
  int64_t i = 0;
  for (; stream && i < count && reinterpret_cast<uintptr_t>(to + i) % 64; ++i) {
    Write<1>(to + i, Read<1>(from + i));
  }
  for (; i + N <= count; i += N) Store<N>(to + i, Load<N>(from + i), stream);
  for (; i < count; ++i) Write<1>(to + i, Read<1>(from + i));
}

template <class Real>
void Transpose(const Real* from, int64_t from_stride, int64_t rows, int64_t columns, Real* to,
               int64_t to_stride) {
  constexpr int N = kLanes<Real>;
  // The last squares go first, since with a short `to_stride` they overlap the next rows of `to`.
  for (int64_t top = (rows - 1) / N * N; top >= 0; top -= N) {
    for (int64_t left = 0; left < columns; left += N) {
      Vector<Real, N> square[N], zipped[N];
      TFOPS_UNROLL
      for (int i = 0; i < N; ++i) square[i] = Load<N>(from + (top + i) * from_stride + left);
      // Each round moves one bit of the row's number into the column's, and one bit back.
      TFOPS_UNROLL
      for (int round = 0; round < __builtin_ctz(N); ++round) {
        TFOPS_UNROLL
        for (int i = 0; i < N / 2; ++i)
          Rearrange<Zip>(square[i], square[i + N / 2], zipped + 2 * i);
        TFOPS_UNROLL
        for (int i = 0; i < N; ++i) square[i] = zipped[i];
      }
      TFOPS_UNROLL
      for (int i = 0; i < N; ++i) Store<N>(to + (left + i) * to_stride + top, square[i]);
    }
  }
}
