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

// `arguments` is a copy so that no store can alias it, and its fields stay in registers.
template <class T, bool kArgmax>
void PoolStrips(const PoolArguments<T> arguments, Span positions) {
  // As many accumulators as fit in registers; AVX-512 has twice as many of those.
  constexpr int kVectors = kArgmax && kVectorBytes < 64 ? 4 : 8;
  const Geometry<Wide<T>>& g = arguments.geometry;
  for (int64_t position = positions.begin; position < positions.end; ++position) {
    const auto strip =
        g.StripAt(arguments.strip_order ? arguments.strip_order[position] : position);
    for (int64_t column = 0; column < g.pooled_width; ++column) {
      const BinToPool<T> job = {arguments.features + strip.image_offset, strip[column],
                                strip.offset + column * g.channels};
      PoolBin<T, kArgmax, kLanes<T>, kVectors>(arguments, job, 0);
    }
  }
  FinishStreaming();
}

template <class T>
void Pool(const PoolArguments<T>& arguments, Span positions) {
  (arguments.argmax ? PoolStrips<T, true> : PoolStrips<T, false>)(arguments, positions);
}
