#include "arithmetic.h"

#include <algorithm>
#include <cfloat>
#include <optional>

#define TFOPS_LOOPS "loops.inc"
#include <tfops/vectors.h>

namespace tfops::roi_pool {
namespace {

// Calls visit(offset in pooled, offset in features or -1) for each element of `strips`.
// Stops at an argmax outside its bin and returns its offset; otherwise returns -1.
template <class Real, class Visit>
int64_t FollowArgmax(const Geometry<Real>& g, const void* argmax, Span strips, Visit visit) {
  for (int64_t number = strips.begin; number < strips.end; ++number) {
    const Strip<Real> strip = g.StripAt(number);
    int64_t offset = strip.offset;
    for (int64_t column = 0; column < g.pooled_width; ++column) {
      const Bin bin = strip[column];
      for (int64_t channel = 0; channel < g.channels; ++channel, ++offset) {
        const int32_t position = g.ReadArgmax(argmax, offset);
        const int64_t pixel = g.PixelOf(position, channel, bin);
        if (pixel < 0 && position != kNoArgmax) return offset;
        visit(offset, pixel < 0 ? -1 : strip.image_offset + pixel * g.channels + channel);
      }
    }
  }
  return -1;
}

}  // namespace

template <class T>
void Arithmetic<T>::Pool(const PoolArguments<T>& arguments, Span positions) {
  TFOPS_DISPATCH(Pool<T>)(arguments, positions);
}

template <class T>
bool Arithmetic<T>::Scatter(const ScatterArguments<T>& arguments, const Tile& tile,
                            Wide<T>* scratch) {
  return TFOPS_DISPATCH(ScatterTile<T>)(arguments, tile, scratch);
}

template <class T>
bool Arithmetic<T>::Gather(const Geometry<Wide<T>>& g, const T* features, const void* argmax,
                           T* pooled, Span strips) {
  const auto copy = [&](int64_t to, int64_t from) { pooled[to] = from < 0 ? T{} : features[from]; };
  return FollowArgmax(g, argmax, strips, copy) < 0;
}

template <class T>
int64_t Arithmetic<T>::FindBadArgmax(const Geometry<Wide<T>>& g, const void* argmax) {
  return FollowArgmax(g, argmax, {0, g.strips()}, [](int64_t, int64_t) {});
}

template struct Arithmetic<float>;
template struct Arithmetic<double>;
template struct Arithmetic<Float16>;
template struct Arithmetic<BFloat16>;

}  // namespace tfops::roi_pool

// For tests, which call it through ctypes.
extern "C" const char* tfops_chosen_isa_name() { return tfops::ChosenIsa().name; }
