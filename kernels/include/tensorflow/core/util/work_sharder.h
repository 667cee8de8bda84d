// Stands before TensorFlow's header of this name, and adds one overload to it. A lambda that a
// hand-written kernel gives to Shard then runs with the widest vectors, as it does in a TFOPS_OP.

#pragma GCC system_header

#include_next <tensorflow/core/util/work_sharder.h>

#if defined(TFOPS_WIDEST) && !defined(TFOPS_WORK_SHARDER_H_)
#define TFOPS_WORK_SHARDER_H_

#include <tfops/internal/widest.h>
#include <tfops/isa.h>

#include <functional>
#include <type_traits>

namespace tensorflow {

// TensorFlow's own function still takes a std::function, a function pointer or a mutable lambda.
template <class Pool, class Work, class Block = std::function<void(int64_t, int64_t)>,
          class = std::enable_if_t<std::is_class_v<Work> && !std::is_same_v<Work, Block> &&
                                   std::is_invocable_v<const Work&, int64_t, int64_t>>>
TFOPS_INLINE void Shard(int max_parallelism, Pool* workers, int64_t total, int64_t cost_per_unit,
                        const Work& work) {
  const auto widest = [&work](int64_t start, int64_t limit) {
    tfops::internal::CallFor(tfops::ChosenIsa().isa, work, start, limit);
  };
  Shard(max_parallelism, workers, total, cost_per_unit, Block(widest));
}

}  // namespace tensorflow

#endif
