// Searches for a packet of queries at once, one in each lane. The queries are neighbours in their
// own tree, so they need mostly the same nodes. The results are those of SingleSearch.

#include "../common/lane_loops.inc"

template <class T, bool kIsBall>
class PacketSearch {
  static constexpr int N = kLanes<T>;
  using Int = LaneInt<T>;
  using Ints = Vector<Int, N>;
  using Reals = Vector<T, N>;
  using Entry = typename points::Frontier<T>::Entry;

  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr Int kNoIndex = INT32_MAX;
  // Choosing between smaller nodes costs more than it saves.
  static constexpr int kMostToScan = 32;

  // The bits of a squared distance are in the order of its value. A ball does not use them.
  struct Candidates {
    Ints distance, index;
  };

 public:
  // `memory` has room for a vector for each dimension, and two for each neighbour.
  TFOPS_INLINE PacketSearch(const points::Search<T>& search, void* memory)
      : search_(search),
        tree_(search.points),
        k_(search.most_found()),
        queries_(static_cast<Reals*>(memory)),
        found_(reinterpret_cast<Candidates*>(queries_ + tree_.dimensions)),
        radius_(kIsBall ? search.radius->scaled : 0) {}

  TFOPS_INLINE void Run(int64_t first, int count, points::Frontier<T>& frontier) {
    for (int lane = 0; lane < N; ++lane) {
      const T* query = search_.queries.point(first + Min(lane, count - 1));
      for (int64_t axis = 0; axis < tree_.dimensions; ++axis) queries_[axis][lane] = query[axis];
    }
    for (int lane = 0; lane < count; ++lane) search_.PrefetchResults(first + lane);
    worst_ = {BitCast<Ints>(Broadcast<N>(kInfinity)), Broadcast<N>(kNoIndex)};
    for (int64_t rank = 0; rank < k_; ++rank) found_[rank] = worst_;
    used_ = 0;
    Traverse(frontier);
    for (int lane = 0; lane < count; ++lane) Report(first + lane, lane);
  }

 private:
  // It always takes the most promising node next. Going depth first would suit only some lanes,
  // and the others could then meet their points from the farthest to the nearest.
  TFOPS_INLINE void Traverse(points::Frontier<T>& frontier) {
    frontier.clear();
    for (int32_t number = 0;;) {
      const points::Node& node = tree_.nodes[number];
      if (!node.right || node.end - node.begin <= kMostToScan) {
        Scan(node);
      } else {
        Entry near = Rate(number + 1), far = Rate(node.right);
        if (far.key < near.key) std::swap(near, far);
        if (far.node) frontier.Push(far);
        number = near.node;
        if (number && (frontier.empty() || near.key < frontier.lowest())) continue;
        if (number) frontier.Push(near);
      }
      do {
        if (frontier.empty()) return;
        number = frontier.Pop();
      } while (AllZero(Before(Bound(number), worst_)));
    }
  }

  // A node that no lane needs becomes node 0, which is nobody's child, with the highest key.
  TFOPS_INLINE Entry Rate(int32_t node) const {
    const Candidates bound = Bound(node);
    const Ints is_needed = Before(bound, worst_);
    if (AllZero(is_needed)) return {~decltype(Entry::key){}, 0};
    const Reals distances = is_needed ? BitCast<Reals>(bound.distance) : Broadcast<N>(kInfinity);
    const T distance = kIsBall ? 0 : FoldLanes<Fold::kLowest>(distances);
    return {points::SortKey(distance, tree_.nodes[node].lowest_index), node};
  }

  TFOPS_INLINE Candidates Bound(int32_t node) const {
    const T *low = tree_.low(node), *high = tree_.high(node);
    Reals sum = {};
    for (int64_t axis = 0; axis < tree_.dimensions; ++axis) {
      const Reals query = queries_[axis];
      const Reals step = query - Min(Max(query, Broadcast<N>(low[axis])), Broadcast<N>(high[axis]));
      sum += step * step;
    }
    return Admit(sum, tree_.nodes[node].lowest_index);
  }

  TFOPS_INLINE Candidates Admit(Reals distances, Int index) const {
    if constexpr (kIsBall) {
      return {Ints{}, distances < radius_ ? Broadcast<N>(index) : Broadcast<N>(kNoIndex)};
    } else {
      return {BitCast<Ints>(distances), Broadcast<N>(index)};
    }
  }

  static TFOPS_INLINE Ints Before(const Candidates& a, const Candidates& b) {
    if constexpr (kIsBall) {
      return a.index < b.index;
    } else {
      return (a.index < b.index ? a.distance - 1 : a.distance) < b.distance;
    }
  }

  TFOPS_INLINE void Scan(const points::Node& node) {
    for (int64_t first = node.begin; first < node.end; first += kMostToScan) {
      // Once every lane's ball is full, most points lose by their index alone.
      const Int limit = kIsBall ? FoldLanes<Fold::kHighest>(worst_.index) : kNoIndex;
      int32_t places[kMostToScan], count = 0;
      for (int64_t place = first; place < Min<int64_t>(first + kMostToScan, node.end); ++place) {
        places[count] = place;
        count += !kIsBall || tree_.indices[place] < limit;
      }
      Compare(places, count);
    }
  }

  TFOPS_INLINE void Compare(const int32_t* places, int count) {
    constexpr int kGroup = 4;  // These sums are independent, which hides the latency of each.
    const int64_t dimensions = tree_.dimensions;
    for (int first = 0; first < count; first += kGroup) {
      const T* group[kGroup];
      Reals sums[kGroup];
      TFOPS_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        group[i] = tree_.point(places[Min(first + i, count - 1)]);
        sums[i] = Reals{};
      }
      for (int64_t axis = 0; axis < dimensions; ++axis) {
        TFOPS_UNROLL
        for (int i = 0; i < kGroup; ++i) {
          const Reals step = queries_[axis] - group[i][axis];
          sums[i] += step * step;
        }
      }
      TFOPS_UNROLL
      for (int i = 0; i < kGroup; ++i) {
        if (first + i < count) Insert(Admit(sums[i], tree_.indices[places[first + i]]));
      }
    }
  }

  static TFOPS_INLINE Candidates Choose(Ints mask, const Candidates& a, const Candidates& b) {
    return {mask ? a.distance : b.distance, mask ? a.index : b.index};
  }

  // Each lane keeps a sorted list.
  TFOPS_INLINE void Insert(const Candidates candidate) {
    Candidates* const found = found_;
    if (k_ == 1) {
      worst_ = Choose(Before(candidate, worst_), candidate, worst_);
      found[0].distance = worst_.distance, found[0].index = worst_.index;
      used_ = 1;
      return;
    }
    if (AllZero(Before(candidate, worst_))) return;
    const int64_t used = used_ = Min(used_ + 1, k_);
    Candidates moving = candidate;
    for (int64_t rank = 0; rank < used; ++rank) {
      if constexpr (kIsBall) {
        const Ints old = found[rank].index;
        found[rank].index = Min(old, moving.index);
        moving.index = Max(old, candidate.index);
      } else {
        const Candidates old = {found[rank].distance, found[rank].index};
        const Ints moves = Before(candidate, old);
        found[rank].distance = moves ? moving.distance : old.distance;
        found[rank].index = moves ? moving.index : old.index;
        moving = Choose(moves, old, candidate);
      }
    }
    worst_ = {found[k_ - 1].distance, found[k_ - 1].index};
  }

  TFOPS_INLINE void Report(int64_t place, int lane) const {
    if (!kIsBall && !IsOrdinary(place, lane)) return points::SearchSingly(search_, place);
    int32_t* row = search_.row(place);
    T* distances = search_.distances_of(place);
    int64_t count = 0;
    for (int64_t rank = 0; rank < used_; ++rank) {
      if (distances) distances[rank] = BitCast<T>(found_[rank].distance[lane]);
      row[rank] = found_[rank].index[lane];
      count += row[rank] != kNoIndex;
    }
    search_.Finish(place, count);
  }

  // Whether no distance that decided a lane's result has overflowed or may have underflowed.
  TFOPS_INLINE bool IsOrdinary(int64_t place, int lane) const {
    const T* query = search_.queries.point(place);
    for (int64_t rank = 0; rank < k_; ++rank) {
      if (BitCast<T>(found_[rank].distance[lane]) >= points::Distance<T>::kSmallestOrdinary) break;
      const T* point = search_.cloud + found_[rank].index[lane] * tree_.dimensions;
      if (!std::equal(query, query + tree_.dimensions, point)) return false;
    }
    return BitCast<T>(found_[k_ - 1].distance[lane]) < kInfinity;
  }

  const points::Search<T>& search_;
  const points::Tree<T> tree_;
  const int64_t k_;
  Reals* const queries_;
  Candidates* const found_;
  const T radius_;
  Candidates worst_;
  int64_t used_;  // The ranks beyond these are still empty in every lane.
};

// Searches for the queries at the places from `start` to `limit` in their tree's order.
template <class T, bool kIsBall>
void SearchInPackets(const points::Search<T>* search, int64_t start, int64_t limit, void* memory,
                     points::Frontier<T>* frontier) {
  PacketSearch<T, kIsBall> packet(*search, memory);
  for (int64_t first = start; first < limit; first += kLanes<T>) {
    packet.Run(first, Min<int64_t>(kLanes<T>, limit - first), *frontier);
  }
}
