// The TensorFlow host. When the library is loaded, it registers each op that it finds there.
// TensorFlow's headers take ten seconds to parse, so all the code that needs them is in this unit.

#include "../../core/library.h"
#include "registration.h"
#include "reload/reloader.inc"

namespace tfops::internal {
namespace {

// This runs in a static initializer. A registration that fails is the only way to fail the load.
void RegisterOp(const TfOpsOp* op) try {
  // The signature is never freed, since kernels may run while the process exits.
  const Signature& signature = *new Signature(ReadOp(*op));
  if (!op->is_defined_elsewhere) RegisterDefinition(signature);
  for (const TypedKernel& kernel : signature.kernels) {
    if (kernel.steps->run) RegisterKernel(signature, kernel);
  }
} catch (const std::invalid_argument& error) {
  const absl::Status status = absl::InvalidArgumentError(Cat("TFOPS_OP at ", error.what()));
  tf::OpRegistry::Global()->Register([status](tf::OpRegistrationData*) { return status; });
}

[[maybe_unused]] const bool kHasRegistered = (VisitOps(RegisterOp), true);

}  // namespace
}  // namespace tfops::internal
