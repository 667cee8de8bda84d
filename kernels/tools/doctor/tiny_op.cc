// `tfops doctor` builds this op. It is written by hand so that it tests TensorFlow's headers too.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

class TwiceOp : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tensorflow::OpKernelContext* context) override {
    const tensorflow::Tensor& x = context->input(0);
    tensorflow::Tensor* y;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    y->flat<float>() = x.flat<float>() * 2.0f;
  }
};

REGISTER_OP("TfOps>DoctorTwice").Input("x: float").Output("y: float");
REGISTER_KERNEL_BUILDER(Name("TfOps>DoctorTwice").Device(tensorflow::DEVICE_CPU), TwiceOp);

}  // namespace
