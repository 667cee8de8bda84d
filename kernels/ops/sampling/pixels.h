// The arithmetic on the pixels that a batch reads. Every function gives the same bits with any
// instruction set.

#pragma once

#include <tfops/elements.h>

#include "../common/span.h"
#include "taps.h"

namespace tfops::warping {

template <class T>
struct Image {
  const T* data;
  int64_t pixels, width, channels;
};

// `samples` or `grad` has the channels of the batch's points.
template <class T>
struct Pixels {
  using Real = Wide<T>;

  // Sets each sample to the weighted sum of its pixels.
  static void Gather(const Batch<Real>& batch, const Image<T>& image, T* samples);

  // The transpose of Gather, for the whole rows in `band`. `sums` starts at the band's first pixel.
  static void Scatter(const Batch<Real>& batch, const Image<T>& image, const T* grad, Span band,
                      Real* sums);

  // For each axis, the derivative of each sample times its gradient. The batch needs its slopes.
  static void Slopes(const Batch<Real>& batch, const Image<T>& image, const T* grad,
                     Real (*slopes)[kBatch]);
};

}  // namespace tfops::warping
