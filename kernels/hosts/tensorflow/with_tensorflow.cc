// The TensorFlow host. When the library is loaded, it registers each op that it finds there.
// TensorFlow's headers take ten seconds to parse, so all the code that needs them is in this unit.

#include "definition.h"
#include "derivative.h"
#include "kernel.h"
#include "reload/reloader.inc"

// These stand in for the files that a library may be linked without. They are definitions, because
// gold gives a missing weak symbol that is hidden an address other than null.
__attribute__((weak)) void tfops::reload::AddPrefix(void*) {}

namespace tfops::internal {

__attribute__((weak)) TfOpsGpu BeginLaunches(const tf::DeviceContext*) {
  throw std::runtime_error("the library lacks the files that `tfops flags --sources --cuda` lists");
}
__attribute__((weak)) bool CanLockResources() { return false; }
__attribute__((weak)) std::unique_ptr<Resources> LockResources(tf::OpKernelContext*,
                                                               const Instance&) {
  return nullptr;
}

namespace {

// REGISTER_OP would parse the same text again, and take "Note:" in a doc for an argument's name.
void RegisterDefinition(const Signature& signature, bool is_derivative) {
  tf::OpRegistrationData op;
  (is_derivative ? DefineDerivative : Define)(signature, &op.op_def);
  reload::AddPrefix(&op.op_def);
  op.rev_type_input = 0;
  op.shape_inference_fn = [&signature,
                           is_derivative](tf::shape_inference::InferenceContext* context) {
    return (is_derivative ? InferDerivativeShapes : InferShapes)(signature, context);
  };
  const auto hold = reload::FromReloader<decltype(reload::HoldOp)>("tfops_hold_op");
  if (!(hold && hold(&op))) RegisterNewOp(op);
}

void RegisterKernel(const Signature& signature, const TypedKernel& kernel, bool is_derivative) {
  tf::KernelDefBuilder definition(
      Cat(signature.name, is_derivative ? kDerivativeSuffix : "").c_str());
  const bool is_gpu = kernel.steps->device == kTfOpsGpu;
  definition.Device(is_gpu ? tf::DEVICE_GPU : tf::DEVICE_CPU);
  for (size_t i = 0; is_gpu && i < signature.inputs.size(); ++i) {
    // The CPU reads a scalar that the launcher takes by value, a seed, and an input with a size.
    const TfOpsRole role = kernel.steps->parameters[i].role;
    if (role == kTfOpsValue || role == kTfOpsSeed || !signature.inputs[i].values.empty()) {
      definition.HostMemory(signature.inputs[i].name.c_str());
    }
  }
  for (size_t i = 0; i < kernel.types.size(); ++i) {
    definition.TypeConstraint(signature.type_variables[i].name.c_str(),
                              ToTensorFlow(kernel.types[i]));
  }
  RegisterNewKernel(definition.Build(), "tfops::DeclaredKernel", [&, is_derivative](auto* context) {
    return (is_derivative ? new DerivativeKernel(context, signature, kernel)
                          : new DeclaredKernel(context, signature, kernel))
        ->Start(context);
  });
}

// This runs in a static initializer. A registration that fails is the only way to fail the load.
void RegisterOp(const TfOpsOp* op) try {
  // The signature is never freed, since kernels may run while the process exits.
  const Signature& signature = *new Signature(ReadOp(*op));
  if (signature.HasResources() && !CanLockResources()) {
    RefuseOp(*op,
             "it has a variable or a state, so its file must include <tfops/state.h>. A build by "
             "hand also needs the files that `tfops flags --sources --state` lists");
  }
  if (!op->is_defined_elsewhere) RegisterDefinition(signature, /*is_derivative=*/false);
  if (signature.IsDerived()) RegisterDefinition(signature, /*is_derivative=*/true);
  for (const TypedKernel& kernel : signature.kernels) {
    if (kernel.steps->run) RegisterKernel(signature, kernel, /*is_derivative=*/false);
    if (kernel.derives) RegisterKernel(signature, kernel, /*is_derivative=*/true);
  }
} catch (const std::invalid_argument& error) {
  const absl::Status status = absl::InvalidArgumentError(Cat("TFOPS_OP at ", error.what()));
  tf::OpRegistry::Global()->Register([status](tf::OpRegistrationData*) { return status; });
}

[[maybe_unused]] const bool kHasRegistered = (VisitOps(RegisterOp), true);

}  // namespace
}  // namespace tfops::internal
