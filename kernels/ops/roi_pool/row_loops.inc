// The forward pass for images with few channels. Vectors run along a row of the output, so each
// lane has a bin and a channel of its own.

// This is faster than the processors' own gather instructions.
template <int N, class T, class Offsets>
TFOPS_INLINE auto LoadAt(const T* from, Offsets lanes) {
  int32_t offsets[N];
  Store<N>(offsets, lanes);
  asm("" : "+m"(offsets));  // Reading them back is twice as fast as taking the vector apart.
  T elements[N];
  TFOPS_UNROLL
  for (int lane = 0; lane < N; ++lane) elements[lane] = from[offsets[lane]];
  return Load<N>(elements);
}

// Stores only the first `count` lanes.
template <int N, class T, class Values>
TFOPS_INLINE void StoreFirst(T* to, Values values, int64_t count) {
  if (count == N) return Store<N>(to, values);
  T elements[N];
  Store<N>(elements, values);
  std::memcpy(to, elements, count * sizeof(T));
}

// Pools the same `elements`, at most one vector of them, in several rows of a box's bins.
template <class T>
TFOPS_INLINE void PoolElements(const PoolArguments<T>& arguments, int64_t box, Span rows,
                               Span elements) {
  using Int = LaneInt<T>;
  constexpr int N = kLanes<T>;
  using Values = Vector<Wide<T>, N>;
  const Geometry<Wide<T>>& g = arguments.geometry;
  const BoxSide<Wide<T>> box_rows = g.Rows(box), box_columns = g.Columns(box);
  const Int channels = g.channels;

  // A lane whose bin is narrower than the others reads its last pixel again, to no effect.
  Vector<Int, N> first = {}, last = {}, channel = {}, is_empty = {};
  int64_t widest = 0;
  for (int lane = 0; lane < elements.size(); ++lane) {
    const int32_t element = elements.begin + lane;
    const Span columns = box_columns[element / channels];
    channel[lane] = element % channels;
    is_empty[lane] = columns.size() == 0;
    if (columns.size() == 0) continue;
    first[lane] = columns.begin;
    last[lane] = columns.end - 1;
    widest = std::max(widest, columns.size());
  }

  const T* image = arguments.features + g.Image(box) * g.image_size();
  const auto lowest = Broadcast<N, Wide<T>>(-FLT_MAX);
  const auto none = Broadcast<N, Int>(kNoArgmax);
  int64_t pooled_y = -1;
  Values row_best = {};
  Vector<Int, N> row_winner = {};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Span ys = box_rows[row];
    auto best = ys.size() == 0 ? Values{} : lowest;
    auto winner = none;
    for (int64_t y = ys.begin; y < ys.end; ++y) {
      // The last row of a bin is usually the first of the next, which then reuses its maxima.
      if (y != pooled_y) {
        pooled_y = y;
        const T* pixels = image + y * g.width * channels;
        Prefetch<1>(pixels + last[0] * channels, 128 / sizeof(T));
        row_best = lowest;
        auto x = first;
        for (int64_t step = 0; step < widest; ++step, x = x < last ? x + 1 : x) {
          const auto value = LoadAt<N>(pixels, x * channels + channel);
          row_winner = value > row_best ? x : row_winner;
          row_best = Max(value, row_best);
        }
      }
      winner = row_best > best ? row_winner + static_cast<Int>(y * g.width) : winner;
      best = Max(row_best, best);
    }
    best = is_empty != 0 ? Values{} : best;
    winner = is_empty != 0 ? none : winner;

    const int64_t offset = (box * g.pooled_height + row) * g.strip_size() + elements.begin;
    Prefetch<1>(arguments.pooled + offset, 2 * N);
    StoreFirst<N>(arguments.pooled + offset, best, elements.size());
    if (!arguments.argmax) continue;
    if (g.argmax_counts_channels()) winner = winner < 0 ? winner : winner * channels + channel;
    if (g.short_argmax()) {
      StoreFirst<N>(static_cast<uint16_t*>(arguments.argmax) + offset, winner, elements.size());
    } else {
      StoreFirst<N>(static_cast<int32_t*>(arguments.argmax) + offset, winner, elements.size());
    }
  }
}

template <class T>
void PoolAlongRows(const PoolArguments<T> arguments, Span strips) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  for (int64_t box = strips.begin / g.pooled_height; box * g.pooled_height < strips.end; ++box) {
    const int64_t top = box * g.pooled_height;
    const Span rows = Span{strips.begin - top, strips.end - top}.Within({0, g.pooled_height});
    for (int64_t part = 0; part * kLanes<T> < g.strip_size(); ++part) {
      PoolElements(arguments, box, rows, PartOf({0, g.strip_size()}, kLanes<T>, part));
    }
  }
}
