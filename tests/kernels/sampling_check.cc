// Prints a checksum of common/sampling.cc at every length of remainder. See test_arithmetic.py.

#include <cassert>
#include <cstdio>
#include <random>
#include <vector>

#include "../../kernels/ops/common/sampling.h"

using namespace tfops;
using namespace tfops::sampling;

static std::mt19937 generator;
static unsigned long long checksum = 0;

template <class T>
static std::vector<T> Random(int64_t count) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<float>(generator() % 20001) / 7001 - 1;
  return values;
}

template <class T>
static void Record(const std::vector<T>& values) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  for (size_t i = 0; i < values.size() * sizeof(T); ++i) checksum = checksum * 1000003 + bytes[i];
}

template <class T>
static void RunCase(Channels channels) {
  using Real = Wide<T>;
  const int64_t depth = channels.count * channels.step;
  const auto weights = Random<Real>(4);
  const Tap<Real> taps[] = {
      {0, weights[0]}, {2 * depth, weights[1]}, {0, weights[2]}, {depth, weights[3]}};
  const Footprint<Real> pixels = {{taps, taps + 2}, {taps + 2, taps + 4}};
  const auto map = Random<T>(4 * depth);
  auto bin = Random<T>(channels.count);
  auto sums = Random<Real>(4 * depth);

  Sampling<T>::Gather(map.data(), pixels, channels, bin.data(), {});
  std::vector<Real> room(channels.count);
  Spread(Widened(bin.data(), channels.count, room.data()), pixels, channels, sums.data());
  Record(sums);
  Sampling<T>::GatherWide(map.data(), pixels, {depth}, sums.data());
  Sampling<T>::Gather(map.data(), pixels, channels, bin.data(), {}, /*earlier=*/sums.data());
  Record(bin);
  sums[0] = Sampling<T>::Dot(map.data(), sums.data(), depth);
  Sampling<T>::Narrow(sums.data(), channels.count, bin.data());
  Sampling<T>::Widen(bin.data(), channels.count, sums.data() + depth);
  Record(sums);
}

template <class Real>
static void CheckTranspose(int64_t rows, int64_t columns) {
  constexpr int64_t kStride = 3 * kMostLanes;
  const auto from = Random<Real>(kStride * kStride);
  std::vector<Real> to(from.size());
  Transpose(from.data(), kStride, rows, columns, to.data(), rows);
  for (int64_t i = 0; i < rows * columns; ++i) assert(to[i] == from[i % rows * kStride + i / rows]);
}

int main() {
  for (int64_t rows = 1; rows < 40; ++rows) {
    CheckTranspose<float>(rows, 41 - rows);
    CheckTranspose<double>(rows, 41 - rows);
  }
  for (int64_t count = 1; count < 270; ++count) {
    for (const int64_t step : {1, 3}) {
      RunCase<float>({count, step});
      RunCase<double>({count, step});
      RunCase<Float16>({count, step});
      RunCase<BFloat16>({count, step});
    }
  }
  std::printf("%llx\n", checksum);
}
