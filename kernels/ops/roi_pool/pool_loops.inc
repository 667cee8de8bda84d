// The forward pass: the maximum over each bin.

template <class T>
struct BinToPool {
  const T* image;
  Bin bin;
  int64_t offset;  // Where the bin starts in pooled and in argmax.
};

template <class T, int N, int K>
TFOPS_INLINE void StoreArgmax(const PoolArguments<T>& arguments, int64_t offset, int64_t channel,
                              const Vector<LaneInt<T>, N> (&pixel)[K]) {
  using Int = LaneInt<T>;
  const Geometry<Wide<T>>& g = arguments.geometry;
  if (g.short_argmax()) {
    uint16_t* argmax = static_cast<uint16_t*>(arguments.argmax) + offset;
    TFOPS_UNROLL
    for (int k = 0; k < K; ++k) Store<N>(argmax + k * N, pixel[k], arguments.stream_output);
    return;
  }
  int32_t* argmax = static_cast<int32_t*>(arguments.argmax) + offset;
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    auto position = pixel[k];
    if (g.argmax_counts_channels()) {
      const auto channels = Iota<Int, N>() + static_cast<Int>(channel + k * N);
      position = position < 0 ? position : position * static_cast<Int>(g.channels) + channels;
    }
    Store<N>(argmax + k * N, position, arguments.stream_output);
  }
}

template <class T, bool kArgmax, int N, int K>
TFOPS_INLINE void PoolChannels(const PoolArguments<T>& arguments, const BinToPool<T>& job,
                               int64_t channel) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  // Starting from -FLT_MAX, in double too, matches Fast R-CNN and torchvision bit for bit.
  const Wide<T> initial = job.bin.area() == 0 ? 0 : -FLT_MAX;
  Vector<Wide<T>, N> best[K];
  Vector<LaneInt<T>, N> winner[K];
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    best[k] = Broadcast<N>(initial);
    winner[k] = Broadcast<N, LaneInt<T>>(kNoArgmax);
  }

  for (int64_t y = job.bin.rows.begin; y < job.bin.rows.end; ++y) {
    for (int64_t x = job.bin.columns.begin; x < job.bin.columns.end; ++x) {
      const int64_t pixel = y * g.width + x;
      const T* values = job.image + pixel * g.channels + channel;
      const auto here = Broadcast<N, LaneInt<T>>(pixel);
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) {
        const auto value = Load<N>(values + k * N);
        if constexpr (kArgmax) winner[k] = value > best[k] ? here : winner[k];
        best[k] = value > best[k] ? value : best[k];
      }
    }
  }

  const int64_t offset = job.offset + channel;
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    Store<N>(arguments.pooled + offset + k * N, best[k], arguments.stream_output);
  }
  if constexpr (kArgmax) StoreArgmax<T, N, K>(arguments, offset, channel, winner);
}

// Hides where floats came from. Otherwise g++ selects among their bits, in three instructions where
// a maximum takes one.
template <int N>
TFOPS_INLINE Vector<float, N> AsFloats(Vector<uint32_t, N> bits) {
  auto floats = BitCast<Vector<float, N>>(bits);
#if defined(__x86_64__) && !defined(__clang__)
  asm("" : "+v"(floats));
#endif
  return floats;
}

// PoolChannels for bfloat16 without argmax, with twice the channels. Each 32 bits hold two of them,
// which a shift and a mask make into floats. A maximum needs no rounding.
template <int N, int K>
TFOPS_INLINE void PoolPairs(const PoolArguments<BFloat16>& arguments,
                            const BinToPool<BFloat16>& job, int64_t channel) {
  using Floats = Vector<float, N>;
  using Bits = Vector<uint32_t, N>;
  const Geometry<float>& g = arguments.geometry;
  Floats even[K], odd[K];
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {  // -FLT_MAX would round to this.
    even[k] = odd[k] = Broadcast<N>(job.bin.area() == 0 ? 0 : -HUGE_VALF);
  }

  for (int64_t y = job.bin.rows.begin; y < job.bin.rows.end; ++y) {
    for (int64_t x = job.bin.columns.begin; x < job.bin.columns.end; ++x) {
      const BFloat16* values = job.image + (y * g.width + x) * g.channels + channel;
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) {
        const auto pairs = BitCast<Bits>(Load<2 * N>(&values[2 * k * N].bits));
        even[k] = Max(AsFloats<N>(pairs << 16), even[k]);
        odd[k] = Max(AsFloats<N>(pairs & 0xffff0000), odd[k]);
      }
    }
  }

  BFloat16* pooled = arguments.pooled + job.offset + channel;
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    const Bits pairs = BitCast<Bits>(even[k]) >> 16 | BitCast<Bits>(odd[k]);
    Store<2 * N>(&pooled[2 * k * N].bits, BitCast<Vector<uint16_t, 2 * N>>(pairs),
                 arguments.stream_output);
  }
}

// Pools K * N channels at a time, and the remaining channels in ever smaller steps.
template <class T, bool kArgmax, int N, int K>
TFOPS_INLINE void PoolBin(const PoolArguments<T>& arguments, const BinToPool<T>& job,
                          int64_t channel) {
  for (; channel + K * N <= arguments.geometry.channels; channel += K * N) {
    PoolChannels<T, kArgmax, N, K>(arguments, job, channel);
  }
  if (channel == arguments.geometry.channels) return;
  if constexpr (K > 1) {
    PoolBin<T, kArgmax, N, std::max(K / 4, 1)>(arguments, job, channel);
  } else if constexpr (N > 1) {
    PoolBin<T, kArgmax, (N > 4 ? 4 : 1), 1>(arguments, job, channel);
  }
}

// Ordered strips sweep down the images. This asks for the rows that they will soon reach, a little
// before each bin, since memory delivers a steady stream much faster than scattered pixels.
template <class T>
struct RowsAhead {
  int64_t next = 0, end = 0;  // Offsets in the features.

  TFOPS_INLINE void Follow(const Geometry<Wide<T>>& g, const Strip<Wide<T>>& strip) {
    constexpr int64_t kNearest = 4, kFarthest = 6;
    const int64_t row_size = g.width * g.channels;
    next = std::max(next, strip.image_offset + (strip.rows.begin + kNearest) * row_size);
    end = strip.image_offset + (strip.rows.begin + kFarthest) * row_size;
  }

  TFOPS_INLINE void Fetch(const T* features, int64_t count) {
    for (const int64_t stop = std::min(next + count, end); next < stop; next += 64 / sizeof(T)) {
      Prefetch<1>(features, next);
    }
  }
};

// `arguments` is a copy so that no store can alias it, and its fields stay in registers.
template <class T, bool kArgmax>
void PoolStrips(const PoolArguments<T> arguments, Span positions) {
  // As many accumulators as fit in registers; AVX-512 has twice as many of those.
  // Doubles are rare, so they get less code to compile.
  constexpr int kVectors = (kArgmax && kVectorBytes < 64) || sizeof(T) == 8 ? 4 : 8;
  const Geometry<Wide<T>>& g = arguments.geometry;
  RowsAhead<T> ahead;
  for (int64_t position = positions.begin; position < positions.end; ++position) {
    const auto strip =
        g.StripAt(arguments.strip_order ? arguments.strip_order[position] : position);
    ahead.Follow(g, strip);
    for (int64_t column = 0; column < g.pooled_width; ++column) {
      const BinToPool<T> job = {arguments.features + strip.image_offset, strip[column],
                                strip.offset + column * g.channels};
      ahead.Fetch(arguments.features, arguments.read_ahead);
      int64_t channel = 0;
      if constexpr (std::is_same_v<T, BFloat16> && !kArgmax) {
        constexpr int N = kLanes<T>, K = kVectorBytes == 64 ? 8 : 4;
        for (; channel + 2 * K * N <= g.channels; channel += 2 * K * N) {
          PoolPairs<N, K>(arguments, job, channel);
        }
      }
      PoolBin<T, kArgmax, kLanes<T>, kVectors>(arguments, job, channel);
    }
  }
  FinishStreaming();
}
