// Helpers for registering ops and kernels at run time, where TensorFlow's macros cannot be used.

#pragma once

#include <functional>
#include <memory>

#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops {
namespace {

namespace tf = ::tensorflow;

// TensorFlow may defer the registration, so the callback keeps a copy of the op.
inline void RegisterNewOp(const tf::OpRegistrationData& op) {
  tf::OpRegistry::Global()->Register([op](tf::OpRegistrationData* registered) {
    *registered = op;
    return absl::OkStatus();
  });
}

// Registers the kernels that `create` makes. TensorFlow deletes the definition.
inline void RegisterNewKernel(const tf::KernelDef* definition, const char* class_name,
                              std::function<tf::OpKernel*(tf::OpKernelConstruction*)> create) {
  struct Factory : tf::kernel_factory::OpKernelFactory {
    tf::OpKernel* Create(tf::OpKernelConstruction* context) override { return function(context); }
    std::function<tf::OpKernel*(tf::OpKernelConstruction*)> function;
  };
  auto factory = std::make_unique<Factory>();
  factory->function = create;
  tf::kernel_factory::OpKernelRegistrar(definition, class_name, std::move(factory));
}

}  // namespace
}  // namespace tfops
