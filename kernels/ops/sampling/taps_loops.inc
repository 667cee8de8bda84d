// The loops of taps.h, compiled once for each instruction set. Each lane is one point.

#include "../common/lane_loops.inc"

using warping::Axis;
using warping::Corners;
using warping::kBatch;
using warping::Padding;
using warping::Polynomial;
using warping::Taps;

// The compiler makes shuffles of the first loop, since it knows the stride and the count.
template <class T>
void SplitAxes(const T* __restrict points, int axes, int count, T (*__restrict values)[kBatch]) {
  if (count == kBatch && axes == 2) {
    for (int i = 0; i < kBatch; ++i) values[0][i] = points[2 * i], values[1][i] = points[2 * i + 1];
    return;
  }
  for (int axis = 0; axis < axes; ++axis) {
    for (int i = 0; i < count; ++i) values[axis][i] = points[i * axes + axis];
    for (int i = count; i % kLanes<float> != 0; ++i) values[axis][i] = 0;
  }
}

template <class Real, class T>
void JoinAxes(const Real (*__restrict values)[kBatch], int axes, int count, T* __restrict points) {
  if (count == kBatch && axes == 2) {
    for (int i = 0; i < kBatch; ++i) points[2 * i] = values[0][i], points[2 * i + 1] = values[1][i];
    return;
  }
  for (int axis = 0; axis < axes; ++axis) {
    for (int i = 0; i < count; ++i) points[i * axes + axis] = values[axis][i];
  }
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
        scale_(warping::Scale(axis)),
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

  // The result is finite, and far beyond the map for a huge or infinite coordinate.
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

template <int kTaps, class T, class Real>
TFOPS_INLINE void FindEachTap(const Axis& axis, const T* coordinates, const T* origins, int count,
                              bool with_slopes, Taps<Real>* taps) {
  using Values = typename Positions<T>::Values;
  constexpr int N = kLanes<T>;
  const Positions<T> positions(axis);
  const bool reflects = axis.padding == Padding::kReflection;
  const bool pads_zeros = axis.padding == Padding::kZeros;
  const int32_t stride = axis.stride;
  const Values zero = {}, one = zero + 1;
  count += -count & (kLanes<Real> - 1);  // FindCorners reads whole vectors of Real.

  // A direction is 0 where the position is stuck at a border, so the weights have no slope.
  alignas(64) T lows[kBatch], fractions[kBatch], factors[kBatch], directions[kBatch];
  for (int i = 0; i < count; i += N) {
    Values given = Load<N>(coordinates + i), direction = one;
    if (reflects) given = positions.WithinPeriod(given);
    Values x = positions.Of(given == given ? given : zero, origins + i);
    if (kTaps < 4 && !pads_zeros) {
      if (reflects) x = positions.Reflect(x, &direction);
      direction = positions.Inside(x, direction);
      x = positions.Clamp(x, 0);
    } else if (!reflects) {  // From 3 pixels out, every tap is padding.
      const Values near = positions.Clamp(x, 3);
      direction = near == x ? one : zero;
      x = near;
    }
    const Values low = kTaps == 1 ? positions.RoundHalfToEven(x) : positions.Floor(x);
    Store<N>(lows + i, low);
    Store<N>(fractions + i, x - low);
    Store<N>(factors + i, given == given ? one : zero);
    Store<N>(directions + i, given == given ? direction : zero);
  }

  for (int tap = 0; tap < kTaps; ++tap) {
    const T step = tap - (kTaps == 4);
    alignas(64) T counted[kBatch];  // 0 for a tap that is a zero of the padding, and otherwise 1.
    for (int i = 0; i < count; i += N) {
      Values index = Load<N>(lows + i) + step, unused;
      if (kTaps == 4 && reflects) index = positions.Reflect(index, &unused);
      const Values inside = positions.Clamp(index, 0);
      Store<N>(taps->pixel[tap] + i, Convert<int32_t, N>(inside) * stride);
      Store<N>(counted + i, pads_zeros ? (inside == index ? one : zero) : one);
    }
    for (int more = 0; more <= with_slopes; ++more) {
      const int order = axis.derivative + more;
      const Polynomial<T> weight(axis, tap, order);
      const T* factor = order > 0 ? directions : factors;
      Real* weights = more ? taps->slope[tap] : taps->weight[tap];
      for (int i = 0; i < count; i += N) {
        const Values t = Load<N>(fractions + i);
        Values sum = Broadcast<N>(weight.terms[4 - kTaps]);
        TFOPS_UNROLL
        for (int term = 5 - kTaps; term < 4; ++term) sum = sum * t + weight.terms[term];
        Store<N>(weights + i, sum * Load<N>(factor + i) * Load<N>(counted + i));
      }
    }
  }
}

template <class T, class Real>
void FindTaps(const Axis& axis, const T* coordinates, const T* origins, int count, bool with_slopes,
              Taps<Real>* taps) {
  if (axis.taps == 1) FindEachTap<1>(axis, coordinates, origins, count, with_slopes, taps);
  if (axis.taps == 2) FindEachTap<2>(axis, coordinates, origins, count, with_slopes, taps);
  if (axis.taps == 4) FindEachTap<4>(axis, coordinates, origins, count, with_slopes, taps);
}

// The corners are in the order of their pixels, so x changes fastest.
template <class Real, int kAxes>
void FindCorners(const Taps<Real>* taps, int taps_per_axis, int count, int sloped, bool mark_unread,
                 Corners<Real>* corners) {
  constexpr int N = kLanes<Real>;
  const int bits = taps_per_axis / 2;
  corners->count = 1 << (bits * kAxes);
  corners->points = count;
  for (int corner = 0; corner < corners->count; ++corner) {
    const int32_t* pixels[kAxes];
    const Real* weights[kAxes];
    TFOPS_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      const int tap = corner >> (bits * axis) & (taps_per_axis - 1);
      pixels[axis] = taps[axis].pixel[tap];
      weights[axis] = axis == sloped ? taps[axis].slope[tap] : taps[axis].weight[tap];
    }
    for (int i = 0; i < count; i += N) {
      auto pixel = Load<N>(pixels[0] + i);
      auto weight = Load<N>(weights[0] + i);
      TFOPS_UNROLL
      for (int axis = 1; axis < kAxes; ++axis) {
        pixel += Load<N>(pixels[axis] + i);
        weight *= Load<N>(weights[axis] + i);
      }
      auto marked = Convert<LaneInt<Real>, N>(pixel);
      const auto unread = Broadcast<N>(LaneInt<Real>{warping::kUnread});
      if (mark_unread) marked = weight == 0 ? unread : marked;
      Store<N>(corners->pixel[corner] + i, marked);
      Store<N>(corners->weight[corner] + i, weight);
    }
  }
}
