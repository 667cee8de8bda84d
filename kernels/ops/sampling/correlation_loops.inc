// The loops of correlation.cc, compiled once for each instruction set.

#include "../common/channel_loops.inc"
#include "../common/lane_loops.inc"

using correlation::Line;

// Writes the dot products of `a` with K pixels of `b`, which are `step` elements apart. Each has 64
// bytes of partial sums at any vector length, so the order of the additions never changes.
template <int K, class T>
TFOPS_INLINE void Dots(const T* a, const T* b, int64_t step, int64_t channels, T* to) {
  constexpr int N = kLanes<T>, kParts = 64 / kVectorBytes, kFew = 16 / sizeof(T);
  Vector<T, N> sums[K][kParts] = {};
  int64_t c = 0;
  for (; c + kParts * N <= channels; c += kParts * N) {
    TFOPS_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const int64_t at = c + part * N;
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) sums[k][part] += Load<N>(a + at) * Load<N>(b + k * step + at);
    }
  }
  Vector<T, kFew> few[K];
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    if constexpr (kParts == 4) sums[k][0] += sums[k][2], sums[k][1] += sums[k][3];
    if constexpr (kParts >= 2) sums[k][0] += sums[k][1];
    few[k] = FoldLanes<Fold::kSum, kFew>(sums[k][0]);
  }
  for (; c + kFew <= channels; c += kFew) {
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) few[k] += Load<kFew>(a + c) * Load<kFew>(b + k * step + c);
  }
  T totals[K];
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) totals[k] = FoldLanes<Fold::kSum>(few[k]);
  for (; c < channels; ++c) {
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) totals[k] += a[c] * b[k * step + c];
  }
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) to[k] = totals[k];
}

// Compares a row of `a` with a row of `b`. `costs` points to the first pixel's cost at no shift.
template <class T>
void CompareRows(const Line& shared, const T* a, const T* b, T* costs) {
  const Line line = shared;
  const int64_t step = line.spacing * line.channels;
  for (int64_t phase = 0; phase < line.phases(); ++phase) {
    const int64_t places = line.Places(phase);
    for (int64_t x = phase, place = 0; place < places; x += line.spacing, ++place) {
      auto [shift, limit] = line.Shifts(place, places);
      const T *ours = a + x * line.channels, *theirs = b + x * line.channels;
      T* to = costs + x * line.costs;
      for (; shift + 4 <= limit; shift += 4)
        Dots<4>(ours, theirs + shift * step, step, line.channels, to + shift);
      for (; shift < limit; ++shift)
        Dots<1>(ours, theirs + shift * step, step, line.channels, to + shift);
    }
  }
}

template <class T>
struct WeightedPixels {
  const T *pixels, *weights;
  int64_t count, pixel_step, weight_step;
  T* sums;

  template <int N, int K>
  TFOPS_INLINE void Take(int64_t channel) const {
    decltype(Read<N>(sums)) totals[K];
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) totals[k] = Read<N>(sums + channel + k * N);
    for (int64_t i = 0; i < count; ++i) {
      const T* pixel = pixels + i * pixel_step + channel;
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) totals[k] += weights[i * weight_step] * Read<N>(pixel + k * N);
    }
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) Write<N>(sums + channel + k * N, totals[k]);
  }
};

// Adds to each pixel of `sums` the pixels of `other` that it was compared with. The weight for
// pixel x and a shift is weights[x * line.costs + shift * weight_step].
template <class T>
void AddComparedPixels(const Line& shared, const T* other, const T* weights, int64_t weight_step,
                       T* sums) {
  const Line line = shared;
  const int64_t step = line.spacing * line.channels;
  for (int64_t phase = 0; phase < line.phases(); ++phase) {
    const int64_t places = line.Places(phase);
    for (int64_t x = phase, place = 0; place < places; x += line.spacing, ++place) {
      const auto [first, limit] = line.Shifts(place, places);
      const WeightedPixels<T> job = {other + x * line.channels + first * step,
                                     weights + x * line.costs + first * weight_step,
                                     limit - first,
                                     step,
                                     weight_step,
                                     sums + x * line.channels};
      CoverChannels<kLanes<T>, 8>(job, 0, line.channels);
    }
  }
}

template <class T>
void Divide(T* values, int64_t count, T divisor) {
  constexpr int N = kLanes<T>;
  int64_t i = 0;
  for (; i + N <= count; i += N) Store<N>(values + i, Load<N>(values + i) / divisor);
  for (; i < count; ++i) values[i] /= divisor;
}
