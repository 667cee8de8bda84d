// The custom call's target before TensorFlow 2.18. It runs on the thread that launched the program.

#pragma once

#include "hosted_kernel.h"
#include "xla/service/custom_call_status_internal.h"
#include "xla/service/custom_call_target_registry.h"
#include "xla/service/hlo.pb.h"

namespace tfops::xla_bridge {
namespace {

constexpr auto kApiVersion = xla::API_VERSION_STATUS_RETURNING;

void Handle(void** results, void** operands, XlaCustomCallStatus* failure) {
  const auto kernel = HostedKernel::For(operands[0]);
  const absl::Status status = kernel.ok() ? (*kernel)->Run(operands + 1, results) : kernel.status();
  // The wheel does not export XlaCustomCallStatusSetFailure.
  if (!status.ok()) failure->message = std::string(status.message());
}

std::string RegisterTarget(const char* name) {
  xla::CustomCallTargetRegistry::Global()->Register(name, reinterpret_cast<void*>(&Handle), "Host");
  return "";  // This registry reports no errors.
}

}  // namespace
}  // namespace tfops::xla_bridge
