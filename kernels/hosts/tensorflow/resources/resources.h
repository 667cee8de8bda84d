#pragma once

#include <memory>

#include "../../../core/instance.h"
#include "tensorflow/core/framework/op_kernel.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// A call's inputs, with each handle replaced by what it refers to. Those stay locked meanwhile.
struct Resources {
  struct Input {
    const tensorflow::Tensor* tensor;
    void* data;
  };

  virtual ~Resources() = default;
  std::vector<Input> inputs;
};

// resources.cc is linked only where it is needed, so that other ops do not wait for its headers.
bool CanLockResources();
std::unique_ptr<Resources> LockResources(tensorflow::OpKernelContext* context,
                                         const Instance& instance);

}  // namespace tfops::internal
#pragma GCC visibility pop
