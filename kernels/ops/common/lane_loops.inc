// Magnitudes, and reductions across a vector's lanes. Include it in a file of TFOPS_LOOPS.

template <class Values>
TFOPS_INLINE Values Abs(Values values) {
  return Max(values, -values);
}

enum class Fold { kLowest, kHighest, kSum };

// Combines the lower half of the lanes with the upper half, until `kKept` lanes are left. One lane
// is returned as a plain number.
template <Fold kFold, int kKept = 1, class Values>
TFOPS_INLINE auto FoldLanes(Values lanes) {
  using T = std::decay_t<decltype(lanes[0])>;
  constexpr int N = sizeof lanes / sizeof(T);
  if constexpr (N == kKept) {
    return lanes;
  } else {
    std::conditional_t<N == 2, T, Vector<T, N / 2>> halves[2];
    std::memcpy(halves, &lanes, sizeof lanes);
    if constexpr (kFold == Fold::kLowest) halves[0] = Min(halves[0], halves[1]);
    if constexpr (kFold == Fold::kHighest) halves[0] = Max(halves[0], halves[1]);
    if constexpr (kFold == Fold::kSum) halves[0] += halves[1];
    if constexpr (N == 2) return halves[0];
    if constexpr (N > 2) return FoldLanes<kFold, kKept>(halves[0]);
  }
}
