// The arithmetic on the pixels at a batch's corners. Its vectors run along the channels, and every
// function gives the same bits with any instruction set.

#pragma once

#include <tfops/elements.h>

#include "../common/span.h"
#include "taps.h"

namespace tfops::warping {

template <class T>
struct Image {
  const T* data;
  int64_t pixels, channels;
};

// `samples` or `grad` has the channels of the batch's points.
template <class T>
struct Pixels {
  using Real = Wide<T>;

  // Sets each sample to the weighted sum of its corners.
  static void Gather(const Corners<Real>& corners, const Image<T>& image, T* samples);

  // The transpose of Gather, for the pixels in `band`. `sums` starts at the band's first pixel.
  static void Scatter(const Corners<Real>& corners, const T* grad, int64_t channels, Span band,
                      Real* sums);

  // Sums each corner's pixel times its point's gradient, over the channels.
  static void Dot(const Corners<Real>& corners, const Image<T>& image, const T* grad,
                  Real (*dots)[kBatch]);

  // Sets each point's total to the weighted sum of its dots.
  static void WeighDots(const Corners<Real>& corners, const Real (*dots)[kBatch], Real* totals);

  // The smallest span that has every pixel that is read.
  static Span Reach(const Corners<Real>& corners);
};

}  // namespace tfops::warping
