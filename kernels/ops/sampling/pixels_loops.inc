// The loops of pixels.h, compiled once for each instruction set. Except in few_channels.inc, their
// vectors run along the channels.

using warping::Batch;
using warping::Image;
using warping::kBatch;

#include "../common/channel_loops.inc"
#include "../common/lane_loops.inc"
#include "corner_loops.inc"
#include "plane_loops.inc"
// This file needs the others.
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
  int64_t channels, upcoming;
  T* samples;

  template <int N, int K>
  TFOPS_INLINE void Take(Span run) const {
    const int count = corners.count, points = corners.points;
    for (int point = 0; point < points; ++point) {
      for (int64_t channel = run.begin; channel < run.end; channel += K * N) {
        decltype(Read<N>(image)) sums[K] = {};
        if constexpr (K > 1) {
          Prefetch<K * N>(image, (upcoming + point) * channels + channel);
          Prefetch<K * N>(samples, (point + 16) * channels + channel);
        }
        for (int corner = 0; corner < count; ++corner) {
          const int32_t pixel = corners.pixel[corner][point];
          if (pixel == kUnread) continue;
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
void Gather(const Batch<Wide<T>>& batch, const Image<T>& image, T* samples) {
  if constexpr (std::is_same_v<T, float>) {
    if (HasFewChannels(batch, image)) {
      return TFOPS_FEW_CHANNELS(image.channels, Gather)(batch, image.data, samples);
    }
  }
  const Corners<Wide<T>> corners(batch);
  const GatherJob<T> job = {corners, image.data, image.channels, batch.upcoming, samples};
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
void Scatter(const Batch<Wide<T>>& batch, const Image<T>& image, const T* grad, Span band,
             Wide<T>* sums) {
  // These additions have another order, so the 16-bit types must take the same path as float.
  if constexpr (std::is_same_v<Wide<T>, float>) {
    if (HasFewChannels(batch, image)) {
      return TFOPS_FEW_CHANNELS(image.channels, SplitAndScatter<T>)(batch, grad, band, sums);
    }
  }
  const Corners<Wide<T>> corners(batch);
  const ScatterJob<T> job = {corners, grad, image.channels, band, sums};
  CoverRuns<kLanes<T>, 4>(job, 0, image.channels);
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

// Sums each corner's pixel times its point's gradient, over the channels.
template <class T>
TFOPS_INLINE void Dot(const Corners<Wide<T>>& corners, const Image<T>& image, const T* grad,
                      Wide<T> (*dots)[kBatch]) {
  const int count = corners.count, points = corners.points;
  const int64_t channels = image.channels, whole = channels - channels % kPartialSums;
  for (int corner = 0; corner < count; ++corner) {  // Slopes reads whole vectors.
    Store<kLanes<T>>(dots[corner] + ((points - 1) & -kLanes<T>), Vector<Wide<T>, kLanes<T>>{});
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

template <class T>
void Slopes(const Batch<Wide<T>>& batch, const Image<T>& image, const T* grad,
            Wide<T> (*slopes)[kBatch]) {
  if constexpr (std::is_same_v<T, float>) {
    if (HasFewChannels(batch, image)) {
      return TFOPS_FEW_CHANNELS(image.channels, Slopes)(batch, image.data, grad, slopes);
    }
  }
  constexpr int N = kLanes<T>;
  alignas(64) Wide<T> dots[kMaxCorners][kBatch];
  for (int axis = 0; axis < batch.axes; ++axis) {
    const Corners<Wide<T>> corners(batch, axis);
    if (axis == 0) Dot(corners, image, grad, dots);  // The axes differ only in their weights.
    for (int i = 0; i < corners.points; i += N) {
      Vector<Wide<T>, N> sum = {};
      for (int corner = 0; corner < corners.count; ++corner) {
        sum = AddUnlessZero(sum, Load<N>(corners.weight[corner] + i), Load<N>(dots[corner] + i));
      }
      Store<N>(slopes[axis] + i, sum);
    }
  }
}
