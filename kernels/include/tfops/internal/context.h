#ifndef TFOPS_INTERNAL_CONTEXT_H_
#define TFOPS_INTERNAL_CONTEXT_H_

#include <cstdint>
#include <type_traits>

#include "attributes.h"
#include "dtypes.h"
#include "interface.h"
#include "views.h"

namespace tfops {
namespace internal {

template <class Function>
TFOPS_HIDDEN void RunBlock(const void* function, int64_t start, int64_t limit) {
  static_assert(std::is_invocable_v<const Function&, int64_t, int64_t>,
                "Shard takes a function of (int64_t start, int64_t limit) that is not mutable");
  static_assert(!std::is_nothrow_invocable_v<const Function&, int64_t, int64_t>,
                "a failed check is an exception, so a block cannot be noexcept");
  (*static_cast<const Function*>(function))(start, limit);
}

template <class... Parts>
[[noreturn]] TFOPS_HIDDEN __attribute__((noinline, cold)) void FailWith(const Parts&... parts) {
  const Item items[] = {ToItem(parts)...};
  Fail(items, sizeof...(Parts));
}

// What kernel functions have on any device.
class CallContext {
 public:
  TFOPS_INLINE explicit CallContext(void* call) : call_(call) {}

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
  void* call_;
};

}  // namespace internal

// What a kernel function can ask of TensorFlow. Every method may be called from any block.
class Context : public internal::CallContext {
 public:
  TFOPS_INLINE explicit Context(void* call) : CallContext(call) {}

  // Runs function(start, limit) over blocks that cover [0, total), through tensorflow::Shard on
  // this call's threads. It times the blocks to learn what a unit costs.
  template <class Function>
  TFOPS_INLINE void Shard(int64_t total, Function function) const {
    internal::ShardTimed(call_, total, {&internal::RunBlock<Function>, &function});
  }

  // The same, with the cost of a unit stated in processor cycles.
  template <class Function>
  TFOPS_INLINE void Shard(int64_t total, int64_t cost_per_unit, Function function) const {
    internal::ShardWithCost(call_, total, cost_per_unit,
                            {&internal::RunBlock<Function>, &function});
  }

  // How many blocks of a Shard can run at once. It may decide how work is cut up, but no result.
  TFOPS_INLINE int Threads() const { return internal::CountThreads(call_); }
};

}  // namespace tfops

#endif  // TFOPS_INTERNAL_CONTEXT_H_
