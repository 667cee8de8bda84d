// The backward pass: each pooled element's gradient is added to the pixel that won its bin.

// Where a tile is summed: in the output itself, or in scratch for the 16-bit types.
template <class T>
struct Sums {
  Tile tile;
  Wide<T>* data;
  int64_t first_pixel, pixel_stride;

  TFOPS_INLINE Wide<T>* At(int64_t pixel, int64_t channel) const {
    return data + (pixel - first_pixel) * pixel_stride + (channel - tile.channels.begin);
  }
};

// Whether each of kCount channels' argmax is a pixel of the bin, or none. Index is argmax's type
// without a sign, so one comparison of a difference tests both ends of a row.
template <class Index, int kCount, class Real>
TFOPS_INLINE bool ArgmaxFitsBin(const Geometry<Real>& g, const Bin& bin, const Index* argmax,
                                int64_t channel) {
  constexpr int N = std::min<int>(kCount, kVectorBytes / sizeof(Index)), K = kCount / N;
  const auto none = Broadcast<N>(static_cast<Index>(kNoArgmax));
  Vector<Index, N> position[K], distance[K], worst = {};
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    position[k] = Load<N>(argmax + k * N);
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

// For small bins. It visits each of the bin's pixels in the tile, and adds the gradient in the
// channels where that pixel was the maximum.
template <class T, class Index, int N, int K>
TFOPS_INLINE bool ScatterByPixel(const ScatterArguments<T>& arguments, const Sums<T>& sums,
                                 const Bin& bin, int64_t offset, int64_t ahead, int64_t channel) {
  using Int = LaneInt<T>;
  const Geometry<Wide<T>>& g = arguments.geometry;
  const T* gradient = arguments.pooled_gradient + offset + channel;
  const Index* argmax = static_cast<const Index*>(arguments.argmax) + offset + channel;
  Prefetch<K * N>(gradient, ahead);
  Prefetch<K * N>(argmax, ahead);
  // Only the tile in which the bin starts checks argmax. The loop below is safe with any argmax.
  if (sums.tile.rows.Contains(bin.rows.begin) &&
      !ArgmaxFitsBin<Index, K * N>(g, bin, argmax, channel)) {
    return false;
  }

  Vector<Wide<T>, N> value[K];
  Vector<Int, N> winner[K];
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    value[k] = Load<N>(gradient + k * N);
    winner[k] = Convert<Int, N>(Load<N>(argmax + k * N));
    if (g.argmax_counts_channels()) winner[k] -= Iota<Int, N>() + Int(channel + k * N);
  }

  const Span rows = bin.rows.Within(sums.tile.rows);
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t x = bin.columns.begin; x < bin.columns.end; ++x) {
      const int64_t pixel = y * g.width + x;
      const auto here = Broadcast<N, Int>(pixel * g.argmax_per_pixel());
      Wide<T>* sum = sums.At(pixel, channel);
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
  return true;
}

// For large bins and leftover channels. Its cost does not grow with the bin's area.
template <class T>
TFOPS_INLINE bool ScatterByChannel(const ScatterArguments<T>& arguments, const Sums<T>& sums,
                                   const Bin& bin, int64_t offset, int64_t channel) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  const Span ours = {sums.first_pixel, sums.tile.rows.end * g.width};
  for (; channel < sums.tile.channels.end; ++channel) {
    const int32_t argmax = g.ReadArgmax(arguments.argmax, offset + channel);
    if (argmax == kNoArgmax) continue;
    const int64_t pixel = g.PixelOf(argmax, channel, bin);
    if (pixel < 0) return false;
    if (ours.Contains(pixel)) {
      *sums.At(pixel, channel) += Load<1>(arguments.pooled_gradient + offset + channel)[0];
    }
  }
  return true;
}

// The arguments are copies so that no store can alias them, and they stay in registers.
template <class T, class Index>
bool ScatterStrip(const ScatterArguments<T> arguments, const Sums<T> sums,
                  const Strip<Wide<T>> strip, int64_t next_strip_offset) {
  constexpr int N = kLanes<T>;
  constexpr int64_t kSmallBinArea = 4 * N;
  const Geometry<Wide<T>>& g = arguments.geometry;
  const int64_t end = sums.tile.channels.end;
  bool valid = true;
  for (int64_t column = 0; column < g.pooled_width; ++column) {
    const Bin bin = strip[column];
    const int64_t offset = strip.offset + column * g.channels;
    // Prefetching runs two bins ahead, and on into the next strip, which may be another box's.
    int64_t ahead = 2 * g.channels;
    if (column + 2 >= g.pooled_width) ahead += next_strip_offset - strip.offset - g.strip_size();
    int64_t channel = sums.tile.channels.begin;
    if (bin.area() > 0 && bin.area() <= kSmallBinArea) {
      if constexpr (kVectorBytes == 64) {  // AVX-512 has the registers for twice as many vectors.
        for (; channel + 8 * N <= end; channel += 8 * N) {
          valid &= ScatterByPixel<T, Index, N, 8>(arguments, sums, bin, offset, ahead, channel);
        }
      }
      for (; channel + 4 * N <= end; channel += 4 * N) {
        valid &= ScatterByPixel<T, Index, N, 4>(arguments, sums, bin, offset, ahead, channel);
      }
      for (; channel + N <= end; channel += N) {
        valid &= ScatterByPixel<T, Index, N, 1>(arguments, sums, bin, offset, ahead, channel);
      }
    }
    valid &= ScatterByChannel(arguments, sums, bin, offset, channel);
  }
  return valid;
}

// Scatters the strips that touch the tile, box by box. A strip is held back until the next one is
// known, so that the next one can be prefetched.
template <class T>
bool ScatterBoxes(const ScatterArguments<T>& arguments, const Sums<T>& sums) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  const auto scatter = g.short_argmax() ? ScatterStrip<T, uint16_t> : ScatterStrip<T, uint32_t>;
  const int64_t* starts = arguments.image_starts + sums.tile.image;
  std::optional<Strip<Wide<T>>> waiting;
  for (int64_t i = starts[0]; i < starts[1]; ++i) {
    const int64_t box = arguments.boxes_by_image[i];
    const BoxSide<Wide<T>> box_rows = g.Rows(box);
    for (int64_t row = 0; row < g.pooled_height; ++row) {
      const Span rows = box_rows[row];
      // A strip outside the map goes to the nearest band, so that its argmax is checked too.
      const int64_t first = std::min(rows.begin, g.height - 1);
      if (first >= sums.tile.rows.end) break;
      if (std::max(rows.end, first + 1) <= sums.tile.rows.begin) continue;
      const auto strip = g.StripAt(box, row);
      if (waiting && !scatter(arguments, sums, *waiting, strip.offset)) return false;
      waiting.emplace(strip);
    }
  }
  return !waiting || scatter(arguments, sums, *waiting, waiting->offset);
}

template <class T>
bool ScatterTile(const ScatterArguments<T>& arguments, const Tile& tile, Wide<T>* scratch) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  const int64_t first_pixel = tile.rows.begin * g.width, pixels = tile.rows.size() * g.width;
  const int64_t channels = tile.channels.size();
  T* output = arguments.features_gradient + tile.image * g.image_size() + first_pixel * g.channels +
              tile.channels.begin;
  Sums<T> sums = {tile, scratch, first_pixel, channels};
  if constexpr (std::is_same_v<T, Wide<T>>) sums = {tile, output, first_pixel, g.channels};

  if (sums.pixel_stride == channels) {
    std::fill_n(sums.data, pixels * channels, 0);
  } else {
    for (int64_t i = 0; i < pixels; ++i) std::fill_n(sums.data + i * g.channels, channels, 0);
  }

  if (!ScatterBoxes(arguments, sums)) return false;

  if constexpr (!std::is_same_v<T, Wide<T>>) {
    constexpr int N = kLanes<T>;
    for (int64_t i = 0; i < pixels; ++i, output += g.channels, scratch += channels) {
      int64_t c = 0;
      for (; c + N <= channels; c += N) Store<N>(output + c, Load<N>(scratch + c));
      for (; c < channels; ++c) Store<1>(output + c, Load<1>(scratch + c));
    }
  }
  return true;
}
