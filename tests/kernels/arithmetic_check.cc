// Runs the arithmetic without TensorFlow, on seeded inputs and at several tilings, and prints a
// checksum of every result. That lets it run under sanitizers and on an emulated processor.

#include <tfops/isa.h>

#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#include "../../kernels/ops/roi_pool/passes.h"

namespace tfops::roi_pool {
namespace {

std::mt19937 random_bits;
uint64_t checksum = 0;

int64_t Below(int64_t limit) { return random_bits() % limit; }

template <class T>
void AddToChecksum(const std::vector<T>& values) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  for (size_t i = 0; i < values.size() * sizeof(T); ++i) checksum = checksum * 1000003 + bytes[i];
}

template <class T>
std::vector<T> RandomValues(int64_t count) {
  std::vector<T> values(count);
  for (T& value : values) {
    if constexpr (std::is_class_v<T>) {
      value.bits = random_bits() & 0xbfff;  // Finite.
    } else {
      value = static_cast<T>(Below(2001) - 1000) / 7;
    }
  }
  return values;
}

template <class T>
bool RunCase() {
  const int64_t channels = 1 + Below(Below(4) ? 300 : 3);
  Geometry<Wide<T>> g = {{1 + Below(2), 1 + Below(24), 1 + Below(24), channels, 1 + Below(5),
                          1 + Below(4), 1 + Below(4), nullptr, 0.5},
                         static_cast<ArgmaxFormat>(Below(3))};
  std::vector<Wide<T>> rois;
  for (int64_t box = 0; box < g.boxes; ++box) {
    rois.push_back(Below(g.images));
    for (int corner = 0; corner < 4; ++corner) rois.push_back(Below(40) - (corner < 2 ? 15 : 0));
  }
  g.rois = rois.data();

  const int64_t outputs = g.strips() * g.strip_size();
  const std::vector<T> features = RandomValues<T>(g.images * g.image_size());
  std::vector<T> pooled(outputs), inferred(outputs), gathered(outputs), gradient(features.size());
  std::vector<uint16_t> argmax(outputs * (g.short_argmax() ? 1 : 2));
  const auto pool = [&](T* to, void* positions) {
    const ForwardPass<T> pass(g, features.data(), to, positions);
    const int64_t middle = Below(pass.units());
    pass.Run(0, middle);
    pass.Run(middle, pass.units());
  };
  pool(pooled.data(), argmax.data());
  pool(inferred.data(), nullptr);
  bool sound =
      Arithmetic<T>::Gather(g, features.data(), argmax.data(), gathered.data(), {0, g.strips()}) &&
      std::memcmp(gathered.data(), pooled.data(), outputs * sizeof(T)) == 0 &&
      std::memcmp(inferred.data(), pooled.data(), outputs * sizeof(T)) == 0;
  AddToChecksum(pooled);
  AddToChecksum(argmax);

  const auto scatter = [&](int threads) {
    const GradientPass<T> pass(g, pooled.data(), argmax.data(), gradient.data(), threads);
    std::vector<Wide<T>> scratch(pass.scratch_size());
    return pass.Run(0, pass.units(), scratch.data());
  };
  sound &= scatter(1);
  AddToChecksum(gradient);
  const std::vector<T> expected = gradient;
  for (int threads : {2, 50}) {
    sound &= scatter(threads) &&
             std::memcmp(gradient.data(), expected.data(), gradient.size() * sizeof(T)) == 0;
  }

  // The vector and scalar checks of argmax must agree, and a wrong one must do no harm.
  argmax[Below(argmax.size())] += Below(2) ? 1 : Below(1 << 16);
  return sound && scatter(3) == (FindBadArgmax(g, argmax.data()) < 0);
}

}  // namespace
}  // namespace tfops::roi_pool

int main() {
  using namespace tfops;
  using namespace tfops::roi_pool;
  for (int i = 0; i < 70; ++i) {
    if (!(RunCase<float>() && RunCase<double>() && RunCase<Float16>() && RunCase<BFloat16>())) {
      std::printf("case %d is inconsistent\n", i);
      return 1;
    }
  }
  std::printf("%s %llx\n", tfops::ChosenIsa().name, static_cast<unsigned long long>(checksum));
}
