#include "arithmetic.h"

#include <algorithm>
#include <cfloat>
#include <type_traits>
#include <utility>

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
        const Point pixel = g.PixelOf(position, channel);
        if (position == kNoArgmax) {
          visit(offset, -1);
        } else if (bin.Contains(pixel)) {
          visit(offset, strip.image_offset + (pixel.y * g.width + pixel.x) * g.channels + channel);
        } else {
          return offset;
        }
      }
    }
  }
  return -1;
}

template <class Real>
void Clear(const Sums<Real>& sums) {
  const auto [pixels, count] = sums.RunLength();
  for (int64_t y = sums.tile.rows.begin; y < sums.tile.rows.end; ++y) {
    for (int64_t x = sums.tile.columns.begin; x < sums.tile.columns.end; x += pixels) {
      std::fill_n(sums.At(y, x, sums.tile.channels.begin), count, 0);
    }
  }
}

}  // namespace

template <class T>
void Arithmetic<T>::Pool(const PoolArguments<T>& arguments, Span positions) {
  const auto pool = HasFewChannels(arguments.geometry) ? TFOPS_DISPATCH(PoolAlongRows<T>)
                    : arguments.argmax                 ? TFOPS_DISPATCH(PoolStrips<T, true>)
                                                       : TFOPS_DISPATCH(PoolStrips<T, false>);
  pool(arguments, positions);
}

template <class T>
bool Arithmetic<T>::Scatter(const ScatterArguments<T>& arguments, const BinFinder<Wide<T>>& finder,
                            const Tile& tile, Wide<T>* scratch) {
  const int64_t channels = tile.channels.size();
  Sums<Wide<T>> sums = {tile, scratch, tile.columns.size() * channels, channels};
  if constexpr (std::is_same_v<T, Wide<T>>) {
    if (!scratch) {
      sums = OutputTile(arguments, tile);
      Clear(sums);
    }
  }
  const auto scatter = TFOPS_DISPATCH(ScatterBins<T>);
  bool valid = true;
  finder.ForEachBatch(tile, [&](const PlacedBin* bins, int count) {
    valid &= scatter(arguments, sums, bins, count);
  });
  if (scratch) TFOPS_DISPATCH(MoveTile<T>)(arguments, sums);
  return valid;
}

template <class T>
bool Arithmetic<T>::Gather(const Geometry<Wide<T>>& g, const T* features, const void* argmax,
                           T* pooled, Span strips) {
  const auto copy = [&](int64_t to, int64_t from) { pooled[to] = from < 0 ? T{} : features[from]; };
  return FollowArgmax(g, argmax, strips, copy) < 0;
}

template <class Real>
int64_t FindBadArgmax(const Geometry<Real>& g, const void* argmax) {
  return FollowArgmax(g, argmax, {0, g.strips()}, [](int64_t, int64_t) {});
}

template struct Arithmetic<float>;
template struct Arithmetic<double>;
template struct Arithmetic<Float16>;
template struct Arithmetic<BFloat16>;
template int64_t FindBadArgmax(const Geometry<float>&, const void*);
template int64_t FindBadArgmax(const Geometry<double>&, const void*);

}  // namespace tfops::roi_pool

// For tests, which call it through ctypes.
extern "C" const char* tfops_chosen_isa_name() { return tfops::ChosenIsa().name; }
