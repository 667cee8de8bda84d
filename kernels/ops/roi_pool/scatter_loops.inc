// The backward pass: each pooled element's gradient is added to the pixel that won its bin.

// Whether the argmax of K * N channels are all pixels of the bin, or none. Index is argmax's type
// without a sign, so one comparison of a difference tests both ends of a row.
template <class Index, int N, int K, class Real>
TFOPS_INLINE bool ArgmaxFitsBin(const Geometry<Real>& g, const Bin& bin, const Index* argmax,
                                int64_t channel) {
  const auto none = Broadcast<N>(static_cast<Index>(kNoArgmax));
  Vector<Index, N> position[K], distance[K], worst = {};
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    position[k] = Load<N>(argmax + channel + k * N);
    distance[k] = position[k] == none ? Vector<Index, N>{} : none;
    if (g.argmax_counts_channels()) position[k] -= Iota<Index, N>() + Index(channel + k * N);
  }

  // Valid positions are a run for each row, or with channels counted, one for each pixel.
  const int64_t run = g.argmax_counts_channels() ? 1 : bin.columns.size();
  for (int64_t y = bin.rows.begin; y < bin.rows.end; ++y) {
    for (int64_t x = bin.columns.begin; x < bin.columns.end; x += run) {
      const auto start = Broadcast<N, Index>((y * g.width + x) * g.argmax_per_pixel());
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) distance[k] = Min(distance[k], position[k] - start);
    }
  }
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) worst = Max(worst, distance[k]);
  return AllZero(worst - Min(worst, Broadcast<N, Index>(run - 1)));
}

// The same for `channels`, which are a multiple of kLanes<Real>. One copy serves three types.
template <class Index, class Real>
__attribute__((noinline)) bool ArgmaxFitsBin(const Geometry<Real>& g, const Bin& bin,
                                             const void* argmax, int64_t offset, Span channels) {
  constexpr int N = kVectorBytes / sizeof(Index);
  const Index* positions = static_cast<const Index*>(argmax) + offset;
  bool fits = true;
  int64_t channel = channels.begin;
  for (; channel + 4 * N <= channels.end; channel += 4 * N) {
    fits &= ArgmaxFitsBin<Index, N, 4>(g, bin, positions, channel);
  }
  for (; channel < channels.end; channel += kLanes<Real>) {
    fits &= ArgmaxFitsBin<Index, kLanes<Real>, 1>(g, bin, positions, channel);
  }
  return fits;
}

// Like Prefetch, but into the first-level cache, since the sums keep the second one busy.
template <int kCount, class T>
TFOPS_INLINE void PrefetchToL1(const T* data, int64_t ahead) {
  TFOPS_UNROLL
  for (size_t i = 0; i < kCount; i += 64 / sizeof(T)) __builtin_prefetch(data + ahead + i);
}

struct BinToScatter {
  Bin pixels;      // Only those in the tile.
  int64_t offset;  // Where the bin starts in the pooled gradient and in argmax.
  int64_t ahead;   // From there to the bin to prefetch.
};

// For small bins. It visits each pixel, and adds the gradient in the channels where that pixel was
// the maximum. It is safe with any argmax.
template <class T, int K>
TFOPS_INLINE void ScatterByPixel(const ScatterArguments<T>& arguments, const Sums<Wide<T>>& sums,
                                 const BinToScatter& job, int64_t channel) {
  using Int = LaneInt<T>;
  constexpr int N = kLanes<T>;
  const Geometry<Wide<T>>& g = arguments.geometry;
  const T* gradient = arguments.pooled_gradient + job.offset + channel;
  Vector<Wide<T>, N> value[K];
  Vector<Int, N> winner[K];
  PrefetchToL1<K * N>(gradient, job.ahead);
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) value[k] = Load<N>(gradient + k * N);
  if (g.short_argmax()) {
    const auto* argmax = static_cast<const uint16_t*>(arguments.argmax) + job.offset + channel;
    PrefetchToL1<K * N>(argmax, job.ahead);
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) winner[k] = Convert<Int, N>(Load<N>(argmax + k * N));
  } else {
    const auto* argmax = static_cast<const uint32_t*>(arguments.argmax) + job.offset + channel;
    PrefetchToL1<K * N>(argmax, job.ahead);
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) {
      auto position = Load<N>(argmax + k * N);
      if (g.argmax_counts_channels()) position -= Iota<uint32_t, N>() + uint32_t(channel + k * N);
      winner[k] = Convert<Int, N>(position);
    }
  }

  for (int64_t y = job.pixels.rows.begin; y < job.pixels.rows.end; ++y) {
    for (int64_t x = job.pixels.columns.begin; x < job.pixels.columns.end; ++x) {
      const auto here = Broadcast<N, Int>((y * g.width + x) * g.argmax_per_pixel());
      Wide<T>* sum = sums.At(y, x, channel);
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k, sum += N) {
        const auto old = Load<N>(sum);
        if constexpr (kVectorBytes == 64) {  // The same result, in one masked instruction.
          Store<N>(sum, winner[k] == here ? old + value[k] : old);
        } else {
          Store<N>(sum, old + (winner[k] == here ? value[k] : Vector<Wide<T>, N>{}));
        }
      }
    }
  }
}

// For large bins and leftover channels. Its cost does not grow with the bin's area.
template <class T>
TFOPS_INLINE bool ScatterByChannel(const ScatterArguments<T>& arguments, const Sums<Wide<T>>& sums,
                                   const Bin& bin, int64_t offset, int64_t channel) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  const Bin ours = {bin.rows.Within(sums.tile.rows), bin.columns.Within(sums.tile.columns)};
  for (; channel < sums.tile.channels.end; ++channel) {
    const int32_t argmax = g.ReadArgmax(arguments.argmax, offset + channel);
    const Point pixel = g.PixelOf(argmax, channel);
    if (ours.Contains(pixel)) {
      *sums.At(pixel.y, pixel.x, channel) += Read<1>(arguments.pooled_gradient + offset + channel);
    } else if (argmax != kNoArgmax && !bin.Contains(pixel)) {
      return false;
    }
  }
  return true;
}

template <class T>
bool ScatterBins(const ScatterArguments<T>& shared_arguments, const Sums<Wide<T>>& shared_sums,
                 const PlacedBin* bins, int count) {
  // AVX-512 has the registers for twice as many vectors. Doubles get less code to compile.
  constexpr int N = kLanes<T>, K = sizeof(T) == 8 ? 2 : kVectorBytes == 64 ? 8 : 4;
  constexpr int64_t kSmallBinArea = 4 * N, kElementsAhead = 1024;
  // No store can alias these copies, so they stay in registers.
  const ScatterArguments<T> arguments = shared_arguments;
  const Sums<Wide<T>> sums = shared_sums;
  const Geometry<Wide<T>>& g = arguments.geometry;
  const Tile& tile = sums.tile;
  const int64_t end = tile.channels.end;
  bool valid = true;
  const int64_t ahead =
      std::min<int64_t>(DivideUp(kElementsAhead, tile.channels.size()), kBinsAhead);
  for (int i = 0; i < count; ++i) {
    const auto& [bin, offset] = bins[i];
    int64_t channel = tile.channels.begin;
    if (channel + N <= end && bin.area() > 0 && bin.area() <= kSmallBinArea) {
      const BinToScatter job = {{bin.rows.Within(tile.rows), bin.columns.Within(tile.columns)},
                                offset,
                                bins[i + ahead].offset - offset};
      for (; channel + K * N <= end; channel += K * N) {
        ScatterByPixel<T, K>(arguments, sums, job, channel);
      }
      for (; K > 2 && channel + 2 * N <= end; channel += 2 * N) {
        ScatterByPixel<T, 2>(arguments, sums, job, channel);
      }
      for (; channel + N <= end; channel += N) ScatterByPixel<T, 1>(arguments, sums, job, channel);
      // Only the tile in which the bin starts checks argmax.
      if (bin.rows.begin >= tile.rows.begin && bin.columns.begin >= tile.columns.begin) {
        const auto fits =
            g.short_argmax() ? ArgmaxFitsBin<uint16_t, Wide<T>> : ArgmaxFitsBin<uint32_t, Wide<T>>;
        valid &= fits(shared_arguments.geometry, bin, arguments.argmax, offset,
                      {tile.channels.begin, channel});
      }
    }
    valid &= ScatterByChannel(arguments, sums, bin, offset, channel);
  }
  return valid;
}

// Moves `count` sums from scratch to the output, and leaves zeros for the next tile.
template <class T>
void MoveSums(Wide<T>* sums, T* output, int64_t count, bool stream) {
  constexpr int N = kLanes<T>;
  int64_t i = 0;
  for (; i + N <= count; i += N) {
    Store<N>(output + i, Load<N>(sums + i), stream);
    Store<N>(sums + i, Vector<Wide<T>, N>{});
  }
  for (; i < count; ++i) output[i] = std::exchange(sums[i], 0);
}

template <class T>
void MoveTile(const ScatterArguments<T>& arguments, const Sums<Wide<T>>& sums) {
  const Sums<T> output = OutputTile(arguments, sums.tile);
  const auto [pixels, count] = output.RunLength();
  for (int64_t y = sums.tile.rows.begin; y < sums.tile.rows.end; ++y) {
    for (int64_t x = sums.tile.columns.begin; x < sums.tile.columns.end; x += pixels) {
      const int64_t channel = sums.tile.channels.begin;
      MoveSums(sums.At(y, x, channel), output.At(y, x, channel), count, arguments.stream_output);
    }
  }
  FinishStreaming();
}
