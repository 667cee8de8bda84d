#include "pixels.h"

#define TFOPS_LOOPS "pixels_loops.inc"
#include <tfops/vectors.h>

namespace tfops::warping {

template <class T>
void Pixels<T>::Gather(const Corners<Real>& corners, const Image<T>& image, T* samples) {
  TFOPS_DISPATCH(Gather<T>)(corners, image, samples);
}

template <class T>
void Pixels<T>::Scatter(const Corners<Real>& corners, const T* grad, int64_t channels, Span band,
                        Real* sums) {
  TFOPS_DISPATCH(Scatter<T>)(corners, grad, channels, band, sums);
}

template <class T>
void Pixels<T>::Dot(const Corners<Real>& corners, const Image<T>& image, const T* grad,
                    Real (*dots)[kBatch]) {
  TFOPS_DISPATCH(Dot<T>)(corners, image, grad, dots);
}

template <class T>
void Pixels<T>::WeighDots(const Corners<Real>& corners, const Real (*dots)[kBatch], Real* totals) {
  TFOPS_DISPATCH(WeighDots<Real>)(corners, dots, totals);
}

template <class T>
Span Pixels<T>::Reach(const Corners<Real>& corners) {
  return TFOPS_DISPATCH(Reach<Real>)(corners);
}

template struct Pixels<float>;
template struct Pixels<double>;
template struct Pixels<Float16>;
template struct Pixels<BFloat16>;

}  // namespace tfops::warping
