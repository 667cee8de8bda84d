// The vector loops of farthest point sampling. Each Add function takes the latest pick, lowers the
// other points' distances, and returns the farthest one. kDims is 3, or else 0 for any number of
// dimensions and any magnification.

#include "../common/lane_loops.inc"

using points::farthest::Buckets;
using points::farthest::Candidate;
using points::farthest::kBucketSize;
using points::farthest::kFanOut;

template <class T>
using Reals = Vector<T, kLanes<T>>;

template <Fold kFold, int kCount, class T>
TFOPS_INLINE T ExtremeOf(const T* values) {
  constexpr int N = kLanes<T>;
  Reals<T> best = Load<N>(values);
  TFOPS_UNROLL
  for (int i = N; i < kCount; i += N) {
    best =
        kFold == Fold::kHighest ? Max(best, Load<N>(values + i)) : Min(best, Load<N>(values + i));
  }
  return FoldLanes<kFold>(best);
}

// Returns the candidate with the lowest index among those at this distance.
template <int kCount, class T>
TFOPS_INLINE Candidate<T> FirstAt(T distance, const T* distances, const LaneInt<T>* indices) {
  constexpr int N = kLanes<T>;
  const auto none = Broadcast<N>(LaneInt<T>{INT32_MAX});
  auto lowest = none;
  TFOPS_UNROLL
  for (int i = 0; i < kCount; i += N) {
    lowest = Min(lowest, Load<N>(distances + i) == distance ? Load<N>(indices + i) : none);
  }
  return {distance, FoldLanes<Fold::kLowest>(lowest)};
}

template <class T>
TFOPS_INLINE Candidate<T> FirstInBucket(const Buckets<T>& buckets, int64_t bucket, T distance) {
  const int64_t first = bucket * kBucketSize;
  return FirstAt<kBucketSize>(distance, buckets.distances + first, buckets.indices + first);
}

// Adds one axis to a squared distance. Points and boxes share it, so they round alike.
template <int kDims, class T>
TFOPS_INLINE void AddSquare(Reals<T>& sum, int64_t axis, Reals<T> difference, T magnification) {
  if constexpr (kDims == 0) difference *= magnification;
  sum = kDims != 0 && axis == 0 ? difference * difference : sum + difference * difference;
}

// Returns the largest distance in each lane.
template <int kDims, class T>
TFOPS_INLINE Reals<T> LowerDistances(const Buckets<T>& buckets, int64_t bucket, const T* pick) {
  constexpr int N = kLanes<T>, kAtOnce = 4;
  const int64_t dims = kDims ? kDims : buckets.dims;
  const T* coordinates = buckets.coordinates + bucket * dims * kBucketSize;
  T* distances = buckets.distances + bucket * kBucketSize;
  Reals<T> largest = {};
  for (int first = 0; first < kBucketSize; first += kAtOnce * N) {
    Reals<T> sums[kAtOnce] = {};
#pragma GCC unroll 3
    for (int64_t axis = 0; axis < dims; ++axis) {
      TFOPS_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const auto along = Load<N>(coordinates + axis * kBucketSize + first + i * N);
        AddSquare<kDims>(sums[i], axis, pick[axis] - along, buckets.magnification);
      }
    }
    TFOPS_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      sums[i] = Min(sums[i], Load<N>(distances + first + i * N));
      Store<N>(distances + first + i * N, sums[i]);
    }
    const auto these = Max(Max(sums[0], sums[1]), Max(sums[2], sums[3]));
    largest = first == 0 ? these : Max(largest, these);
  }
  return largest;
}

// Brute force, for buckets that hold the points in their own order.
template <int kDims, class T>
Candidate<T> AddToAll(const Buckets<T>& shared, const T* point) {
  constexpr int N = kLanes<T>;
  // Stores cannot change local copies, which therefore stay in registers.
  const Buckets<T> buckets = shared;
  T copy[kDims + 1];
  std::memcpy(copy, point, kDims * sizeof(T));

  Reals<T> largest = {};
  Vector<LaneInt<T>, N> holders = {};
  for (LaneInt<T> bucket = 0; bucket < buckets.count; ++bucket) {
    const auto these = LowerDistances<kDims>(buckets, bucket, kDims ? copy : point);
    holders = these > largest ? Broadcast<N>(bucket) : holders;
    largest = Max(largest, these);
  }
  const T distance = FoldLanes<Fold::kHighest>(largest);
  holders = largest == distance ? holders : Broadcast<N>(LaneInt<T>{INT32_MAX});
  return FirstInBucket(buckets, FoldLanes<Fold::kLowest>(holders), distance);
}

// Visits only the children whose box is nearer than their farthest point. Rounding keeps the order
// of numbers, so no point comes out nearer than its box, and the result is that of brute force.
template <int kDims, class T>
Candidate<T> AddToNode(const Buckets<T>& buckets, int level, int64_t place, const T* pick) {
  constexpr int N = kLanes<T>;
  const int64_t node = buckets.first_node[level] + place, dims = kDims ? kDims : buckets.dims;
  const T* boxes = buckets.BoxesOf(node);
  T* distances = buckets.child_distances + node * kFanOut;
  LaneInt<T>* indices = buckets.child_indices + node * kFanOut;

  // The children to visit are listed without a branch, which would often be mispredicted.
  LaneInt<T> is_near[kFanOut];
  for (int first = 0; first < kFanOut; first += N) {
    Reals<T> sum = {};
    for (int64_t axis = 0; axis < dims; ++axis) {
      const T* low = boxes + axis * 2 * kFanOut + first;
      const auto nearest = Min(Max(Broadcast<N>(pick[axis]), Load<N>(low)), Load<N>(low + kFanOut));
      AddSquare<kDims>(sum, axis, pick[axis] - nearest, buckets.magnification);
    }
    Store<N>(is_near + first, sum < Load<N>(distances + first));
  }
  int near[kFanOut], count = 0;
  TFOPS_UNROLL
  for (int child = 0; child < kFanOut; ++child) {
    near[count] = child;
    count -= is_near[child];
  }

  for (int i = 0; i < count; ++i) {
    const int64_t child = place * kFanOut + near[i];
    const Candidate<T> best =
        level > 0
            ? AddToNode<kDims>(buckets, level - 1, child, pick)
            : FirstInBucket(buckets, child,
                            FoldLanes<Fold::kHighest>(LowerDistances<kDims>(buckets, child, pick)));
    distances[near[i]] = best.distance;
    indices[near[i]] = best.index;
  }
  return FirstAt<kFanOut>(ExtremeOf<Fold::kHighest, kFanOut>(distances), distances, indices);
}

template <int kDims, class T>
Candidate<T> AddPick(const Buckets<T>& buckets, const T* pick) {
  return buckets.height == 0 ? AddToAll<kDims>(buckets, pick)
                             : AddToNode<kDims>(buckets, buckets.height - 1, 0, pick);
}

// Builds the tree over buckets that have just been filled.
template <class T>
void FitBoxes(const Buckets<T>& buckets) {
  const int64_t dims = buckets.dims;
  int64_t children = buckets.count;
  for (int level = 0; level < buckets.height; ++level) {
    const int64_t first = buckets.first_node[level], width = buckets.first_node[level + 1] - first;
    for (int64_t place = 0; place < width * kFanOut; ++place) {
      const int64_t child = Min(place, children - 1);  // The padding repeats the last box.
      T* low = buckets.BoxesOf(first + place / kFanOut) + place % kFanOut;
      for (int64_t axis = 0; axis < dims; ++axis, low += 2 * kFanOut) {
        if (level == 0) {
          const T* along = buckets.coordinates + (child * dims + axis) * kBucketSize;
          low[0] = ExtremeOf<Fold::kLowest, kBucketSize>(along);
          low[kFanOut] = ExtremeOf<Fold::kHighest, kBucketSize>(along);
        } else {
          const T* lows =
              buckets.BoxesOf(buckets.first_node[level - 1] + child) + axis * 2 * kFanOut;
          low[0] = ExtremeOf<Fold::kLowest, kFanOut>(lows);
          low[kFanOut] = ExtremeOf<Fold::kHighest, kFanOut>(lows + kFanOut);
        }
      }
      buckets.child_distances[first * kFanOut + place] = place < children ? __builtin_inf() : 0;
      buckets.child_indices[first * kFanOut + place] = 0;
    }
    children = width;
  }
}

template <class T>
T LargestMagnitude(const T* values, int64_t count) {
  constexpr int N = kLanes<T>;
  Reals<T> lanes = {};
  int64_t i = 0;
  for (; i + N <= count; i += N) lanes = Max(lanes, Abs(Load<N>(values + i)));
  T largest = FoldLanes<Fold::kHighest>(lanes);
  for (; i < count; ++i) largest = Max(largest, Abs(values[i]));
  return largest;
}
