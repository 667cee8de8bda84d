#include "sampling.h"

#define TFOPS_LOOPS "sampling_loops.inc"
#include <tfops/vectors.h>

namespace tfops::sampling {

template <class T>
void Sampling<T>::Gather(const T* map, const Footprint<Real>& pixels, Channels channels, T* to,
                         Hints hints) {
  if (channels.step != 1) return TFOPS_DISPATCH(GatherApart<T, T>)(map, pixels, channels, to);
  TFOPS_DISPATCH(Gather<T, T>)(map, pixels, channels.count, to, hints);
}

template <class T>
void Sampling<T>::GatherWide(const T* map, const Footprint<Real>& pixels, Channels channels,
                             Real* to) {
  if (channels.step != 1) return TFOPS_DISPATCH(GatherApart<T, Real>)(map, pixels, channels, to);
  TFOPS_DISPATCH(Gather<T, Real>)(map, pixels, channels.count, to, {});
}

template <class T>
void Sampling<T>::Spread(const T* from, const Footprint<Real>& pixels, Channels channels,
                         Real* map) {
  if (channels.step != 1) return TFOPS_DISPATCH(SpreadApart<T>)(from, pixels, channels, map);
  TFOPS_DISPATCH(Spread<T>)(from, pixels, channels.count, map);
}

template <class T>
Wide<T> Sampling<T>::Dot(const T* a, const Real* b, int64_t count) {
  return TFOPS_DISPATCH(Dot<T>)(a, b, count);
}

template <class T>
void Sampling<T>::Widen(const T* from, int64_t count, Real* to) {
  TFOPS_DISPATCH(Copy<T, Real>)(from, count, to);
}

template <class T>
void Sampling<T>::Narrow(const Real* from, int64_t count, T* to) {
  TFOPS_DISPATCH(Copy<Real, T>)(from, count, to);
}

void FinishStreaming() { baseline::FinishStreaming(); }

template struct Sampling<float>;
template struct Sampling<double>;
template struct Sampling<Float16>;
template struct Sampling<BFloat16>;

}  // namespace tfops::sampling
