// Weighted sums of a map's pixels, across its channels: the arithmetic of every op that
// interpolates or averages. Every function gives the same bits with any instruction set.

#pragma once

#include <tfops/elements.h>

#include <cstdint>
#include <type_traits>

namespace tfops::sampling {

// False for the 16-bit types, which are summed in float.
template <class T>
constexpr bool kIsWide = std::is_same_v<T, Wide<T>>;

// A tap is one row or one column of a map, given by its offset in elements, with a weight.
template <class Real>
struct Tap {
  int64_t offset;
  Real weight;
};

template <class Real>
struct Taps {
  const Tap<Real>* first;
  const Tap<Real>* last;

  const Tap<Real>* begin() const { return first; }
  const Tap<Real>* end() const { return last; }
  bool empty() const { return first == last; }
};

// The pixels where these rows and columns cross. A pixel's weight is its row's times its column's.
template <class Real>
struct Footprint {
  Taps<Real> rows, columns;

  // Pixels that form no grid are given as the rows of a single column.
  static Footprint Listing(Taps<Real> pixels) { return {pixels, {&kWhole, &kWhole + 1}}; }
  static Footprint OnePixel() { return Listing({&kWhole, &kWhole + 1}); }

  static constexpr Tap<Real> kWhole = {0, 1};
};

// A choice of `count` of the map's channels, `step` apart.
struct Channels {
  int64_t count, step = 1;
};

// These speed up tensors that are larger than the caches, and change no result.
struct Hints {
  int64_t ahead = 0;  // If not 0, prefetch the map this many elements ahead.
  // Write past the caches. Both ends of the result must be aligned to 64 bytes, and
  // FinishStreaming must follow.
  bool stream = false;
};

// No instruction set has more lanes than this.
constexpr int64_t kMostLanes = 16;

template <class T>
struct Sampling {
  using Real = Wide<T>;

  // to[c] = the weighted sum of channel c, plus earlier[c] if that is given. Each column is summed
  // first, so summing the rows and then the columns in two calls gives the same bits.
  static void Gather(const T* map, const Footprint<Real>& pixels, Channels channels, T* to,
                     Hints hints = {}, const Real* earlier = nullptr);
  static void GatherWide(const T* map, const Footprint<Real>& pixels, Channels channels, Real* to,
                         Hints hints = {}, const Real* earlier = nullptr);

  static Real Dot(const T* a, const Real* b, int64_t count);

  static void Widen(const T* from, int64_t count, Real* to);
  // With `stream`, it writes past the caches at any alignment, and FinishStreaming must follow.
  static void Narrow(const Real* from, int64_t count, T* to, bool stream = false);
};

// The transpose of Gather: adds from[c], weighted, to channel c of each pixel.
template <class Real>
void Spread(const Real* from, const Footprint<Real>& pixels, Channels channels, Real* map);

// Returns the values in their wide type. Only the 16-bit types use the `room` for a copy.
template <class T>
const Wide<T>* Widened(const T* values, int64_t count, [[maybe_unused]] Wide<T>* room) {
  if constexpr (kIsWide<T>) {
    return values;
  } else {
    Sampling<T>::Widen(values, count, room);
    return room;
  }
}

// to[column * to_stride + row] = from[row * from_stride + column]. It moves whole squares, so both
// buffers need room for `rows` and `columns` rounded up to kMostLanes.
template <class Real>
void Transpose(const Real* from, int64_t from_stride, int64_t rows, int64_t columns, Real* to,
               int64_t to_stride);

void FinishStreaming();

}  // namespace tfops::sampling
