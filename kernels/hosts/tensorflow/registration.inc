// Registers a TFOPS_OP and its kernels.

#include <memory>

#include "definition.h"
#include "kernel.h"
#include "new_op.h"
#include "reload/reloader.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/op.h"

namespace tfops::internal {
namespace {

// REGISTER_OP would parse the same text again, and take "Note:" in a doc for an argument's name.
void RegisterDefinition(const Signature& signature) {
  tf::OpRegistrationData op;
  Define(signature, &op.op_def);
  if (reload::AddPrefix) reload::AddPrefix(&op.op_def);
  op.rev_type_input = 0;
  op.shape_inference_fn = [&signature](tf::shape_inference::InferenceContext* context) {
    return InferShapes(signature, context);
  };
  const auto hold = reload::FromReloader<decltype(reload::HoldOp)>("tfops_hold_op");
  if (!(hold && hold(&op))) RegisterNewOp(op);
}

void RegisterKernel(const Signature& signature, const TypedKernel& kernel) {
  tf::KernelDefBuilder definition(signature.name.c_str());
  const bool is_gpu = kernel.entry.device == Device::kGpu;
  definition.Device(is_gpu ? tf::DEVICE_GPU : tf::DEVICE_CPU);
  for (size_t i = 0; is_gpu && i < signature.inputs.size(); ++i) {
    // The launcher reads a scalar that it takes by value.
    if (kernel.parameters[i].kind == Parameter::kValue) {
      definition.HostMemory(signature.inputs[i].name.c_str());
    }
  }
  for (size_t i = 0; i < kernel.types.size(); ++i) {
    definition.TypeConstraint(signature.type_variables[i].c_str(), ToTensorFlow(kernel.types[i]));
  }
  tf::kernel_factory::OpKernelRegistrar(definition.Build(), "tfops::DeclaredKernel",
                                        std::make_unique<DeclaredKernelFactory>(signature, kernel));
}

}  // namespace

void RegisterOp(Declaration* declared) {
  const std::unique_ptr<Declaration> op(declared);
  try {
    // Never freed: kernels may run while the process exits.
    Signature& signature = *new Signature(ParseClauses(*op));
    signature.kernels = MatchKernels(*op, signature);
    RegisterDefinition(signature);
    for (const TypedKernel& kernel : signature.kernels) {
      if (kernel.entry.invoke) RegisterKernel(signature, kernel);
    }
  } catch (const std::invalid_argument& error) {
    // This runs in a static initializer. A registration that fails is how it can fail the load.
    const absl::Status status = absl::InvalidArgumentError(Cat("TFOPS_OP at ", error.what()));
    tf::OpRegistry::Global()->Register([status](tf::OpRegistrationData*) { return status; });
  }
}

}  // namespace tfops::internal
