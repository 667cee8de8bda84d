// The first parameter of a kernel function: Context on the CPU, and GpuContext for a launcher.

#ifndef TFOPS_INTERNAL_CONTEXT_H_
#define TFOPS_INTERNAL_CONTEXT_H_

#include <cstdint>
#include <type_traits>

#include "dtypes.h"
#include "views.h"
#include "widest.h"

struct CUstream_st;  // What a cudaStream_t points to.

namespace tfops {
namespace internal {

struct Closure {
  const void* function;
  mutable void* exception;
};

template <class Function>
TFOPS_HIDDEN TfOpsStatus RunBlock(const void* closure, int64_t start, int64_t limit) {
  static_assert(std::is_invocable_v<const Function&, int64_t, int64_t>,
                "Shard takes a function of (int64_t start, int64_t limit) that is not mutable");
  static_assert(!std::is_nothrow_invocable_v<const Function&, int64_t, int64_t>,
                "a failed check is an exception, so a block cannot be noexcept");
  const Closure& shard = *static_cast<const Closure*>(closure);
  TFOPS_RETURN_OK_OR(
      tfops_keep_exception(&shard.exception, start),
      CallFor(tfops_chosen_isa(), *static_cast<const Function*>(shard.function), start, limit));
}

template <class... Parts>
[[noreturn]] TFOPS_HIDDEN __attribute__((noinline, cold)) void FailWith(const Parts&... parts) {
  const Item items[] = {ToItem(parts)...};
  tfops_throw_invalid(items, sizeof...(Parts));
}

// builder/support.py links the host's GPU code into a library whose objects have this name.
TFOPS_HIDDEN __attribute__((noinline)) inline void FinishLaunches(const TfOpsGpu& gpu, bool wait) {
  ThrowIfError(gpu.finish(gpu.stream, wait));
}

#ifdef __CUDACC__
template <class Function>
static __global__ void RunForEach(int64_t total, Function function) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < total; i += step) {
    function(i);
  }
}
#endif

// What kernel functions have on any device.
class CallContext {
 public:
  TFOPS_INLINE explicit CallContext(TfOpsCall* call) : call_(call) {}

  // Unless `holds`, ends the op with an InvalidArgumentError made of the text and numbers given.
  template <class First, class... Rest>
  TFOPS_INLINE void Require(bool holds, const First& first, const Rest&... rest) const {
    if (__builtin_expect(!holds, false)) internal::FailWith(first, rest...);
  }

  template <class T, class... Dims>
  TFOPS_INLINE tfops::Scratch<T, sizeof...(Dims)> Scratch(Dims... dims) const {
    static_assert((std::is_integral_v<Dims> && ...), "sizes must be integers");
    const int64_t sizes[] = {static_cast<int64_t>(dims)..., 0};
    return {call_, sizes};
  }

 protected:
  TfOpsCall* call_;
};

}  // namespace internal

// What a kernel function can ask of its host. Every method may be called from any block.
class Context : public internal::CallContext {
 public:
  TFOPS_INLINE explicit Context(TfOpsCall* call) : CallContext(call) {}

  // Runs function(start, limit) over blocks that cover [0, total), through tensorflow::Shard on
  // this call's threads. It times the blocks to learn what a unit costs.
  template <class Function>
  TFOPS_INLINE void Shard(int64_t total, Function function) const {
    Run(total, nullptr, /*is_uneven=*/false, function);
  }

  // The same, with the cost of a unit stated in processor cycles.
  template <class Function>
  TFOPS_INLINE void Shard(int64_t total, int64_t cost_per_unit, Function function) const {
    Run(total, &cost_per_unit, /*is_uneven=*/false, function);
  }

  // Like Shard, for units that differ much in cost. Shard's few, equal blocks would leave threads
  // idle, so here each thread claims ever shorter blocks until none is left.
  template <class Function>
  TFOPS_INLINE void ShardUneven(int64_t total, Function function) const {
    Run(total, nullptr, /*is_uneven=*/true, function);
  }

  // The same, with the average cost of a unit stated in processor cycles.
  template <class Function>
  TFOPS_INLINE void ShardUneven(int64_t total, int64_t cost_per_unit, Function function) const {
    Run(total, &cost_per_unit, /*is_uneven=*/true, function);
  }

  // How many blocks of a Shard can run at once. Use it to divide work, never to change a result.
  TFOPS_INLINE int Threads() const { return call_->host->count_threads(call_); }

 private:
  template <class Function>
  TFOPS_INLINE void Run(int64_t total, const int64_t* cost_per_unit, bool is_uneven,
                        const Function& function) const {
    const internal::Closure closure = {&function, nullptr};
    const TfOpsWork work = {
        sizeof work, &internal::RunBlock<Function>, &closure, total, cost_per_unit, is_uneven};
    const TfOpsStatus status = call_->host->shard(call_, &work);
    if (status.code != kTfOpsOk) tfops_throw_status(status, closure.exception);
  }
};

// What a launcher can ask of its host. A launcher runs on the CPU and queues work for the GPU.
// Its views and its scratch are in the GPU's memory.
class GpuContext : public internal::CallContext {
 public:
  TFOPS_INLINE explicit GpuContext(TfOpsCall* call) : CallContext(call) {}

  // The device's cudaStream_t. TensorFlow orders only the work that is queued on it.
  TFOPS_INLINE CUstream_st* stream() const { return static_cast<CUstream_st*>(call_->gpu->stream); }

  // Whether tf.config.experimental.enable_op_determinism is on, which rules out atomic sums.
  TFOPS_INLINE bool deterministic() const { return call_->gpu->is_deterministic; }

  // Ends the op with an InternalError, unless this result of a CUDA call is cudaSuccess.
  TFOPS_INLINE void Check(int cuda_error) const {
    internal::ThrowIfError(call_->gpu->check(cuda_error));
  }

  // Queues function(i) for each i in [0, total), on a thread each. Call it from a CUDA file.
  template <class Function>
  TFOPS_HIDDEN void ForEach(int64_t total, Function function) const;
};

#ifdef __CUDACC__
template <class Function>
void GpuContext::ForEach(int64_t total, Function function) const {
  constexpr int64_t kThreads = 256, kMaxBlocks = INT32_MAX;
  Require(total >= 0, "ForEach was given a total of ", total);
  if (total == 0) return;  // CUDA refuses a launch of no blocks.
  const int64_t wanted = (total - 1) / kThreads + 1;
  const unsigned blocks = wanted < kMaxBlocks ? wanted : kMaxBlocks;
  internal::RunForEach<<<blocks, kThreads, 0, stream()>>>(total, function);
  Check(cudaGetLastError());
}
#endif

}  // namespace tfops

#endif  // TFOPS_INTERNAL_CONTEXT_H_
