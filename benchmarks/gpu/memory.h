// Memory of exactly the size that was asked for, so that a sanitizer sees any access beyond it.

#pragma once

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "../../kernels/ops/common/gpu/threads.h"
#include "../../kernels/ops/roi_align/gpu.h"
#include "../../kernels/ops/roi_pool/gpu.h"
#include "host.h"

namespace tfops::gpu {

template <class Device>
struct Heap {
  static void* Allocate(size_t bytes) { return std::memset(std::malloc(bytes), 0x5b, bytes); }
  static void Free(void* data) { std::free(data); }
  static void Copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }
};

#ifdef __CUDACC__
inline void ThrowIfError(cudaError_t error) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA reports ") + cudaGetErrorName(error) + ": " +
                           cudaGetErrorString(error));
}

template <>
struct Heap<Cuda> {
  static void* Allocate(size_t bytes) {
    void* data;
    ThrowIfError(cudaMalloc(&data, bytes));
    return data;
  }
  static void Free(void* data) { cudaFree(data); }
  static void Copy(void* to, const void* from, size_t bytes) {
    ThrowIfError(cudaGetLastError());  // The launchers leave this to their caller.
    ThrowIfError(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }
};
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

}  // namespace tfops::gpu
