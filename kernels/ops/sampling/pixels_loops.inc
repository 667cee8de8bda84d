// The loops of pixels.h, compiled once for each instruction set.

using warping::Corners;
using warping::Image;
using warping::kBatch;

#include "../common/channel_loops.inc"
#include "../common/lane_loops.inc"
#include "few_channels.inc"

// Calls job.Take<N, K> on ever narrower runs of channels, each a multiple of K vectors of N lanes.
// A call covers all the points, so that narrow pixels run in one tight loop.
template <int N, int K, class Job>
TFOPS_INLINE void CoverRuns(const Job& job, int64_t first, int64_t channels) {
  const int64_t end = channels - (channels - first) % (N * K);
  if (end > first) job.template Take<N, K>({first, end});
  if constexpr (K > 1) {
    CoverRuns<N, 1>(job, end, channels);
  } else if constexpr (N > 1) {
    CoverRuns<(N > 4 ? 4 : 1), 1>(job, end, channels);
  }
}

template <class T>
struct GatherJob {
  const Corners<Wide<T>>& corners;
  const T* image;
  int64_t channels;
  T* samples;

  template <int N, int K>
  TFOPS_INLINE void Take(Span run) const {
    const int count = corners.count, points = corners.points;
    for (int point = 0; point < points; ++point) {
      for (int64_t channel = run.begin; channel < run.end; channel += K * N) {
        decltype(Read<N>(image)) sums[K] = {};
        for (int corner = 0; corner < count; ++corner) {
          const int32_t pixel = corners.pixel[corner][point];
          if (pixel == warping::kUnread) continue;
          const Wide<T> weight = corners.weight[corner][point];
          const T* values = image + pixel * channels + channel;
          TFOPS_UNROLL
          for (int k = 0; k < K; ++k) sums[k] += weight * Read<N>(values + k * N);
        }
        TFOPS_UNROLL
        for (int k = 0; k < K; ++k) {
          Write<N>(samples + point * channels + channel + k * N, sums[k]);
        }
      }
    }
  }
};

template <class T>
void Gather(const Corners<Wide<T>>& corners, const Image<T>& image, T* samples) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr decltype(&GatherFew<1>) kFew[] = {GatherFew<1>, GatherFew<2>, GatherFew<3>,
                                                GatherFew<4>};
    if (HasFewChannels(corners, image.channels)) {
      return kFew[image.channels - 1](corners, image, samples);
    }
  }
  const GatherJob<T> job = {corners, image.data, image.channels, samples};
  CoverRuns<kLanes<T>, 4>(job, 0, image.channels);
}

template <class T>
struct ScatterJob {
  const Corners<Wide<T>>& corners;
  const T* grad;
  int64_t channels;
  Span band;
  Wide<T>* sums;

  template <int N, int K>
  TFOPS_INLINE void Take(Span run) const {
    const int count = corners.count, points = corners.points;
    const uint64_t length = band.end - band.begin;
    for (int point = 0; point < points; ++point) {
      for (int64_t channel = run.begin; channel < run.end; channel += K * N) {
        decltype(Read<N>(grad)) values[K];
        TFOPS_UNROLL
        for (int k = 0; k < K; ++k) {
          values[k] = Read<N>(grad + point * channels + channel + k * N);
        }
        for (int corner = 0; corner < count; ++corner) {
          const uint64_t place = corners.pixel[corner][point] - band.begin;
          if (place >= length) continue;
          const Wide<T> weight = corners.weight[corner][point];
          Wide<T>* sum = sums + place * channels + channel;
          TFOPS_UNROLL
          for (int k = 0; k < K; ++k) {
            Write<N>(sum + k * N, Read<N>(sum + k * N) + weight * values[k]);
          }
        }
      }
    }
  }
};

template <class T>
void Scatter(const Corners<Wide<T>>& corners, const T* grad, int64_t channels, Span band,
             Wide<T>* sums) {
  if constexpr (std::is_same_v<T, float>) {
    constexpr decltype(&ScatterFew<1>) kFew[] = {ScatterFew<1>, ScatterFew<2>, ScatterFew<3>,
                                                 ScatterFew<4>};
    if (HasFewChannels(corners, channels)) return kFew[channels - 1](corners, grad, band, sums);
  }
  CoverRuns<kLanes<T>, 4>(ScatterJob<T>{corners, grad, channels, band, sums}, 0, channels);
}

// There are 16 partial sums at any vector length, so the order of additions never changes.
constexpr int kPartialSums = 16;

template <class T>
TFOPS_INLINE Wide<T> LongDot(const T* a, const T* b, int64_t count) {
  constexpr int N = kLanes<T>, kVectors = kPartialSums / N;
  Vector<Wide<T>, N> sums[kVectors] = {};
  for (int64_t i = 0; i < count; i += kPartialSums) {
    TFOPS_UNROLL
    for (int k = 0; k < kVectors; ++k) sums[k] += Load<N>(a + i + k * N) * Load<N>(b + i + k * N);
  }
  TFOPS_UNROLL
  for (int k = kVectors - 1; k > 0; --k) sums[k - (k < 2 ? 1 : k < 4 ? 2 : 4)] += sums[k];
  return FoldLanes<Fold::kSum>(sums[0]);
}

template <class T>
void Dot(const Corners<Wide<T>>& corners, const Image<T>& image, const T* grad,
         Wide<T> (*dots)[kBatch]) {
  const int count = corners.count, points = corners.points;
  const int64_t channels = image.channels, whole = channels - channels % kPartialSums;
  for (int corner = 0; corner < count; ++corner) {  // WeighDots reads whole vectors.
    Store<kLanes<T>>(dots[corner] + ((points - 1) & -kLanes<T>), Vector<Wide<T>, kLanes<T>>{});
  }
  if constexpr (std::is_same_v<T, float>) {
    constexpr decltype(&DotFew<1>) kFew[] = {DotFew<1>, DotFew<2>, DotFew<3>, DotFew<4>};
    if (HasFewChannels(corners, channels)) return kFew[channels - 1](corners, image, grad, dots);
  }
  for (int point = 0; point < points; ++point, grad += channels) {
    for (int corner = 0; corner < count; ++corner) {
      const T* values = image.data + corners.pixel[corner][point] * channels;
      Wide<T> sum = whole > 0 ? LongDot(values, grad, whole) : 0;
      for (int64_t c = whole; c < channels; ++c) sum += Read<1>(values + c) * grad[c];
      dots[corner][point] = sum;
    }
  }
}

template <class Real>
void WeighDots(const Corners<Real>& corners, const Real (*dots)[kBatch], Real* totals) {
  constexpr int N = kLanes<Real>;
  for (int i = 0; i < corners.points; i += N) {
    Vector<Real, N> sum = {};
    for (int corner = 0; corner < corners.count; ++corner) {
      const auto weight = Load<N>(corners.weight[corner] + i);
      sum = weight == 0 ? sum : sum + weight * Load<N>(dots[corner] + i);
    }
    Store<N>(totals + i, sum);
  }
}

template <class Real>
Span Reach(const Corners<Real>& corners) {
  constexpr int N = kLanes<Real>;
  // As an unsigned number, kUnread is the largest of all.
  auto lowest = Broadcast<N>(uint32_t{INT32_MAX});
  auto highest = Broadcast<N>(warping::kUnread);
  for (int corner = 0; corner < corners.count; ++corner) {
    for (int i = 0; i < corners.points; i += N) {
      const auto pixel = Load<N>(corners.pixel[corner] + i);
      lowest = Min(lowest, BitCast<decltype(lowest)>(pixel));
      highest = Max(highest, pixel);
    }
  }
  return {FoldLanes<Fold::kLowest>(lowest), FoldLanes<Fold::kHighest>(highest) + int64_t{1}};
}
