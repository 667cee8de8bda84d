// The loops of pixels.h, compiled once for each instruction set.

using warping::Corners;
using warping::kBatch;

// Reads exactly N channels. Two or three floats get a vector of four, and one is a plain number.
template <int N, class T>
TFOPS_INLINE auto ReadChannels(const T* from) {
  if constexpr (N == 1) {
    return static_cast<Wide<T>>(*from);
  } else if constexpr (N < 4 && std::is_same_v<T, float>) {
    return Vector<T, 4>{from[0], from[1], N == 3 ? from[2] : 0, 0};
  } else {
    return Load<N>(from);
  }
}

template <int N, class T, class Values>
TFOPS_INLINE void WriteChannels(T* to, Values values) {
  if constexpr (N == 1) {
    *to = values;
  } else if constexpr (N < 4 && std::is_same_v<T, float>) {
    std::memcpy(to, &values, 2 * sizeof(T));
    if constexpr (N == 3) to[2] = values[2];
  } else {
    Store<N>(to, values);
  }
}

// Calls job.Take<N, K> on ever narrower runs of channels, each a multiple of K vectors of N lanes.
// A call covers all the points, so that an image with few channels runs in one tight loop.
template <class T, class Job>
TFOPS_INLINE void CoverChannels(const Job& job, int64_t first, int64_t channels) {
  constexpr int N = kLanes<T>;
  // Only float gets every shortcut, which keeps the build short.
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  const auto run_of = [&](int64_t step) {
    const Span run = {first, channels - (channels - first) % step};
    first = run.end;
    return run;
  };
  if constexpr (kIsFloat) {
    if (channels - first >= 4 * N) job.template Take<N, 4>(run_of(4 * N));
  }
  if (channels - first >= N) job.template Take<N, 1>(run_of(N));
  if constexpr (N > 4) {
    if (channels - first >= 4) job.template Take<4, 1>(run_of(4));
  }
  if constexpr (kIsFloat) {
    if (channels - first == 3) job.template Take<3, 1>(run_of(3));
    if (channels - first == 2) job.template Take<2, 1>(run_of(2));
  }
  for (; first < channels; ++first) job.template Take<1, 1>({first, first + 1});
}

// The loop over the channels of `run`. A run of fewer than four is always one step.
template <int N>
TFOPS_INLINE int64_t EndOf(Span run) {
  return N < 4 ? run.begin + 1 : run.end;
}

// kCorners is their number if the compiler is to know it, and otherwise 0.
template <class T, int kCorners>
struct GatherJob {
  const Corners<Wide<T>>& corners;
  const T* image;
  int64_t channels;
  T* samples;

  template <int N, int K>
  TFOPS_INLINE void Take(Span run) const {
    const int count = kCorners ? kCorners : corners.count, points = corners.points;
    for (int point = 0; point < points; ++point) {
      for (int64_t channel = run.begin; channel < EndOf<N>(run); channel += K * N) {
        decltype(ReadChannels<N>(image)) sums[K] = {};
        const auto add = [&](int corner) __attribute__((always_inline)) {
          const int32_t pixel = corners.pixel[corner][point];
          if (__builtin_expect(pixel < 0, false)) return;
          const Wide<T> weight = corners.weight[corner][point];
          const T* values = image + pixel * channels + channel;
          TFOPS_UNROLL
          for (int k = 0; k < K; ++k) sums[k] += weight * ReadChannels<N>(values + k * N);
        };
        if constexpr (kCorners > 0) {
          TFOPS_UNROLL
          for (int corner = 0; corner < kCorners; ++corner) add(corner);
        } else {
          for (int corner = 0; corner < count; ++corner) add(corner);
        }
        TFOPS_UNROLL
        for (int k = 0; k < K; ++k) {
          WriteChannels<N>(samples + point * channels + channel + k * N, sums[k]);
        }
      }
    }
  }
};

template <class T>
void Gather(const Corners<Wide<T>>& corners, const T* image, int64_t channels, T* samples) {
  CoverChannels<T>(GatherJob<T, 0>{corners, image, channels, samples}, 0, channels);
}

template <class T>
struct ScatterJob {
  const Corners<Wide<T>>& corners;
  const T* grad;
  int64_t channels;
  Span band;
  Wide<T>* sums;

  template <int N, int K>
  TFOPS_INLINE void Take(Span run) const {
    const int count = corners.count, points = corners.points;
    const uint64_t length = band.end - band.begin;
    for (int point = 0; point < points; ++point) {
      for (int64_t channel = run.begin; channel < EndOf<N>(run); channel += K * N) {
        decltype(ReadChannels<N>(grad)) values[K];
        TFOPS_UNROLL
        for (int k = 0; k < K; ++k) {
          values[k] = ReadChannels<N>(grad + point * channels + channel + k * N);
        }
        for (int corner = 0; corner < count; ++corner) {
          const uint64_t place = corners.pixel[corner][point] - band.begin;
          if (place >= length) continue;
          const Wide<T> weight = corners.weight[corner][point];
          Wide<T>* sum = sums + place * channels + channel;
          TFOPS_UNROLL
          for (int k = 0; k < K; ++k) {
            WriteChannels<N>(sum + k * N, ReadChannels<N>(sum + k * N) + weight * values[k]);
          }
        }
      }
    }
  }
};

template <class T>
void Scatter(const Corners<Wide<T>>& corners, const T* grad, int64_t channels, Span band,
             Wide<T>* sums) {
  CoverChannels<T>(ScatterJob<T>{corners, grad, channels, band, sums}, 0, channels);
}

// Adds the upper half of the lanes to the lower half, until one lane is left.
template <class Real, int N>
TFOPS_INLINE Real SumLanes(Vector<Real, N> values) {
  if constexpr (N == 2) {
    return values[0] + values[1];
  } else {
    Vector<Real, N / 2> halves[2];
    std::memcpy(halves, &values, sizeof values);
    return SumLanes<Real, N / 2>(halves[0] + halves[1]);
  }
}

// There are 16 partial sums at any vector length, so the order of additions never changes.
constexpr int kPartialSums = 16;

template <class T>
TFOPS_INLINE Wide<T> LongDot(const T* a, const T* b, int64_t count) {
  constexpr int N = kLanes<T>, kVectors = kPartialSums / N;
  Vector<Wide<T>, N> sums[kVectors] = {};
  for (int64_t i = 0; i < count; i += kPartialSums) {
    TFOPS_UNROLL
    for (int k = 0; k < kVectors; ++k) sums[k] += Load<N>(a + i + k * N) * Load<N>(b + i + k * N);
  }
  TFOPS_UNROLL
  for (int k = kVectors - 1; k > 0; --k) sums[k - (k < 2 ? 1 : k < 4 ? 2 : 4)] += sums[k];
  return SumLanes<Wide<T>, N>(sums[0]);
}

// Adds the products of kCount channels, one after the other.
template <int kCount, class T>
TFOPS_INLINE void AddShortDots(const int32_t* pixels, int points, const T* image, const T* grad,
                               int64_t channels, Wide<T>* dots) {
  for (int point = 0; point < points; ++point) {
    const T *a = image + pixels[point] * channels, *b = grad + point * channels;
    Wide<T> sum = dots[point];
    TFOPS_UNROLL
    for (int k = 0; k < kCount; ++k) sum += ReadChannels<1>(a + k) * ReadChannels<1>(b + k);
    dots[point] = sum;
  }
}

template <class T>
void Dot(const Corners<Wide<T>>& corners, const T* image, const T* grad, int64_t channels,
         Wide<T> (*dots)[kBatch]) {
  const int count = corners.count, points = corners.points;
  const int64_t whole = channels - channels % kPartialSums;
  std::memset(dots, 0, count * sizeof *dots);
  for (int point = 0; whole > 0 && point < points; ++point) {
    for (int corner = 0; corner < count; ++corner) {
      const T* values = image + corners.pixel[corner][point] * channels;
      dots[corner][point] = LongDot(values, grad + point * channels, whole);
    }
  }
  for (int corner = 0; corner < count; ++corner) {
    const int32_t* pixels = corners.pixel[corner];
    int64_t c = whole;
    for (; c + 3 <= channels; c += 3) {
      AddShortDots<3>(pixels, points, image + c, grad + c, channels, dots[corner]);
    }
    for (; c < channels; ++c) {
      AddShortDots<1>(pixels, points, image + c, grad + c, channels, dots[corner]);
    }
  }
}

template <class Real>
void WeighDots(const Corners<Real>& corners, const Real (*dots)[kBatch], Real* totals) {
  constexpr int N = kLanes<Real>;
  for (int i = 0; i < corners.points; i += N) {
    Vector<Real, N> sum = {};
    for (int corner = 0; corner < corners.count; ++corner) {
      const auto weight = Load<N>(corners.weight[corner] + i);
      sum = weight == 0 ? sum : sum + weight * Load<N>(dots[corner] + i);
    }
    Store<N>(totals + i, sum);
  }
}

template <class Real>
Span Reach(const Corners<Real>& corners) {
  constexpr int N = kLanes<Real>;
  // As an unsigned number, kUnread is the largest of all.
  auto lowest = Broadcast<N>(uint32_t{INT32_MAX});
  auto highest = Broadcast<N>(warping::kUnread);
  for (int corner = 0; corner < corners.count; ++corner) {
    for (int i = 0; i < corners.points; i += N) {
      const auto pixel = Load<N>(corners.pixel[corner] + i);
      lowest = Min(lowest, BitCast<decltype(lowest)>(pixel));
      highest = Max(highest, pixel);
    }
  }
  Span reach = {INT32_MAX, 0};
  for (int lane = 0; lane < N; ++lane) {
    if (lowest[lane] < reach.begin) reach.begin = lowest[lane];
    if (highest[lane] >= reach.end) reach.end = highest[lane] + 1;
  }
  return reach;
}
