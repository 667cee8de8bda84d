// Converts between the core's exceptions and TensorFlow's statuses.

#ifndef TFOPS_TENSORFLOW_STATUS_H_
#define TFOPS_TENSORFLOW_STATUS_H_

#include <string>

#include "../../core/errors.h"
#include "../../core/text.h"
#include "absl/status/status.h"
#include "tensorflow/core/platform/status.h"

namespace tfops::internal {
namespace {

namespace tf = ::tensorflow;

void ThrowIfError(const absl::Status& status) {
  if (status.ok()) return;
  throw StatusError(static_cast<TfOpsCode>(status.code()), std::string(status.message()));
}

// Call this inside a catch block. An exception that reached TensorFlow would end the process.
absl::Status StatusOfException(const std::string& op_name) {
  const StatusError error = CurrentError();
  return absl::Status(static_cast<absl::StatusCode>(error.code),
                      AsUtf8(Cat(op_name, ": ", error.what())));
}

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_TENSORFLOW_STATUS_H_
