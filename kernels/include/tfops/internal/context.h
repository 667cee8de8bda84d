// The first parameter of a CPU kernel function.

#ifndef TFOPS_INTERNAL_CONTEXT_H_
#define TFOPS_INTERNAL_CONTEXT_H_

#include <cstdint>
#include <type_traits>

#include "attributes.h"
#include "dtypes.h"
#include "errors.h"
#include "views.h"

namespace tfops {
namespace internal {

template <class Function>
TFOPS_HIDDEN TfOpsStatus RunBlock(const void* function, int64_t start, int64_t limit) {
  static_assert(std::is_invocable_v<const Function&, int64_t, int64_t>,
                "Shard takes a function of (int64_t start, int64_t limit) that is not mutable");
  static_assert(!std::is_nothrow_invocable_v<const Function&, int64_t, int64_t>,
                "a failed check is an exception, so a block cannot be noexcept");
  TFOPS_RETURN_STATUS_OF((*static_cast<const Function*>(function))(start, limit));
}

template <class... Parts>
[[noreturn]] TFOPS_HIDDEN __attribute__((noinline, cold)) void FailWith(const Parts&... parts) {
  const Item items[] = {ToItem(parts)...};
  tfops_throw_invalid(items, sizeof...(Parts));
}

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
    const TfOpsWork work = {
        sizeof work, &internal::RunBlock<Function>, &function, total, cost_per_unit, is_uneven};
    internal::ThrowIfError(call_->host->shard(call_, &work));
  }
};

}  // namespace tfops

#endif  // TFOPS_INTERNAL_CONTEXT_H_
