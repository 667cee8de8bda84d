// Runs every ROI launcher on seeded problems, with the worst boxes that there are, and compares it
// with the same arithmetic on the host. Built by nvcc it tests the GPU. Built by a C++ compiler it
// tests the host's threads, for AddressSanitizer.

#include <cmath>
#include <cstdio>
#include <exception>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "memory.h"

namespace tfops::gpu {
namespace {

using Results = std::map<std::string, std::vector<double>>;

template <class T>
struct Problem {
  using Real = Wide<T>;

  explicit Problem(int seed) : random(seed) {
    g.images = Pick({1, 3});
    g.height = Pick({1, 7, 18});
    g.width = Pick({1, 9, 20});
    g.channels = Pick({1, 3, 8, 24, 136});
    g.boxes = Pick({1, 12, 70});
    g.pooled_height = Pick({1, 2, 7});
    g.pooled_width = Pick({1, 3, 5});
    g.scale = Pick<Real>({1, 0.25, 0.7});
    g.argmax_format = Pick({roi_pool::ArgmaxFormat::kPixel16, roi_pool::ArgmaxFormat::kPixel32});
    if (seed % 20 == 17) g.boxes = 0;
    if (seed % 20 == 18) g.height = g.width = 0;
    if (seed % 20 == 19) g.images = g.height = g.width = 0;
    sampler = {{Pick({-1, -1, 1, 2, 11}), seed % 3 > 0}, {}};
    if (seed % 7 == 0) sampler.derivatives[seed % 2] = roi_align::Derivative::kByFarCorner;

    constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
    const Real far = Real(1 << 30) / g.scale;
    for (int64_t box = 0; box < g.boxes; ++box) {
      rois.push_back(Chance(0.05) ? Pick<Real>({-1, 0.5, 3, 1e30, NAN})
                                  : random() % std::max<int64_t>(g.images, 1));
      for (int i = 0; i < 4; ++i) {
        const Real corner = Uniform(-0.4, 1.4) * (i % 2 ? g.height : g.width) / g.scale;
        rois.push_back(Chance(0.03)  ? Pick<Real>({NAN, kInfinity, -kInfinity, 3e38, 2 * far})
                       : Chance(0.1) ? Pick<Real>({-1, 1}) * far * Pick<Real>({1, 0.37, 1e-3, 1e-6})
                       : Chance(0.3) ? std::round(corner)
                                     : corner);
      }
    }
    for (int64_t i = 0; i < g.images * g.image_size(); ++i) features.push_back(T(Uniform(-1, 1)));
    for (int64_t i = 0; i < g.strips() * g.strip_size(); ++i) {
      grad.push_back(T(Uniform(-1, 1)));
      wild_argmax.push_back(Chance(0.5) ? random() : random() % 400);
    }
  }

  template <class Value = int>
  Value Pick(std::initializer_list<Value> choices) {
    return choices.begin()[random() % choices.size()];
  }
  double Uniform(double low, double high) { return low + (high - low) * random() / random.max(); }
  bool Chance(double share) { return Uniform(0, 1) < share; }

  std::mt19937 random;
  roi_pool::Geometry<Real> g = {};
  roi_align::Sampler sampler;
  std::vector<Real> rois;
  std::vector<T> features, grad;
  std::vector<int32_t> wild_argmax;
};

template <class Device, class T>
Results Solve(const Problem<T>& problem, bool deterministic) {
  Memory<Device> memory;
  const Queue queue = {nullptr, deterministic,
                       [&](size_t bytes) { return memory.template Allocate<char>(bytes); }};
  auto g = problem.g;
  g.rois = memory.Send(problem.rois);
  const T *features = memory.Send(problem.features), *grad = memory.Send(problem.grad);
  const size_t map_size = problem.features.size(), pooled_size = problem.grad.size();
  void* argmax = memory.template Allocate<char>(pooled_size * (g.short_argmax() ? 2 : 4));

  Results results;
  const auto record = [&](const char* name, size_t size, auto element, auto launch) {
    auto* output = memory.template Allocate<decltype(element)>(size);
    launch(output);
    results[name] = memory.Fetch(output, size);
  };
  using P = roi_pool::Launchers<T, Device>;
  using A = roi_align::Launchers<T, Device>;
  const auto s = problem.sampler;
  record("pool", pooled_size, T(), [&](T* to) { P::Forward(queue, g, features, to, argmax); });
  record("pool alone", pooled_size, T(),
         [&](T* to) { P::Forward(queue, g, features, to, nullptr); });
  record("pool gradient", map_size, T(), [&](T* to) { P::Gradient(queue, g, grad, argmax, to); });
  record("pool gather", pooled_size, T(),
         [&](T* to) { P::Gather(queue, g, features, argmax, to); });
  record("align", pooled_size, T(), [&](T* to) { A::Forward(queue, g, s, features, to); });
  record("align gradient", map_size, T(), [&](T* to) { A::Gradient(queue, g, s, grad, to); });
  record("align box gradient", problem.rois.size(), Wide<T>(),
         [&](Wide<T>* to) { A::BoxGradient(queue, g, s, features, grad, to); });

  const void* wild = memory.Send(problem.wild_argmax);
  record("wild gather", pooled_size, T(), [&](T* to) { P::Gather(queue, g, features, wild, to); });
  record("wild gradient", map_size, T(), [&](T* to) { P::Gradient(queue, g, grad, wild, to); });
  results.erase("wild gradient");  // It only has to stay in bounds.
  return results;
}

template <class T>
int CountMistakes(const char* type, int seeds, int64_t& compared) {
  int mistakes = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    const Problem<T> problem(seed);
    const Results expected = Solve<Host>(problem, true);
    for (const bool deterministic : {true, false}) {
      for (const auto& [name, values] : Solve<DefaultDevice>(problem, deterministic)) {
        // Only the order of atomics may change a bit.
        const bool is_exact = deterministic || name.find("gradient") == name.npos;
        const double tolerance = is_exact ? 0 : 1000 * std::numeric_limits<Wide<T>>::epsilon();
        for (size_t i = 0; i < values.size(); ++i, ++compared) {
          const double want = expected.at(name)[i], got = values[i];
          // A NaN in a map's gradient would come from a bad box, or from a table that overflowed.
          const bool may_be_nan = name != "pool gradient" && name != "align gradient";
          if (may_be_nan && std::isnan(want) && std::isnan(got)) continue;
          if (std::abs(got - want) <= tolerance * (1 + std::abs(want))) continue;
          std::printf("%s, %s, seed %d%s: element %zu is %g, against %g\n", name.c_str(), type,
                      seed, deterministic ? ", deterministic" : "", i, got, want);
          ++mistakes;
          break;
        }
      }
    }
  }
  return mistakes;
}

}  // namespace
}  // namespace tfops::gpu

int main(int count, char** arguments) try {
  const int seeds = count > 1 ? std::stoi(arguments[1]) : 60;
  using tfops::gpu::CountMistakes;
  int64_t compared = 0;
  int mistakes = CountMistakes<float>("float32", seeds, compared);
  mistakes += CountMistakes<double>("float64", seeds, compared);
  mistakes += CountMistakes<tfops::Float16>("float16", seeds, compared);
  mistakes += CountMistakes<tfops::BFloat16>("bfloat16", seeds, compared);
  std::printf("%d mistakes in %lld elements\n", mistakes, static_cast<long long>(compared));
  return mistakes > 0;
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 2;
}
