// The ops behind tfops.devices and PriorityRunner, in one unit so that TensorFlow's headers are
// parsed only once.

#define EIGEN_USE_THREADS

#include <tfops/isa.h>
#include <tfops/op_kernel.h>

#include <vector>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tfops {
namespace {

namespace tf = ::tensorflow;

#include "probe_op.inc"
#include "sharing_ops.inc"

}  // namespace
}  // namespace tfops
