// Memory of exactly the size that was asked for, so that a sanitizer sees any access beyond it.

#ifndef TFOPS_BENCHMARKS_GPU_MEMORY_H_
#define TFOPS_BENCHMARKS_GPU_MEMORY_H_

#include <cstdlib>
#include <cstring>
#include <vector>

#include "../../kernels/ops/roi_gpu/launchers.h"
#ifdef __CUDACC__
#include "../../kernels/hosts/tensorflow/gpu/cuda_errors.h"
#endif

namespace tfops::roi_gpu {

template <class Device>
struct Heap {
  static void* Allocate(size_t bytes) { return std::memset(std::malloc(bytes), 0x5b, bytes); }
  static void Free(void* data) { std::free(data); }
  static void Copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
};

#ifdef __CUDACC__
template <>
struct Heap<Cuda> {
  static void* Allocate(size_t bytes) {
    void* data;
    cuda::ThrowIfError(cudaMalloc(&data, bytes));
    return data;
  }
  static void Free(void* data) { cudaFree(data); }
  static void Copy(void* to, const void* from, size_t bytes) {
    cuda::ThrowIfError(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }
};
using Tested = Cuda;
#else
using Tested = Host;
#endif

template <class Device>
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  ~Memory() {
    for (void* block : blocks_) Heap<Device>::Free(block);
  }

  template <class T>
  T* Allocate(size_t count) {
    if (count == 0) return nullptr;
    return static_cast<T*>(blocks_.emplace_back(Heap<Device>::Allocate(count * sizeof(T))));
  }

  template <class T>
  const T* Send(const std::vector<T>& values) {
    T* data = Allocate<T>(values.size());
    if (data) Heap<Device>::Copy(data, values.data(), values.size() * sizeof(T));
    return data;
  }

  template <class T>
  static std::vector<double> Fetch(const T* data, size_t count) {
    std::vector<T> values(count);
    if (count > 0) Heap<Device>::Copy(values.data(), data, count * sizeof(T));
    return {values.begin(), values.end()};
  }

 private:
  std::vector<void*> blocks_;
};

}  // namespace tfops::roi_gpu

#endif  // TFOPS_BENCHMARKS_GPU_MEMORY_H_
