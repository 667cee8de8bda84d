#ifndef TFOPS_COMMON_USABLE_THREADS_H_
#define TFOPS_COMMON_USABLE_THREADS_H_

#include <algorithm>

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

#pragma GCC visibility push(hidden)
namespace tfops {

// How many threads this call may use. Inside a tf.data map, that is fewer than the pool has.
inline int UsableThreads(tensorflow::OpKernelContext* context) {
  const int pool_size = context->device()->tensorflow_cpu_worker_threads()->num_threads;
  return std::max(1, std::min(pool_size, tensorflow::GetPerThreadMaxParallelism()));
}

}  // namespace tfops
#pragma GCC visibility pop

#endif  // TFOPS_COMMON_USABLE_THREADS_H_
