// Registers a signature and its kernels with TensorFlow.

#ifndef TFOPS_TENSORFLOW_REGISTRATION_H_
#define TFOPS_TENSORFLOW_REGISTRATION_H_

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
  const bool is_gpu = kernel.steps->device == kTfOpsGpu;
  definition.Device(is_gpu ? tf::DEVICE_GPU : tf::DEVICE_CPU);
  for (size_t i = 0; is_gpu && i < signature.inputs.size(); ++i) {
    // The CPU reads a scalar that the launcher takes by value, and an input that gives a size.
    if (kernel.steps->parameters[i].role == kTfOpsValue || !signature.inputs[i].values.empty()) {
      definition.HostMemory(signature.inputs[i].name.c_str());
    }
  }
  for (size_t i = 0; i < kernel.types.size(); ++i) {
    definition.TypeConstraint(signature.type_variables[i].name.c_str(),
                              ToTensorFlow(kernel.types[i]));
  }
  tf::kernel_factory::OpKernelRegistrar(definition.Build(), "tfops::DeclaredKernel",
                                        std::make_unique<DeclaredKernelFactory>(signature, kernel));
}

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_TENSORFLOW_REGISTRATION_H_
