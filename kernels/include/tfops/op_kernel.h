// Helpers for a hand-written OpKernel. This is the only header here that includes TensorFlow's.

#ifndef TFOPS_OP_KERNEL_H_
#define TFOPS_OP_KERNEL_H_

#include <algorithm>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "memory.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfops {
namespace {

// TensorFlow's profiler leaves an op out of its statistics if the op's name has a namespace. So
// this base class traces a kernel of "TfOps>RoiPool" as "TfOps_RoiPool".
class NamedKernel : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  std::string TraceString(const tensorflow::OpKernelContext& context, bool verbose) const override {
    std::string text = OpKernel::TraceString(context, verbose);  // "name:type#details#"
    for (size_t i = text.find(':'); i < text.size() && text[i] != '#'; ++i) {
      if (text[i] == '>') text[i] = '_';
    }
    return text;
  }
};

// How many threads this call may use. Inside a tf.data map, that is fewer than the pool has.
inline int UsableThreads(tensorflow::OpKernelContext* context) {
  const int pool_size = context->device()->tensorflow_cpu_worker_threads()->num_threads;
  return std::max(1, std::min(pool_size, tensorflow::GetPerThreadMaxParallelism()));
}

// Call this before allocate_output. The output's size in bytes must fit in 64 bits.
inline absl::Status CheckFitsHostMemory(const tensorflow::OpKernelContext& context, int output,
                                        const tensorflow::TensorShape& shape) {
  const tensorflow::DataType dtype = context.expected_output_dtype(output);
  // DataTypeSize gives 0 for a string, which takes more than the widest number even when empty.
  const int element_bytes = dtype == tensorflow::DT_STRING ? 16 : tensorflow::DataTypeSize(dtype);
  if (!ExceedsHostMemory(shape.num_elements() * element_bytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("an output of shape ", shape.DebugString(),
                                                   " is larger than this machine's memory"));
}

}  // namespace
}  // namespace tfops

#endif  // TFOPS_OP_KERNEL_H_
