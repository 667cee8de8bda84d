// The few functions of TensorFlow that the probe replaces or calls, by their mangled names.

#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>

#define TFOPS_POOL "3tsl6thread10ThreadPool"
#define TFOPS_SHARD "_ZN10tensorflow5ShardEiPN" TFOPS_POOL "EllSt8functionIFvllEE"
#define TFOPS_BY_COST "_ZN" TFOPS_POOL "11ParallelForEllRKSt8functionIFvllEE"
#define TFOPS_BY_SIZE "_ZN" TFOPS_POOL "26TransformRangeConcurrentlyEllRKSt8functionIFvllEE"
#define TFOPS_BY_PARAMS \
  "_ZN" TFOPS_POOL "11ParallelForElRKNS1_16SchedulingParamsERKSt8functionIFvllEE"
#define TFOPS_IDS_BY_COST "_ZN" TFOPS_POOL "23ParallelForWithWorkerIdEllRKSt8functionIFvlliEE"
#define TFOPS_IDS_BY_PARAMS \
  "_ZN" TFOPS_POOL "23ParallelForWithWorkerIdElRKNS1_16SchedulingParamsERKSt8functionIFvlliEE"
#define TFOPS_COMPUTE \
  "_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE"
#define TFOPS_TRACE_STRING "_ZNK10tensorflow8OpKernel11TraceStringB5cxx11ERKNS_15OpKernelContextEb"

// TensorFlow's own `name`, which has the type of `function`.
#define TFOPS_REAL(function, name)                                                          \
  [] {                                                                                      \
    static const auto real = reinterpret_cast<decltype(function)*>(FindInTensorFlow(name)); \
    return real;                                                                            \
  }()

namespace tfops::probe {

struct Pool;  // tsl::thread::ThreadPool
struct Device;
struct Kernel;
struct KernelContext;
using Work = std::function<void(int64_t start, int64_t limit)>;
using IdWork = std::function<void(int64_t start, int64_t limit, int worker)>;

// Laid out as ThreadPool::SchedulingParams.
struct Params {
  bool IsValid() const { return is_fixed ? block_size.value_or(0) > 0 : cost.has_value(); }
  int64_t FixedSize() const { return is_fixed ? *block_size : 0; }

  int is_fixed;
  std::optional<int64_t> cost, block_size;
};

template <class Function>
Function* Next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// RTLD_NEXT cannot be used, because Python keeps TensorFlow out of the global scope.
inline void* FindInTensorFlow(const char* name) {
  void* library = dlopen("libtensorflow_framework.so.2", RTLD_NOW | RTLD_NOLOAD);
  if (void* function = library ? dlsym(library, name) : nullptr) return function;
  std::fprintf(stderr, "tfops: this TensorFlow has no %s\n", name);
  std::abort();
}

inline int MaxParallelism() {
  return TFOPS_REAL(MaxParallelism, "_ZN10tensorflow26GetPerThreadMaxParallelismEv")();
}

inline int ThreadCount(Pool* pool) {
  return TFOPS_REAL(ThreadCount, "_ZNK" TFOPS_POOL "10NumThreadsEv")(pool);
}

// Returns -1 on a thread that is not the pool's.
inline int ThreadId(Pool* pool) {
  return TFOPS_REAL(ThreadId, "_ZNK" TFOPS_POOL "15CurrentThreadIdEv")(pool);
}

inline void Schedule(Pool* pool, std::function<void()> task) {
  TFOPS_REAL(Schedule, "_ZN" TFOPS_POOL "8ScheduleESt8functionIFvvEE")(pool, std::move(task));
}

inline std::string OpNameOf(Kernel* kernel, KernelContext* context) {
  using TraceString = std::string(Kernel*, KernelContext*, bool verbose);
  static const auto real = reinterpret_cast<TraceString*>(FindInTensorFlow(TFOPS_TRACE_STRING));
  const std::string text = real(kernel, context, false);  // "name:type"
  return text.substr(text.rfind(':') + 1);
}

inline Work WithWorkerId(Pool* pool, const IdWork& work) {
  return [pool, &work](int64_t start, int64_t limit) { work(start, limit, ThreadId(pool) + 1); };
}

}  // namespace tfops::probe
