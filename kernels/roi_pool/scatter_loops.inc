// The gradient: each pooled element's is added to the pixel that won its bin.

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

// For small bins: visits every pixel, and adds the lanes that it won and zero in the others.
// Returns a mask of the lanes whose argmax matched no pixel.
template <class T, int N, int K>
TFOPS_INLINE auto ScatterByPixel(const Geometry<Wide<T>>& g, const Sums<T>& sums, const Bin& bin,
                                 int64_t channel, const T* gradient, const int32_t* argmax) {
  using Ints = Vector<LaneInt<T>, N>;
  const Ints none = Broadcast<N, LaneInt<T>>(kNoArgmax);
  Vector<Wide<T>, N> value[K];
  Ints unmatched[K], stray = {};
  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) {
    value[k] = Load<N>(gradient + channel + k * N);
    const Ints given = __builtin_convertvector(Load<N>(argmax + channel + k * N), Ints);
    const Ints offset = ArgmaxChannels<T, N>(g, channel + k * N);
    unmatched[k] = (given < offset ? offset + none : given) - offset;
    stray |= given < offset ? given ^ none : Ints{};
  }

  for (int64_t y = bin.rows.begin; y < bin.rows.end; ++y) {
    const bool ours = sums.tile.rows.Contains(y);
    for (int64_t x = bin.columns.begin; x < bin.columns.end; ++x) {
      const int64_t pixel = y * g.width + x;
      const Ints here = Broadcast<N, LaneInt<T>>(pixel * g.argmax_per_pixel());
      TFOPS_UNROLL
      for (int k = 0; k < K; ++k) {
        if (ours) {
          Wide<T>* sum = sums.At(pixel, channel + k * N);
          const auto old = Load<N>(sum);
          Store<N>(sum, unmatched[k] == here ? old + value[k] : old);
        }
        unmatched[k] = unmatched[k] == here ? none : unmatched[k];
      }
    }
  }

  TFOPS_UNROLL
  for (int k = 0; k < K; ++k) stray |= unmatched[k] ^ none;
  return stray;
}

// For large bins and leftover channels: its cost does not grow with the bin.
template <class T>
TFOPS_INLINE bool ScatterByChannel(const Geometry<Wide<T>>& g, const Sums<T>& sums, const Bin& bin,
                                   int64_t channel, const T* gradient, const int32_t* argmax) {
  const Span ours = {sums.first_pixel, sums.tile.rows.end * g.width};
  for (; channel < sums.tile.channels.end; ++channel) {
    if (argmax[channel] == kNoArgmax) continue;
    const int64_t pixel = g.PixelOf(argmax[channel], channel, bin);
    if (pixel < 0) return false;
    if (ours.Contains(pixel)) *sums.At(pixel, channel) += Load<1>(gradient + channel)[0];
  }
  return true;
}

template <class T>
bool ScatterStrip(const ScatterArguments<T>& arguments, const Sums<T> sums, int64_t strip,
                  Span rows, const BoxSide<Wide<T>> columns) {
  constexpr int N = kLanes<T>, K = 4;
  constexpr int64_t kSmallBinArea = 3 * N;
  const Geometry<Wide<T>> g = arguments.geometry;  // A copy, which no store can alias.
  const int64_t end = sums.tile.channels.end;
  Vector<LaneInt<T>, N> stray = {};
  for (int64_t column = 0; column < g.pooled_width; ++column) {
    const Bin bin = {rows, columns[column]};
    const int64_t offset = strip * g.strip_size() + column * g.channels;
    const T* gradient = arguments.pooled_gradient + offset;
    const int32_t* argmax = arguments.argmax + offset;
    int64_t channel = sums.tile.channels.begin;
    if (bin.area() > 0 && bin.area() <= kSmallBinArea) {
      for (; channel + K * N <= end; channel += K * N) {
        stray |= ScatterByPixel<T, N, K>(g, sums, bin, channel, gradient, argmax);
      }
      for (; channel + N <= end; channel += N) {
        stray |= ScatterByPixel<T, N, 1>(g, sums, bin, channel, gradient, argmax);
      }
    }
    if (!ScatterByChannel(g, sums, bin, channel, gradient, argmax)) return false;
  }
  return !AnyLane<N>(stray);
}

template <class T>
bool ScatterBox(const ScatterArguments<T>& arguments, const Sums<T>& sums, int64_t box) {
  const Geometry<Wide<T>>& g = arguments.geometry;
  const BoxSide<Wide<T>> box_rows = g.Rows(box), columns = g.Columns(box);
  for (int64_t row = 0; row < g.pooled_height; ++row) {
    const Span rows = box_rows[row];
    // A strip outside the map goes to the nearest band, so that its argmax is checked too.
    const int64_t first = std::min(rows.begin, g.height - 1);
    if (first >= sums.tile.rows.end) break;
    if (std::max(rows.end, first + 1) <= sums.tile.rows.begin) continue;
    if (!ScatterStrip(arguments, sums, box * g.pooled_height + row, rows, columns)) return false;
  }
  return true;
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

  const int64_t* starts = arguments.image_starts + tile.image;
  for (int64_t i = starts[0]; i < starts[1]; ++i) {
    if (!ScatterBox(arguments, sums, arguments.boxes_by_image[i])) return false;
  }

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
