// What a launcher needs to queue GPU work. Launchers take a Queue in place of a GpuContext so that
// `make bench-gpu` can run them with no TensorFlow.

#ifndef TFOPS_COMMON_GPU_QUEUE_H_
#define TFOPS_COMMON_GPU_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <functional>

namespace tfops::gpu {

// A Device runs the threads. Cuda is in cuda.cuh. For machines with no GPU, benchmarks/gpu/host.h
// defines Host, which runs the same threads on the CPU.
struct Cuda;
struct Host;
#ifdef __CUDACC__
using DefaultDevice = Cuda;
#else
using DefaultDevice = Host;
#endif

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

}  // namespace tfops::gpu

#endif  // TFOPS_COMMON_GPU_QUEUE_H_
