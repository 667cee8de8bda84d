// Runs the GPU kernels' threads on the CPU, one after another, to give tests something to compare.

#pragma once

#include <cfenv>
#include <cstring>
#include <type_traits>

#include "../../kernels/ops/roi_align/gpu_taps.h"

namespace tfops::gpu {

// Sets whether this thread reads and writes subnormal numbers as zero, until the end of its scope.
class ScopedFlushing {
 public:
  explicit ScopedFlushing(bool flushes) {
    std::fegetenv(&before_);
    std::fenv_t wanted = before_;
#ifdef __aarch64__
    auto& control = wanted.__fpcr;
    constexpr unsigned kBits = 1 << 24;  // FZ
#else
    auto& control = wanted.__mxcsr;
    constexpr unsigned kBits = 1 << 15 | 1 << 6;  // FTZ and DAZ
#endif
    control = flushes ? control | kBits : control & ~kBits;
    std::fesetenv(&wanted);
  }
  ~ScopedFlushing() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_;
};

// The host has one switch for all types, so it is on only where --ftz=true decides a result on the
// GPU: in the bodies of RoIAlign that weigh floats.
template <class Body, class = void>
constexpr bool kFlushes = false;
template <class Body>
constexpr bool kFlushes<Body, std::void_t<decltype(Body::taps)>> =
    std::is_same_v<decltype(Body::taps), roi_align::Taps<float>>;

struct Host {
  // Backwards, so that a body which counts on the order of the threads goes wrong here too.
  template <class Body>
  static void Run(const Queue&, Grid grid, const Body& body) {
    const ScopedFlushing flushing(kFlushes<Body>);
    for (int64_t block = grid.blocks; block-- > 0;) {
      for (int thread = Grid::kThreads; thread-- > 0;) {
        grid.RunThread(body, block, thread / grid.block_lanes, thread % grid.block_lanes);
      }
    }
  }

  static void Zero(const Queue&, void* data, size_t bytes) { std::memset(data, 0, bytes); }
};

}  // namespace tfops::gpu
