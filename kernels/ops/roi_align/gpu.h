// RoIAlign on a GPU: what each thread does, and the launchers that queue the threads. Sums use
// std::fma, which gives the host and the GPU the same bits.

#pragma once

#include <cmath>
#include <cstdint>

#include "../common/gpu/placement.h"
#include "gpu_taps.h"

namespace tfops::roi_align {

template <class T, int N>
TFOPS_ANYWHERE void AddWeighted(const T* from, Wide<T> weight, Wide<T> (&sums)[N]) {
  const auto loaded = Pack<T, N>::Load(from);
  for (int i = 0; i < N; ++i) {
    sums[i] = FlushIfDouble(std::fma(weight, FlushIfDouble(Wide<T>(loaded.values[i])), sums[i]));
  }
}

template <class T, int N>
struct MeanOfBin {
  RoiCall<Wide<T>> g;
  Taps<Wide<T>> taps;
  const T* features;
  T* pooled;

  TFOPS_ANYWHERE void operator()(int64_t bin, int64_t pack) const {
    const BinPlace at = taps.placement.PlaceOf(bin);
    Wide<T> sums[N];
    for (Wide<T>& sum : sums) sum = taps.placement.images[at.box] == kBadBox ? NAN : 0;
    taps.ForEachOf(at, g, [&](int64_t pixel, Wide<T> weight) {
      AddWeighted(features + pixel * g.channels + pack * N, weight, sums);
    });
    Pack<T, N>::Store(pooled + bin * g.channels + pack * N, sums);
  }
};

// Each thread takes one channel, so that a warp's atomics fall into one cache line.
template <class T>
struct SpreadBin {
  RoiCall<T> g;
  Taps<T> taps;
  const T* grad;
  T* features_grad;

  TFOPS_ANYWHERE void operator()(int64_t bin, int64_t channel) const {
    const T term = FlushIfDouble(grad[bin * g.channels + channel]);
    taps.ForEachOf(taps.placement.PlaceOf(bin), g, [&](int64_t pixel, T weight) {
      AddAtomically(features_grad + pixel * g.channels + channel, FlushIfDouble(weight * term));
    });
  }
};

template <class T, int N>
struct SumOfBinsOver {
  RoiCall<Wide<T>> g;
  Taps<Wide<T>> taps;
  Coverage coverage;
  const T* grad;
  T* features_grad;

  TFOPS_ANYWHERE void operator()(int64_t number, int64_t pack) const {
    const Placement& placement = taps.placement;
    const Pixel pixel = coverage.PixelAt(number);
    Wide<T> sums[N] = {};
    coverage.ForEachBox(pixel, [&](int64_t box) {
      for (int32_t row = 0; row < placement.rows; ++row) {
        const auto* by_y = taps.OfRow(box, row).Find(pixel.y);
        for (int32_t column = 0; by_y && column < placement.columns; ++column) {
          const auto* by_x = taps.OfColumn(box, column).Find(pixel.x);
          if (!by_x) continue;
          const int64_t bin = placement.NumberOf({box, row, column});
          AddWeighted(grad + bin * g.channels + pack * N, by_y->weight * by_x->weight, sums);
        }
      }
    });
    Pack<T, N>::Store(features_grad + number * g.channels + pack * N, sums);
  }
};

// What one channel adds to the gradient of one coordinate. The taps are those of its derivative.
template <class T>
struct SlopeOfChannel {
  RoiCall<Wide<T>> g;
  Taps<Wide<T>> taps;
  const T *features, *grad;
  double* slopes;  // [boxes, channels]

  TFOPS_ANYWHERE void operator()(int64_t box, int64_t channel) const {
    double slope = 0;
    for (int32_t row = 0; row < taps.placement.rows; ++row) {
      for (int32_t column = 0; column < taps.placement.columns; ++column) {
        Wide<T> change[1] = {};
        taps.ForEachOf({box, row, column}, g, [&](int64_t pixel, Wide<T> weight) {
          AddWeighted(features + pixel * g.channels + channel, weight, change);
        });
        const Wide<T> term =
            grad[taps.placement.NumberOf({box, row, column}) * g.channels + channel];
        slope += FlushIfDouble(change[0] * FlushIfDouble(term));
      }
    }
    slopes[box * g.channels + channel] = slope;
  }
};

template <class Real>
struct SumOfSlopes {
  RoiCall<Real> g;
  const double* slopes;  // Null for a column whose gradient is zero.
  Real* column;

  TFOPS_ANYWHERE void operator()(int64_t box, int64_t) const {
    double sum = ImageOrBad(g, box) == kBadBox ? NAN : 0;
    for (int64_t i = 0; slopes && i < g.channels; ++i) sum += slopes[box * g.channels + i];
    column[box * kRoiColumns] = Flush(sum);
  }
};

template <class T, class Device = DefaultDevice>
struct Launchers {
  using Call = RoiCall<Wide<T>>;

  static void Forward(const Queue& queue, const Call& g, Sampler sampler, const T* features,
                      T* pooled) {
    if (g.boxes == 0 || g.channels == 0) return;
    ForEachPack<Device, MeanOfBin, T>(queue, g.bins(), g.channels, {features, pooled}, g,
                                      MakeTaps<Device>(queue, g, sampler), features, pooled);
  }

  static void Gradient(const Queue& queue, const Call& g, Sampler sampler, const T* grad,
                       T* features_grad) {
    const int64_t pixels = g.images * g.height * g.width;
    if (pixels == 0) return;
    const auto taps = MakeTaps<Device>(queue, g, sampler);
    if constexpr (kSumsAtomically<T>) {
      if (!queue.deterministic) {
        Device::Zero(queue, features_grad, pixels * g.channels * sizeof(T));
        return Device::Run(queue, {g.bins(), g.channels},
                           SpreadBin<T>{g, taps, grad, features_grad});
      }
    }
    ForEachPack<Device, SumOfBinsOver, T>(queue, pixels, g.channels, {grad, features_grad}, g, taps,
                                          Coverage::Of<Device>(queue, g, taps.placement), grad,
                                          features_grad);
  }

  static void BoxGradient(const Queue& queue, const Call& g, Sampler sampler, const T* features,
                          const T* grad, Wide<T>* rois_grad) {
    if (g.boxes == 0) return;
    double* slopes = queue.Scratch<double>(g.boxes * g.channels);
    for (int column = 0; column < kRoiColumns; ++column) {  // Image, x1, y1, x2, y2.
      Sampler moved = sampler;
      Derivative& along = moved.derivatives[column % 2];
      // Between pixels, weights are linear in the corners, so a second derivative is zero.
      const bool has_slope = column > 0 && along == Derivative::kNone;
      if (has_slope) {
        along = column < 3 ? Derivative::kByNearCorner : Derivative::kByFarCorner;
        Device::Run(
            queue, {g.boxes, g.channels},
            SlopeOfChannel<T>{g, MakeTaps<Device>(queue, g, moved), features, grad, slopes});
      }
      Device::Run(queue, {g.boxes, 1},
                  SumOfSlopes<Wide<T>>{g, has_slope ? slopes : nullptr, rois_grad + column});
    }
  }
};

}  // namespace tfops::roi_align
