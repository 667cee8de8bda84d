// The ops behind tfops.devices and PriorityRunner, in one unit so that TensorFlow's headers are
// parsed only once.

#define EIGEN_USE_THREADS

#include "probe_op.inc"
#include "sharing_ops.inc"
