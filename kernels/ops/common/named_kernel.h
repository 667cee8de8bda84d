#ifndef TFOPS_COMMON_NAMED_KERNEL_H_
#define TFOPS_COMMON_NAMED_KERNEL_H_

#include <string>

#include "tensorflow/core/framework/op_kernel.h"

namespace tfops {
namespace {

// TensorFlow's profiler does not count an event as an op's if the type has a namespace, and leaves
// it out of its statistics. So a kernel of "TfOps>RoiPool" is traced as "TfOps_RoiPool".
class NamedKernel : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  std::string TraceString(const tensorflow::OpKernelContext& context, bool verbose) const override {
    std::string text = OpKernel::TraceString(context, verbose);  // "name:type#details#"
    for (size_t i = text.find(':'); i < text.size() && text[i] != '#'; ++i) {
      if (text[i] == '>') text[i] = '_';
    }
    return text;
  }
};

}  // namespace
}  // namespace tfops

#endif  // TFOPS_COMMON_NAMED_KERNEL_H_
