// The forward pass: the maximum over each bin.

template <class T, bool kArgmax, int N, int K>
TFOPS_INLINE void PoolChannels(const Geometry<Wide<T>>& g, const T* image, const Bin& bin,
                               int64_t channel, T* pooled, int32_t* argmax) {
  // Starting from -FLT_MAX, in double too, matches Fast R-CNN and torchvision bit for bit.
  const Wide<T> initial = bin.area() == 0 ? 0 : -FLT_MAX;
  Vector<Wide<T>, N> best[K];
  Vector<LaneInt<T>, N> winner[K];
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    best[k] = Broadcast<N>(initial);
    winner[k] = Broadcast<N, LaneInt<T>>(kNoArgmax);
  }

  for (int64_t y = bin.rows.begin; y < bin.rows.end; ++y) {
    for (int64_t x = bin.columns.begin; x < bin.columns.end; ++x) {
      const int64_t pixel = y * g.width + x;
      const T* values = image + pixel * g.channels + channel;
      const auto here = Broadcast<N, LaneInt<T>>(pixel * g.argmax_per_pixel());
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) {
        const auto value = Load<N>(values + k * N);
        if constexpr (kArgmax) winner[k] = value > best[k] ? here : winner[k];
        best[k] = value > best[k] ? value : best[k];
      }
    }
  }

  TFOPS_UNROLL
  for (int k = 0; k < K; ++k, channel += N) {
    Store<N>(pooled + channel, best[k]);
    if constexpr (kArgmax) {
      Store<N>(argmax + channel,
               winner[k] < 0 ? winner[k] : winner[k] + ArgmaxChannels<T, N>(g, channel));
    }
  }
}

// Takes channels K * N at a time, and what is left in ever smaller steps.
template <class T, bool kArgmax, int N, int K>
TFOPS_INLINE void PoolBin(const Geometry<Wide<T>>& g, const T* image, const Bin& bin,
                          int64_t channel, T* pooled, int32_t* argmax) {
  for (; channel + K * N <= g.channels; channel += K * N) {
    PoolChannels<T, kArgmax, N, K>(g, image, bin, channel, pooled, argmax);
  }
  if (channel == g.channels) return;
  if constexpr (K > 1) {
    PoolBin<T, kArgmax, N, K / 4 ? K / 4 : 1>(g, image, bin, channel, pooled, argmax);
  } else if constexpr (N > 1) {
    PoolBin<T, kArgmax, N == 8 ? 4 : N / 4 ? N / 4 : 1, 1>(g, image, bin, channel, pooled, argmax);
  }
}

template <class T, bool kArgmax>
void PoolStrip(const PoolArguments<T>& arguments, int64_t strip) {
  // As many accumulators as fit in registers; AVX-512 has twice as many of those.
  constexpr int kVectors = kArgmax && kVectorBytes < 64 ? 4 : 8;
  const Geometry<Wide<T>> g = arguments.geometry;  // A copy, which no store can alias.
  const int64_t box = strip / g.pooled_height;
  const T* image = arguments.features + g.Image(box) * g.image_size();
  const Span rows = g.Rows(box)[strip % g.pooled_height];
  const BoxSide<Wide<T>> columns = g.Columns(box);
  for (int64_t column = 0; column < g.pooled_width; ++column) {
    const int64_t offset = strip * g.strip_size() + column * g.channels;
    PoolBin<T, kArgmax, kLanes<T>, kVectors>(g, image, {rows, columns[column]}, 0,
                                             arguments.pooled + offset,
                                             kArgmax ? arguments.argmax + offset : nullptr);
  }
}

template <class T>
void PoolStrips(const PoolArguments<T>& arguments, Span positions) {
  for (int64_t position = positions.begin; position < positions.end; ++position) {
    const int64_t strip = arguments.strip_order ? arguments.strip_order[position] : position;
    (arguments.argmax ? PoolStrip<T, true> : PoolStrip<T, false>)(arguments, strip);
  }
}
