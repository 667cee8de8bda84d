#include "sampling.h"

#include <utility>

#define TFOPS_LOOPS "sampling_loops.inc"
#include <tfops/vectors.h>

namespace tfops::sampling {

template <class T>
void Sampling<T>::Gather(const T* map, const Footprint<Real>& pixels, Channels channels, T* to,
                         Hints hints, const Real* earlier) {
  TFOPS_DISPATCH(Gather<T, T>)(map, pixels, channels, to, hints, earlier);
}

template <class T>
void Sampling<T>::GatherWide(const T* map, const Footprint<Real>& pixels, Channels channels,
                             Real* to, Hints hints, const Real* earlier) {
  TFOPS_DISPATCH(Gather<T, Real>)(map, pixels, channels, to, hints, earlier);
}

template <class T>
Wide<T> Sampling<T>::Dot(const T* a, const Real* b, int64_t count) {
  return TFOPS_DISPATCH(Dot<T>)(a, b, count);
}

template <class T>
void Sampling<T>::Widen(const T* from, int64_t count, Real* to) {
  TFOPS_DISPATCH(Copy<T, Real>)(from, count, to, /*stream=*/false);
}

template <class T>
void Sampling<T>::Narrow(const Real* from, int64_t count, T* to, bool stream) {
  TFOPS_DISPATCH(Copy<Real, T>)(from, count, to, stream);
}

template <class Real>
void Spread(const Real* from, const Footprint<Real>& pixels, Channels channels, Real* map) {
  TFOPS_DISPATCH(Spread<Real>)(from, pixels, channels, map);
}

template <class Real>
void Transpose(const Real* from, int64_t from_stride, int64_t rows, int64_t columns, Real* to,
               int64_t to_stride) {
  TFOPS_DISPATCH(Transpose<Real>)(from, from_stride, rows, columns, to, to_stride);
}

void FinishStreaming() { baseline::FinishStreaming(); }

template struct Sampling<float>;
template struct Sampling<double>;
template struct Sampling<Float16>;
template struct Sampling<BFloat16>;
template void Spread(const float*, const Footprint<float>&, Channels, float*);
template void Spread(const double*, const Footprint<double>&, Channels, double*);
template void Transpose(const float*, int64_t, int64_t, int64_t, float*, int64_t);
template void Transpose(const double*, int64_t, int64_t, int64_t, double*, int64_t);

}  // namespace tfops::sampling
