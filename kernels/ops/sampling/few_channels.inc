// The loops of pixels.h for linear interpolation of up to four channels, in float.
//
// Such a pixel would leave most of a vector empty, so here the vectors run along the points. A
// point reads a run of two neighbouring pixels in each of its rows. The runs are loaded in pieces
// of four floats, and transposed. Gather and Slopes add in the order of the general loops.

using Floats = Vector<float, kLanes<float>>;
using Quad = Vector<float, 4>;

// Within each group of four lanes, picks by numbers from 0 to 3 for `a`, and from 4 to 7 for `b`.
template <int... kPicks, int... kLane>
TFOPS_INLINE Floats PickInQuads(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  constexpr int N = kLanes<float>, kPlaces[] = {(kPicks / 4 * N + kPicks % 4)...};
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (kLane / 4 * 4 + kPlaces[kLane % 4])...);
#else
  return __builtin_shuffle(a, b, Vector<int32_t, N>{(kLane / 4 * 4 + kPlaces[kLane % 4])...});
#endif
}

// Transposes each group of four lanes across four vectors.
TFOPS_INLINE void TransposeQuads(Floats* v) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes<float>>();
  const Floats a = PickInQuads<0, 4, 1, 5>(v[0], v[1], kAll);
  const Floats b = PickInQuads<0, 4, 1, 5>(v[2], v[3], kAll);
  const Floats c = PickInQuads<2, 6, 3, 7>(v[0], v[1], kAll);
  const Floats d = PickInQuads<2, 6, 3, 7>(v[2], v[3], kAll);
  v[0] = PickInQuads<0, 1, 4, 5>(a, b, kAll);
  v[1] = PickInQuads<2, 3, 6, 7>(a, b, kAll);
  v[2] = PickInQuads<0, 1, 4, 5>(c, d, kAll);
  v[3] = PickInQuads<2, 3, 6, 7>(c, d, kAll);
}

TFOPS_INLINE Floats JoinQuads(const Quad* quads) {
#if TFOPS_VECTOR_BYTES == 64
  const Floats two = _mm512_insertf32x4(_mm512_castps128_ps512(quads[0]), quads[1], 1);
  return _mm512_insertf32x4(_mm512_insertf32x4(two, quads[2], 2), quads[3], 3);
#elif TFOPS_VECTOR_BYTES == 32
  return _mm256_insertf128_ps(_mm256_castps128_ps256(quads[0]), quads[1], 1);
#else
  return quads[0];
#endif
}

// A piece has four floats, or else two.
TFOPS_INLINE Quad ReadPiece(const float* from, bool is_whole) {
  if (is_whole) return Load<4>(from);
  return BitCast<Quad>(Vector<double, 2>{BitCast<double>(Load<2>(from))});
}

TFOPS_INLINE void WritePiece(float* to, Quad piece, bool is_whole) {
  if (is_whole) return Store<4>(to, piece);
  const double pair = BitCast<Vector<double, 2>>(piece)[0];
  std::memcpy(to, &pair, sizeof pair);
}

// One row for each point of a batch. A point has two rows in an image, and four in a volume.
template <int kChannels>
class Row {
 public:
  static constexpr int N = kLanes<float>, kRun = 2 * kChannels, kPieces = (kRun + 3) / 4;

  TFOPS_INLINE Row(const Batch<float>& batch, int number)
      : batch_(batch), y_(number % 2), z_(number / 2), is_volume_(batch.axes == 3) {
    for (int i = 0; i < batch.points; i += N) {
      auto first = Load<N>(batch.along[0].pixel[0] + i) + Load<N>(batch.along[1].pixel[y_] + i);
      if (is_volume_) first += Load<N>(batch.along[2].pixel[z_] + i);
      Store<N>(first_ + i, first);
    }
  }

  TFOPS_INLINE int64_t first_pixel(int point) const { return first_[point]; }

  // The weight of the left or the right pixel, differentiated along `sloped` unless that is -1.
  TFOPS_INLINE Floats Weight(int i, int x, int sloped = -1) const {
    const Floats weight = Load<N>(WeightsOf(batch_, 0, x, sloped) + i) *
                          Load<N>(WeightsOf(batch_, 1, y_, sloped) + i);
    return is_volume_ ? weight * Load<N>(WeightsOf(batch_, 2, z_, sloped) + i) : weight;
  }

  // Gives each float of the runs a vector, for the points from `i` on.
  TFOPS_INLINE void Read(const float* image, int i, Floats (&run)[4 * kPieces]) const {
    TFOPS_UNROLL
    for (int k = 0; k < 4; ++k) {
      Quad pieces[kPieces][N / 4];
      TFOPS_UNROLL
      for (int group = 0; group < N / 4; ++group) {
        const float* from = image + first_pixel(i + 4 * group + k) * kChannels;
        TFOPS_UNROLL
        for (int p = 0; p < kPieces; ++p) pieces[p][group] = ReadPiece(from + 4 * p, IsWhole(p));
      }
      TFOPS_UNROLL
      for (int p = 0; p < kPieces; ++p) run[4 * p + k] = JoinQuads(pieces[p]);
    }
    TFOPS_UNROLL
    for (int p = 0; p < kPieces; ++p) TransposeQuads(run + 4 * p);
  }

  static constexpr bool IsWhole(int piece) { return 4 * piece + 4 <= kRun; }

 private:
  const Batch<float>& batch_;
  const int y_, z_;
  const bool is_volume_;
  alignas(64) int32_t first_[kBatch];
};

template <int kChannels>
struct FewChannels {
  static constexpr int N = kLanes<float>, kPieces = Row<kChannels>::kPieces;

  static void Gather(const Batch<float>& batch, const float* image, float* samples) {
    alignas(64) float sums[kChannels][kBatch];
    for (int number = 0; number < 2 * (batch.axes - 1); ++number) {
      const Row<kChannels> row(batch, number);
      for (int i = 0; i < batch.points; i += N) {
        Floats run[4 * kPieces];
        row.Read(image, i, run);
        if (number == 0) Prefetch<N * kChannels>(image, (batch.upcoming + i) * kChannels);
        if (number == 1) Prefetch<N * kChannels>(samples, (kBatch + i) * kChannels);
        const Floats left = row.Weight(i, 0), right = row.Weight(i, 1);
        TFOPS_UNROLL
        for (int c = 0; c < kChannels; ++c) {
          const Floats sum = number == 0 ? Floats{} : Load<N>(sums[c] + i);
          Store<N>(sums[c] + i,
                   AddUnlessZero(AddUnlessZero(sum, left, run[c]), right, run[kChannels + c]));
        }
      }
    }
    JoinPlanes<kChannels>(sums, batch.points, samples);
  }

  static void Slopes(const Batch<float>& batch, const float* image, const float* grad,
                     float (*slopes)[kBatch]) {
    alignas(64) float grads[kChannels][kBatch];
    SplitPlanes<kChannels>(grad, batch.points, grads);
    const int axes = batch.axes;
    for (int number = 0; number < 2 * (axes - 1); ++number) {
      const Row<kChannels> row(batch, number);
      for (int i = 0; i < batch.points; i += N) {
        Floats run[4 * kPieces], dots[2] = {};
        row.Read(image, i, run);
        if (number == 0) Prefetch<N * kChannels>(image, (batch.upcoming + i) * kChannels);
        if (number == 1) Prefetch<N * kChannels>(grad, (kBatch + i) * kChannels);
        TFOPS_UNROLL
        for (int k = 0; k < 2 * kChannels; ++k) {
          dots[k / kChannels] += run[k] * Load<N>(grads[k % kChannels] + i);
        }
        TFOPS_UNROLL
        for (int axis = 0; axis < warping::kMaxAxes; ++axis) {
          if (axis == axes) break;
          Floats sum = number == 0 ? Floats{} : Load<N>(slopes[axis] + i);
          sum = AddUnlessZero(sum, row.Weight(i, 0, axis), dots[0]);
          Store<N>(slopes[axis] + i, AddUnlessZero(sum, row.Weight(i, 1, axis), dots[1]));
        }
      }
    }
  }

  static void Scatter(const Batch<float>& batch, const float (*grads)[kBatch], Span band,
                      float* sums) {
    const int points = batch.points;
    for (int number = 0; number < 2 * (batch.axes - 1); ++number) {
      const Row<kChannels> row(batch, number);
      alignas(64) float terms[4][kPieces][kBatch];  // By the point's number modulo four.
      for (int i = 0; i < points; i += N) {
        const Floats weights[] = {row.Weight(i, 0), row.Weight(i, 1)};
        if (number == 0)
          Prefetch<N * kChannels>(sums, (batch.upcoming - band.begin + i) * kChannels);
        Floats run[4 * kPieces] = {};
        TFOPS_UNROLL
        for (int k = 0; k < 2 * kChannels; ++k) {
          const Floats weight = weights[k / kChannels];
          run[k] = weight == 0 ? Floats{} : weight * Load<N>(grads[k % kChannels] + i);
        }
        TFOPS_UNROLL
        for (int k = 0; k < 4 * kPieces; ++k) {
          if (k % 4 == 0) TransposeQuads(run + k);
          Store<N>(terms[k % 4][k / 4] + i, run[k]);
        }
      }
      // Neighbouring points have overlapping runs, and a load that overlaps a recent store waits
      // for it. So each pass takes every fourth point.
      for (int pass = 0; pass < 4; ++pass) {
        for (int i = 0; i + pass < points; i += 4) {
          const uint64_t place = row.first_pixel(i + pass) - band.begin;
          if (place >= static_cast<uint64_t>(band.size())) continue;
          TFOPS_UNROLL
          for (int p = 0; p < kPieces; ++p) {
            float* to = sums + place * kChannels + 4 * p;
            const bool is_whole = row.IsWhole(p);
            WritePiece(to, ReadPiece(to, is_whole) + Load<4>(terms[pass][p] + i), is_whole);
          }
        }
      }
    }
  }

  template <class T>
  static void SplitAndScatter(const Batch<float>& batch, const T* grad, Span band, float* sums) {
    alignas(64) float grads[kChannels][kBatch];
    SplitPlanes<kChannels>(grad, batch.points, grads);
    Scatter(batch, grads, band, sums);
  }
};

template <class T>
TFOPS_INLINE bool HasFewChannels(const Batch<float>& batch, const Image<T>& image) {
  return image.channels <= 4 && batch.taps == 2 && image.width > 1;
}

// Chooses a function of FewChannels by the number of channels.
#define TFOPS_FEW_CHANNELS(channels, ...)         \
  (channels == 1   ? &FewChannels<1>::__VA_ARGS__ \
   : channels == 2 ? &FewChannels<2>::__VA_ARGS__ \
   : channels == 3 ? &FewChannels<3>::__VA_ARGS__ \
                   : &FewChannels<4>::__VA_ARGS__)
