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

template <class T>
struct Sampling {
  using Real = Wide<T>;

  // to[c] = the weighted sum of channel c.
  static void Gather(const T* map, const Footprint<Real>& pixels, Channels channels, T* to,
                     Hints hints);
  static void GatherWide(const T* map, const Footprint<Real>& pixels, Channels channels, Real* to);

  // The transpose of Gather: adds from[c], weighted, to channel c of each pixel.
  static void Spread(const T* from, const Footprint<Real>& pixels, Channels channels, Real* map);

  static Real Dot(const T* a, const Real* b, int64_t count);

  static void Widen(const T* from, int64_t count, Real* to);
  static void Narrow(const Real* from, int64_t count, T* to);
};

void FinishStreaming();

}  // namespace tfops::sampling
