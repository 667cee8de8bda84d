#pragma once

#include <tfops/abi.h>

#include "tensorflow/core/framework/device_base.h"

namespace tfops::internal {

// Returns what a launcher needs for one call. launches.cc is linked only with the CUDA runtime.
__attribute__((visibility("hidden"))) TfOpsGpu
BeginLaunches(const tensorflow::DeviceContext* device);

}  // namespace tfops::internal
