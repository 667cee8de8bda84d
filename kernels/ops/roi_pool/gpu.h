// ROI pooling on a GPU: what each thread does, and the launchers that queue the threads.

#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "../common/gpu/placement.h"
#include "geometry.h"

namespace tfops::roi_pool {

using namespace gpu;

template <class Real>
struct PlacePooledBins {
  Geometry<Real> g;
  Placement placement;

  TFOPS_ANYWHERE void operator()(int64_t box, int64_t axis) const {
    const int64_t image = ImageOrBad(g, box);
    const int32_t count = axis == 0 ? placement.rows : placement.columns;
    Range* bins = placement.BinsOf(2 * box + axis);
    if (image == kBadBox) {
      for (int32_t i = 0; i < count; ++i) bins[i] = {0, 0};
    } else {
      const BoxSide<Real> side = axis == 0 ? g.Rows(box) : g.Columns(box);
      for (int32_t i = 0; i < count; ++i) {
        const Span pixels = side[i];
        bins[i] = {static_cast<int32_t>(pixels.begin), static_cast<int32_t>(pixels.end)};
      }
    }
    placement.reaches[2 * box + axis] = {bins[0].begin, bins[count - 1].end};
    if (axis == 0) placement.images[box] = image;
  }
};

template <class Device, class Real>
Placement PlacePooled(const Queue& queue, const Geometry<Real>& g) {
  const Placement placement(queue, g);
  Device::Run(queue, {g.boxes, 2}, PlacePooledBins<Real>{g, placement});
  return placement;
}

template <class T, int N>
struct MaxOfBin {
  Geometry<Wide<T>> g;
  Placement placement;
  const T* features;
  T* pooled;
  void* argmax;

  TFOPS_ANYWHERE void operator()(int64_t bin, int64_t pack) const {
    const BinPlace at = placement.PlaceOf(bin);
    const int64_t image = placement.images[at.box];
    const Range rows = placement.Row(at.box, at.row), columns = placement.Column(at.box, at.column);
    const bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
    Wide<T> best[N];
    int32_t winner[N];
    for (int i = 0; i < N; ++i) {
      best[i] = image == kBadBox ? NAN : is_empty ? 0 : -FLT_MAX;
      winner[i] = kNoArgmax;
    }
    const int32_t width = g.width;
    const int64_t first = image * g.image_size() + pack * N;
    for (int32_t y = rows.begin; y < rows.end; ++y) {
      for (int32_t pixel = y * width + columns.begin; pixel < y * width + columns.end; ++pixel) {
        const auto loaded = Pack<T, N>::Load(features + (first + pixel * g.channels));
        for (int i = 0; i < N; ++i) {
          const Wide<T> value = loaded.values[i];
          const bool wins = IsGreaterUnflushed(value, best[i]);
          winner[i] = wins ? pixel : winner[i];
          best[i] = wins ? value : best[i];
        }
      }
    }
    const int64_t offset = bin * g.channels + pack * N;
    Pack<T, N>::Store(pooled + offset, best);
    if (argmax && g.short_argmax()) {
      Pack<uint16_t, N>::Store(static_cast<uint16_t*>(argmax) + offset, winner);
    } else if (argmax) {
      Pack<int32_t, N>::Store(static_cast<int32_t*>(argmax) + offset, winner);
    }
  }
};

// The offset in the features that an element of argmax names. It is negative if the box is bad,
// or if argmax names no pixel of the map.
template <class Real>
TFOPS_ANYWHERE int64_t OffsetOfMax(const Geometry<Real>& g, int64_t image, int32_t pixel,
                                   int64_t channel) {
  if (image == kBadBox || pixel < 0 || pixel >= g.height * g.width) return -1;
  return image * g.image_size() + pixel * g.channels + channel;
}

// Each thread takes one channel, so that atomics to the same pixel merge. This short kernel uses no
// Placement, which saves it a second launch.
template <class T>
struct AddToMax {
  Geometry<T> g;
  const T* grad;
  const void* argmax;
  T* features_grad;

  TFOPS_ANYWHERE void operator()(int64_t bin, int64_t channel) const {
    const int64_t image = ImageOrBad(g, bin / (g.pooled_height * g.pooled_width));
    const int64_t from = bin * g.channels + channel;
    const int64_t to = OffsetOfMax(g, image, g.ReadArgmax(argmax, from), channel);
    if (to >= 0) AddAtomically(features_grad + to, grad[from]);
  }
};

template <class T, int N>
struct SumOfBinsWon {
  Geometry<Wide<T>> g;
  Coverage coverage;
  const T* grad;
  const void* argmax;
  T* features_grad;

  TFOPS_ANYWHERE void operator()(int64_t number, int64_t pack) const {
    const Placement& placement = coverage.placement;
    const Pixel pixel = coverage.PixelAt(number);
    const int32_t own = pixel.y * g.width + pixel.x;
    Wide<T> sums[N] = {};
    coverage.ForEachBox(pixel, [&](int64_t box) {
      for (int32_t row = 0; row < placement.rows; ++row) {
        if (!placement.Row(box, row).Contains(pixel.y)) continue;
        for (int32_t column = 0; column < placement.columns; ++column) {
          if (!placement.Column(box, column).Contains(pixel.x)) continue;
          const int64_t offset = placement.NumberOf({box, row, column}) * g.channels + pack * N;
          if (g.short_argmax()) {
            Add<uint16_t>(offset, own, sums);
          } else {
            Add<int32_t>(offset, own, sums);
          }
        }
      }
    });
    Pack<T, N>::Store(features_grad + number * g.channels + pack * N, sums);
  }

  template <class Index>
  TFOPS_ANYWHERE void Add(int64_t offset, int32_t own, Wide<T> (&sums)[N]) const {
    const auto winners = Pack<Index, N>::Load(static_cast<const Index*>(argmax) + offset);
    const auto terms = Pack<T, N>::Load(grad + offset);
    for (int i = 0; i < N; ++i) {
      if (winners.values[i] == own) sums[i] = AddUnflushed(sums[i], Wide<T>(terms.values[i]));
    }
  }
};

template <class T>
struct PickMax {
  Geometry<Wide<T>> g;
  const T* features;
  const void* argmax;
  T* pooled;

  TFOPS_ANYWHERE void operator()(int64_t bin, int64_t channel) const {
    const int64_t image = ImageOrBad(g, bin / (g.pooled_height * g.pooled_width));
    const int64_t to = bin * g.channels + channel;
    const int64_t from = OffsetOfMax(g, image, g.ReadArgmax(argmax, to), channel);
    pooled[to] = from >= 0 ? features[from] : T(image == kBadBox ? NAN : 0);
  }
};

template <class T, class Device = DefaultDevice>
struct Launchers {
  using Call = Geometry<Wide<T>>;

  // `argmax` may be null.
  static void Forward(const Queue& queue, const Call& g, const T* features, T* pooled,
                      void* argmax) {
    if (g.boxes == 0 || g.channels == 0) return;
    ForEachPack<Device, MaxOfBin, T>(queue, g.bins(), g.channels, {features, pooled, argmax}, g,
                                     PlacePooled<Device>(queue, g), features, pooled, argmax);
  }

  static void Gradient(const Queue& queue, const Call& g, const T* grad, const void* argmax,
                       T* features_grad) {
    const int64_t pixels = g.images * g.height * g.width;
    if (pixels == 0) return;
    if constexpr (kSumsAtomically<T>) {
      if (!queue.deterministic) {
        Device::Zero(queue, features_grad, pixels * g.channels * sizeof(T));
        return Device::Run(queue, {g.bins(), g.channels},
                           AddToMax<T>{g, grad, argmax, features_grad});
      }
    }
    const auto coverage = Coverage::Of<Device>(queue, g, PlacePooled<Device>(queue, g));
    ForEachPack<Device, SumOfBinsWon, T>(queue, pixels, g.channels, {grad, argmax, features_grad},
                                         g, coverage, grad, argmax, features_grad);
  }

  static void Gather(const Queue& queue, const Call& g, const T* features, const void* argmax,
                     T* pooled) {
    Device::Run(queue, {g.bins(), g.channels}, PickMax<T>{g, features, argmax, pooled});
  }
};

}  // namespace tfops::roi_pool
