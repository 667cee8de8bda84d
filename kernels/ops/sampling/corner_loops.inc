// The corners of a batch's points, which are all the combinations of their taps.

constexpr int kMaxCorners = 16;
constexpr int32_t kUnread = -1;

// The weights of one tap, or their slopes if the axis is `sloped`.
template <class Real>
TFOPS_INLINE const Real* WeightsOf(const Batch<Real>& batch, int axis, int tap, int sloped) {
  return axis == sloped ? batch.along[axis].slope[tap] : batch.along[axis].weight[tap];
}

template <class Values>
TFOPS_INLINE Values AddUnlessZero(Values sum, Values weight, Values value) {
  return weight == 0 ? sum : sum + weight * value;
}

// The corners are in the order of their pixels, so x changes fastest.
template <class Real>
struct Corners {
  int count, points;
  alignas(64) int32_t pixel[kMaxCorners][kBatch];
  alignas(64) Real weight[kMaxCorners][kBatch];

  // The weights are differentiated along `sloped`. If that is -1 they are not, and a corner whose
  // weight is 0 gets the pixel kUnread.
  __attribute__((noinline)) explicit Corners(const Batch<Real>& batch, int sloped = -1) {
    constexpr int N = kLanes<Real>;
    const int axes = batch.axes, bits = batch.taps / 2, last_tap = batch.taps - 1;
    const auto unread = Broadcast<N>(LaneInt<Real>{kUnread});
    count = 1 << (bits * axes);
    points = batch.points;
    for (int corner = 0; corner < count; ++corner) {
      const int x = corner & last_tap, y = corner >> bits & last_tap, z = corner >> 2 * bits;
      for (int i = 0, end = points; i < end; i += N) {
        auto pixels = Load<N>(batch.along[0].pixel[x] + i) + Load<N>(batch.along[1].pixel[y] + i);
        auto weights = Load<N>(WeightsOf(batch, 0, x, sloped) + i) *
                       Load<N>(WeightsOf(batch, 1, y, sloped) + i);
        if (axes == 3) {
          pixels += Load<N>(batch.along[2].pixel[z] + i);
          weights *= Load<N>(WeightsOf(batch, 2, z, sloped) + i);
        }
        auto marked = Convert<LaneInt<Real>, N>(pixels);
        if (sloped < 0) marked = weights == 0 ? unread : marked;
        Store<N>(pixel[corner] + i, marked);
        Store<N>(weight[corner] + i, weights);
      }
    }
  }
};
