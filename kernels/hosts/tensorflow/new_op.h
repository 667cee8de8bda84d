#ifndef TFOPS_TENSORFLOW_NEW_OP_H_
#define TFOPS_TENSORFLOW_NEW_OP_H_

#include "tensorflow/core/framework/op.h"

namespace tfops {
namespace {

// TensorFlow may defer the registration, so the callback keeps a copy of the op.
void RegisterNewOp(const tensorflow::OpRegistrationData& op) {
  tensorflow::OpRegistry::Global()->Register([op](tensorflow::OpRegistrationData* registered) {
    *registered = op;
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace tfops

#endif  // TFOPS_TENSORFLOW_NEW_OP_H_
