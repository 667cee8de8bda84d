#pragma once

#include <tfops/abi.h>

#include "tensorflow/core/framework/device_base.h"

namespace tfops::internal {

// Returns what a launcher needs for one call. It is null in a library without launches.cc, which is
// linked only together with the CUDA runtime.
__attribute__((weak, visibility("hidden"))) TfOpsGpu
BeginLaunches(const tensorflow::DeviceContext* device);

}  // namespace tfops::internal
