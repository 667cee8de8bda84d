// The loops of taps.h, compiled once for each instruction set. Each lane is one point.

#include "../common/lane_loops.inc"

using warping::Axis;
using warping::kBatch;
using warping::Padding;
using warping::Taps;

#include "plane_loops.inc"

template <int kAxes, class T>
void SplitAxes(const T* points, int count, T (*values)[kBatch]) {
  SplitPlanes<kAxes>(points, count, values);
  Prefetch<kAxes * kBatch>(points, kAxes * kBatch);
}

// Positions in pixels along one axis. The arithmetic rounds as PyTorch's does, so that "nearest"
// breaks ties in the same way.
template <class T>
class Positions {
 public:
  static constexpr int N = kLanes<T>;
  using Values = Vector<T, N>;

  TFOPS_INLINE explicit Positions(const Axis& axis)
      : is_flow_(axis.is_flow),
        last_(axis.size - 1),
        scale_(axis.scale()),
        edge_(axis.align_corners ? 0 : -0.5),
        round_trip_(std::max(2 * (axis.size - axis.align_corners), 1)) {}

  // The values must fit in an int32.
  static TFOPS_INLINE Values Floor(Values x) {
    const Values whole = Convert<T, N>(Convert<int32_t, N>(x));
    return whole > x ? whole - 1 : whole;
  }

  static TFOPS_INLINE Values RoundHalfToEven(Values x) {
    const Values low = Floor(x), fraction = x - low, even = 2 * Floor((low + 1) * T(0.5));
    return fraction == T(0.5) ? even : fraction > T(0.5) ? low + 1 : low;
  }

  // Removes whole periods of a reflection before anything is rounded. Infinity becomes NaN.
  TFOPS_INLINE Values WithinPeriod(Values coordinates) const {
    const T period = is_flow_ ? round_trip_ : 4;
    if (AllZero(Abs(coordinates) >= period ? Broadcast<N>(T(1)) : Values{})) return coordinates;
    T lanes[N];
    Store<N>(lanes, coordinates);
    for (T& lane : lanes) lane = std::fmod(lane, period);
    return Load<N>(lanes);
  }

  // The result is finite, and far beyond the map for a huge, infinite or NaN coordinate.
  TFOPS_INLINE Values Of(Values coordinates, const T* origins) const {
    const Values far = Broadcast<N>(T(1 << 30)), near = Max(Min(coordinates, far), -far);
    return is_flow_ ? near + Load<N>(origins) : (near + 1) * scale_ + edge_;
  }

  TFOPS_INLINE Values Clamp(Values x, T margin) const {
    return Max(Min(x, Broadcast<N>(last_ + margin)), Broadcast<N>(-margin));
  }

  // Sets `direction` to -1 where the result moves against x, and elsewhere to 1.
  TFOPS_INLINE Values Reflect(Values x, Values* direction) const {
    const Values distance = Abs(x - edge_), one = Broadcast<N>(T(1));
    const Values out = Abs(distance - Floor(distance / round_trip_) * round_trip_);
    const Values back = round_trip_ - out, side = x < edge_ ? -one : one;
    *direction = out > back ? -side : side;
    return Min(out, back) + edge_;
  }

  // 0 at and beyond the outer pixels' centres, and elsewhere `direction`.
  TFOPS_INLINE Values Inside(Values x, Values direction) const {
    return Min(x, last_ - x) > 0 ? direction : Values{};
  }

 private:
  bool is_flow_;
  T last_, scale_, edge_, round_trip_;
};

// Each step has a loop of its own, because the processor overlaps the turns of a short loop.
template <int kTaps, class T, class Real>
class TapFinder {
  using Values = typename Positions<T>::Values;
  static constexpr int N = kLanes<T>;

 public:
  // The pixels' loops read whole vectors of Real.
  TFOPS_INLINE TapFinder(const Axis& axis, const T* coordinates, int count, Taps<Real>* taps)
      : axis_(axis),
        coordinates_(coordinates),
        count_(count + (-count & (kLanes<Real> - 1))),
        taps_(taps) {}

  // Returns the least and the greatest offset of a tap.
  TFOPS_INLINE Span Find(const T* origins, bool with_slopes) {
    if (axis_.padding == Padding::kZeros) Place<Padding::kZeros>(origins);
    if (axis_.padding == Padding::kBorder) Place<Padding::kBorder>(origins);
    if (axis_.padding == Padding::kReflection) Place<Padding::kReflection>(origins);
    const Span offsets = ChoosePixels();
    Weigh(0, taps_->weight);
    if (with_slopes) Weigh(1, taps_->slope);
    return offsets;
  }

 private:
  template <Padding kPadding>
  TFOPS_INLINE void Place(const T* origins) {
    const Positions<T> positions(axis_);
    const Values zero = {}, one = zero + 1;
    for (int i = 0, count = count_; i < count; i += N) {
      Values given = Load<N>(coordinates_ + i), direction = one;
      if (kPadding == Padding::kReflection) given = positions.WithinPeriod(given);
      Values x = positions.Of(given, origins + i);
      if (kTaps < 4 && kPadding != Padding::kZeros) {
        if (kPadding == Padding::kReflection) x = positions.Reflect(x, &direction);
        direction = positions.Inside(x, direction);
        x = positions.Clamp(x, 0);
      } else if (kPadding != Padding::kReflection) {  // From 3 pixels out, every tap is padding.
        const Values near = positions.Clamp(x, 3);
        if (kPadding == Padding::kBorder) direction = near == x ? one : zero;
        x = near;
      }
      Store<N>(fractions_ + i, x);
      Store<N>(factors_[0] + i, given == given ? one : zero);
      Store<N>(factors_[1] + i, given == given ? direction : zero);
    }
  }

  TFOPS_INLINE Span ChoosePixels() {
    const Positions<T> positions(axis_);
    const int32_t stride = axis_.stride;
    const bool reflects = kTaps == 4 && axis_.padding == Padding::kReflection;
    const Values zero = {}, last_pair = zero + T(Max(axis_.size - 2, 0));
    const int32_t step = axis_.size > 1 ? stride : 0;
    auto lowest = Broadcast<N>(INT32_MAX), highest = Broadcast<N>(0);
    for (int i = 0, count = count_; i < count; i += N) {
      const Values x = Load<N>(fractions_ + i);
      const Values low = kTaps == 1 ? positions.RoundHalfToEven(x) : positions.Floor(x);
      Store<N>(fractions_ + i, x - low);
      TFOPS_UNROLL
      for (int tap = 0; tap < (kTaps == 2 ? 1 : kTaps); ++tap) {
        Values index = kTaps == 4 ? low + T(tap - 1) : low, unused;
        if (reflects) index = positions.Reflect(index, &unused);
        const Values inside =
            kTaps == 2 ? Min(Max(index, zero), last_pair) : positions.Clamp(index, 0);
        const auto pixel = Convert<int32_t, N>(inside) * stride;
        Store<N>(moves_[tap] + i, inside - index);
        Store<N>(taps_->pixel[tap] + i, pixel);
        if (kTaps == 2) Store<N>(taps_->pixel[1] + i, pixel + step);
        lowest = Min(lowest, pixel), highest = Max(highest, pixel);
      }
    }
    return {FoldLanes<Fold::kLowest>(lowest),
            FoldLanes<Fold::kHighest>(highest) + (kTaps == 2 ? step : 0)};
  }

  // `more` is 1 for the slopes.
  TFOPS_INLINE void Weigh(int more, Real (*weights)[kBatch]) const {
    T terms[kTaps][kTaps];
    for (int k = 0; k < kTaps * kTaps; ++k)
      terms[k / kTaps][k % kTaps] = axis_.terms[more][k / kTaps][k % kTaps];
    const T* factors = factors_[axis_.derivative + more > 0];
    const Values zero = {}, has_pair = zero + T(axis_.size > 1);
    const bool pads_zeros = axis_.padding == Padding::kZeros;
    for (int i = 0, count = count_; i < count; i += N) {
      Values found[kTaps];
      TFOPS_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        found[tap] = Broadcast<N>(terms[tap][0]);
        TFOPS_UNROLL
        for (int k = 1; k < kTaps; ++k)
          found[tap] = found[tap] * Load<N>(fractions_ + i) + terms[tap][k];
        found[tap] *= Load<N>(factors + i);
      }
      if constexpr (kTaps == 2) {
        const Values move = Load<N>(moves_[0] + i);
        Store<N>(weights[0] + i, move == 0 ? found[0] : move == 1 ? found[1] : zero);
        Store<N>(weights[1] + i, has_pair * (move == 0 ? found[1] : move == -1 ? found[0] : zero));
      } else {
        TFOPS_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) {
          if (pads_zeros) found[tap] = Load<N>(moves_[tap] + i) == 0 ? found[tap] : zero;
          Store<N>(weights[tap] + i, found[tap]);
        }
      }
    }
  }

  const Axis& axis_;
  const T* const coordinates_;
  const int count_;
  Taps<Real>* const taps_;
  alignas(64) T fractions_[kBatch];  // Until ChoosePixels, these are the whole positions.
  // Those of the weights are 0 for NaN. Those of their derivatives are also 0 where a position is
  // stuck at a border, and -1 where it is mirrored.
  alignas(64) T factors_[2][kBatch];
  alignas(64) T moves_[kTaps][kBatch];  // How far a tap, or a linear pair, has moved into the map.
};

template <class T, class Real>
Span FindTaps(const Axis& axis, const T* coordinates, const T* origins, int count, bool with_slopes,
              Taps<Real>* taps) {
  if (axis.taps == 1)
    return TapFinder<1, T, Real>(axis, coordinates, count, taps).Find(origins, with_slopes);
  if (axis.taps == 2)
    return TapFinder<2, T, Real>(axis, coordinates, count, taps).Find(origins, with_slopes);
  return TapFinder<4, T, Real>(axis, coordinates, count, taps).Find(origins, with_slopes);
}
