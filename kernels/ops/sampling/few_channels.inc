// The loops of pixels.h for float images of up to four channels, whose corners come in fours.
//
// Such a pixel is too little work to bear a branch or a multiplication of its index. So vectors
// along the points first turn each corner into an address, which for an unread corner is that of a
// spare pixel. The additions are in the order of the general loops, and so give the same bits.

template <int kChannels>
class FewChannels {
 public:
  // `pixels` is the address of the first pixel of `band`. If the pixels are only read, one of three
  // channels is loaded as four, and a copy stands for the last one.
  TFOPS_INLINE FewChannels(const Corners<float>& corners, const float* pixels, Span band,
                           bool is_only_read)
      : corners_(corners), count_(corners.count), points_(corners.points) {
    constexpr int N = kLanes<double>;
    const auto address_of = [](const float* data) { return reinterpret_cast<intptr_t>(data); };
    const int64_t start = address_of(pixels), length = band.end - band.begin;
    const auto spare = Broadcast<N>(int64_t{address_of(spare_)});
    const auto last = Broadcast<N>(int64_t{address_of(last_)});
    const bool copies = kChannels == 3 && is_only_read;
    if (copies) std::memcpy(last_, pixels + (length - 1) * kChannels, sizeof(float[kChannels]));
    for (int corner = 0; corner < count_; ++corner) {
      for (int i = 0; i < (points_ + 3) / 4 * 4; i += N) {
        // A pixel before the band, or kUnread, wraps around to a place after it.
        const auto pixel = BitCast<Vector<uint32_t, N>>(Load<N>(corners.pixel[corner] + i));
        const auto place = Convert<int64_t, N>(pixel - static_cast<uint32_t>(band.begin));
        auto address = place < length ? start + place * (kChannels * 4) : spare;
        if (copies) address = place == length - 1 ? last : address;
        Store<N>(address_[corner] + i, address);
      }
    }
  }

  // Loads are the limit, so the weights of four points are loaded together.
  TFOPS_INLINE void Gather(float* samples) const {
    for (int point = 0; point < points_; point += 4) {
      Four sums[4] = {};
      for (int corner = 0; corner < count_; ++corner) {
        const auto weights = Load<4>(corners_.weight[corner] + point);
        TFOPS_UNROLL
        for (int i = 0; i < 4; ++i) sums[i] += Lane(weights, i) * ReadPixel(corner, point + i);
      }
      TFOPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (point + i < points_) Write(samples + (point + i) * kChannels, sums[i]);
      }
    }
  }

  TFOPS_INLINE void Scatter(const float* grad) {
    for (int point = 0; point < points_; ++point) {
      const Four values = Read(grad + point * kChannels);
      for (int first = 0; first < count_; first += 4) {
        TFOPS_UNROLL
        for (int i = 0; i < 4; ++i) {
          float* sum = At(first + i, point);
          Write(sum, Read(sum) + corners_.weight[first + i][point] * values);
        }
      }
    }
  }

  // Takes four points at a time, and transposes their products to sum along the channels.
  TFOPS_INLINE void Dot(const float* grad, float (*dots)[kBatch]) const {
    for (int point = 0; point < points_; point += 4) {
      Four grads[4];
      TFOPS_UNROLL
      for (int i = 0; i < 4; ++i) grads[i] = Read(grad + Min(point + i, points_ - 1) * kChannels);
      for (int corner = 0; corner < count_; ++corner) {
        Four p[4];
        TFOPS_UNROLL
        for (int i = 0; i < 4; ++i) p[i] = ReadPixel(corner, point + i) * grads[i];
        const Four xy01 = {p[0][0], p[1][0], p[0][1], p[1][1]};
        const Four xy23 = {p[2][0], p[3][0], p[2][1], p[3][1]};
        const Four zw01 = {p[0][2], p[1][2], p[0][3], p[1][3]};
        const Four zw23 = {p[2][2], p[3][2], p[2][3], p[3][3]};
        Four sum = {xy01[0], xy01[1], xy23[0], xy23[1]};
        if (kChannels > 1) sum += Four{xy01[2], xy01[3], xy23[2], xy23[3]};
        if (kChannels > 2) sum += Four{zw01[0], zw01[1], zw23[0], zw23[1]};
        if (kChannels > 3) sum += Four{zw01[2], zw01[3], zw23[2], zw23[3]};
        Store<4>(dots[corner] + point, sum);
      }
    }
  }

 private:
  using Four = Vector<float, 4>;

  static TFOPS_INLINE Four Read(const float* from) {
    if constexpr (kChannels == 1) return Four{*from};
    if constexpr (kChannels == 4) return Load<4>(from);
    double pair;
    std::memcpy(&pair, from, sizeof pair);
    Four values = BitCast<Four>(Vector<double, 2>{pair});
    if constexpr (kChannels == 3) values[2] = from[2];
    return values;
  }

  static TFOPS_INLINE void Write(float* to, Four values) {
    if constexpr (kChannels == 1) {
      *to = values[0];
    } else if constexpr (kChannels == 4) {
      Store<4>(to, values);
    } else {
      const double pair = BitCast<Vector<double, 2>>(values)[0];
      std::memcpy(to, &pair, sizeof pair);
      if constexpr (kChannels == 3) to[2] = values[2];
    }
  }

  TFOPS_INLINE float* At(int corner, int point) const {
    return reinterpret_cast<float*>(address_[corner][point]);
  }

  TFOPS_INLINE Four ReadPixel(int corner, int point) const {
    return kChannels == 3 ? Load<4>(At(corner, point)) : Read(At(corner, point));
  }

  static TFOPS_INLINE Four Lane(Four v, int i) { return Four{v[i], v[i], v[i], v[i]}; }

  const Corners<float>& corners_;
  const int count_, points_;
  float spare_[4] = {}, last_[4] = {};
  alignas(64) int64_t address_[warping::kMaxCorners][kBatch];
};

template <int kChannels>
void GatherFew(const Corners<float>& corners, const Image<float>& image, float* samples) {
  FewChannels<kChannels>(corners, image.data, {0, image.pixels}, true).Gather(samples);
}

template <int kChannels>
void ScatterFew(const Corners<float>& corners, const float* grad, Span band, float* sums) {
  FewChannels<kChannels>(corners, sums, band, false).Scatter(grad);
}

template <int kChannels>
void DotFew(const Corners<float>& corners, const Image<float>& image, const float* grad,
            float (*dots)[kBatch]) {
  FewChannels<kChannels>(corners, image.data, {0, image.pixels}, true).Dot(grad, dots);
}

TFOPS_INLINE bool HasFewChannels(const Corners<float>& corners, int64_t channels) {
  return channels <= 4 && corners.count % 4 == 0;
}
