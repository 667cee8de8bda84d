// How work is spread over threads. Every kernel is a body(unit, lane): a unit is a bin or a pixel,
// and a lane is a few of its channels. Neighbouring threads take neighbouring lanes, so that in
// NHWC they read and write neighbouring memory.

#pragma once

#include <tfops/elements.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "../span.h"
#include "subnormals.h"

namespace tfops::gpu {

// A Device runs the threads. Cuda is below. For machines with no GPU, benchmarks/gpu/host.h
// defines Host, which runs the same threads on the CPU.
struct Cuda;
struct Host;
#ifdef __CUDACC__
using DefaultDevice = Cuda;
#else
using DefaultDevice = Host;
#endif

// Launchers take a Queue in place of a GpuContext, so that `make bench-gpu` needs no TensorFlow.
struct Queue {
  void* stream;
  bool deterministic;
  // Returns memory that is aligned to 16 bytes, and lasts until the queued work is done.
  std::function<void*(size_t bytes)> allocate;

  template <class T>
  T* Scratch(int64_t count) const {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }
};

struct Grid {
  static constexpr int kThreads = 256, kMostLanes = 128;

  Grid(int64_t unit_count, int64_t lane_count) : units(unit_count), lanes(lane_count) {
    while (block_lanes < std::min<int64_t>(lanes, kMostLanes)) block_lanes *= 2;
    block_units = kThreads / block_lanes;
    blocks = lanes == 0 ? 0 : std::min<int64_t>(DivideUp(units, block_units), INT32_MAX);
  }

  template <class Body>
  TFOPS_ANYWHERE void RunThread(const Body& body, int64_t block, int y, int x) const {
    for (int64_t unit = block * block_units + y; unit < units; unit += blocks * block_units) {
      for (int64_t lane = x; lane < lanes; lane += block_lanes) body(unit, lane);
    }
  }

  int64_t units, lanes, blocks;
  int block_units, block_lanes = 1;
};

// Channels that one instruction loads or stores.
template <class T, int N>
struct alignas(std::min<size_t>(sizeof(T) * N, 16)) Pack {
  T values[N];

  static TFOPS_ANYWHERE Pack Load(const T* from) { return *reinterpret_cast<const Pack*>(from); }

  template <class From>
  static TFOPS_ANYWHERE void Store(T* to, const From (&from)[N]) {
    Pack pack;
    for (int i = 0; i < N; ++i) pack.values[i] = static_cast<T>(from[i]);
    *reinterpret_cast<Pack*>(to) = pack;
  }
};

// Runs Body<T, N> on packs of 16 bytes if the channels and addresses allow that, or else with N
// = 1.
template <class Device, template <class, int> class Body, class T, class... Members>
void ForEachPack(const Queue& queue, int64_t units, int64_t channels,
                 std::initializer_list<const void*> tensors, const Members&... members) {
  constexpr int kWidest = 16 / sizeof(T);
  const auto is_aligned = [](const void* data) {
    return reinterpret_cast<uintptr_t>(data) % 16 == 0;
  };
  if (channels % kWidest == 0 && std::all_of(tensors.begin(), tensors.end(), is_aligned)) {
    Device::Run(queue, {units, channels / kWidest}, Body<T, kWidest>{members...});
  } else {
    Device::Run(queue, {units, channels}, Body<T, 1>{members...});
  }
}

// Sums of 16-bit numbers would lose too much in place.
template <class T>
constexpr bool kSumsAtomically = std::is_same_v<T, Wide<T>>;

template <class Real>
TFOPS_ANYWHERE void AddAtomically(Real* sum, Real term) {
#ifdef __CUDA_ARCH__
  atomicAdd(sum, term);
#else
  // The GPU's atomic addition of floats flushes subnormal numbers, whatever the flags are.
  *sum = std::is_same_v<Real, float> ? Flush(Flush(*sum) + Flush(term)) : *sum + term;
#endif
}

#ifdef __CUDACC__
template <class Body>
static __global__ void RunGrid(const Grid grid, const Body body) {
  grid.RunThread(body, blockIdx.x, threadIdx.y, threadIdx.x);
}

// The caller checks cudaGetLastError after the launcher returns.
struct Cuda {
  template <class Body>
  static void Run(const Queue& queue, Grid grid, const Body& body) {
    if (grid.blocks == 0) return;
    const dim3 block(grid.block_lanes, grid.block_units);
    RunGrid<<<grid.blocks, block, 0, static_cast<cudaStream_t>(queue.stream)>>>(grid, body);
  }

  static void Zero(const Queue& queue, void* data, size_t bytes) {
    cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(queue.stream));
  }
};

#endif  // __CUDACC__

}  // namespace tfops::gpu
