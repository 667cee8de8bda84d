#include "pixels.h"

#include <type_traits>
#include <utility>

#define TFOPS_LOOPS "pixels_loops.inc"
#include <tfops/vectors.h>

namespace tfops::warping {

template <class T>
void Pixels<T>::Gather(const Batch<Real>& batch, const Image<T>& image, T* samples) {
  TFOPS_DISPATCH(Gather<T>)(batch, image, samples);
}

template <class T>
void Pixels<T>::Scatter(const Batch<Real>& batch, const Image<T>& image, const T* grad, Span band,
                        Real* sums) {
  TFOPS_DISPATCH(Scatter<T>)(batch, image, grad, band, sums);
}

template <class T>
void Pixels<T>::Slopes(const Batch<Real>& batch, const Image<T>& image, const T* grad,
                       Real (*slopes)[kBatch]) {
  TFOPS_DISPATCH(Slopes<T>)(batch, image, grad, slopes);
}

template struct Pixels<float>;
template struct Pixels<double>;
template struct Pixels<Float16>;
template struct Pixels<BFloat16>;

}  // namespace tfops::warping
