#ifndef TFOPS_COMMON_HOST_MEMORY_H_
#define TFOPS_COMMON_HOST_MEMORY_H_

#include <sys/sysinfo.h>

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "tensorflow/core/framework/op_kernel.h"

#pragma GCC visibility push(hidden)
namespace tfops {

// With oneDNN, TensorFlow's allocator waits 10 to 20 s for memory, even for more than there is.
inline bool ExceedsHostMemory(int64_t bytes) {
  constexpr int64_t kWorthAskingBytes = 1 << 30;
  struct sysinfo machine;
  return bytes > kWorthAskingBytes && sysinfo(&machine) == 0 &&
         static_cast<uint64_t>(bytes) > (machine.totalram + machine.totalswap) * machine.mem_unit;
}

// The output's size in bytes must fit in 64 bits.
inline absl::Status CheckFitsHostMemory(const tensorflow::OpKernelContext& context, int output,
                                        const tensorflow::TensorShape& shape) {
  const int element_bytes = tensorflow::DataTypeSize(context.expected_output_dtype(output));
  if (!ExceedsHostMemory(shape.num_elements() * element_bytes)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("an output of shape ", shape.DebugString(),
                                                   " is larger than this machine's memory"));
}

}  // namespace tfops
#pragma GCC visibility pop

#endif  // TFOPS_COMMON_HOST_MEMORY_H_
