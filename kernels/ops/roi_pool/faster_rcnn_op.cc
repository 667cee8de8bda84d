// The same kernels under the names and signatures that Faster R-CNN code bases for TensorFlow
// load from roi_pooling.so. scripts/compile_roi_pooling.sh builds it.

#include "compute.h"
#include "shapes.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops::roi_pool {
namespace {

REGISTER_OP("RoiPool")
    .Input("bottom_data: T")
    .Input("bottom_rois: T")
    .Output("top_data: T")
    .Output("argmax: int32")
    .Attr("T: {float, double}")
    .Attr("pooled_height: int")
    .Attr("pooled_width: int")
    .Attr("spatial_scale: float")
    .SetShapeFn(PoolShape);

REGISTER_OP("RoiPoolGrad")
    .Input("bottom_data: T")
    .Input("bottom_rois: T")
    .Input("argmax: int32")
    .Input("grad: T")
    .Output("output: T")
    .Attr("T: {float, double}")
    .Attr("pooled_height: int")
    .Attr("pooled_width: int")
    .Attr("spatial_scale: float")
    .SetShapeFn([](InferenceContext* c) { return GradientShape(c, c->input(0)); });

template <class T>
class FasterRcnnKernel : public tf::OpKernel {
 public:
  explicit FasterRcnnKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    PooledSize size;
    float scale;
    OP_REQUIRES_OK(context, size.Read(context));
    OP_REQUIRES_OK(context, context->GetAttr("spatial_scale", &scale));
    settings_ = {size, scale, ArgmaxFormat::kElement32};
  }

 protected:
  Settings<T> settings_;
};

template <class T>
class FasterRcnnPoolOp : public FasterRcnnKernel<T> {
 public:
  using FasterRcnnKernel<T>::FasterRcnnKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context, ComputePool<T>(context, context->input(0), context->input(1),
                                           this->settings_, context->output_required(1)));
  }
};

template <class T>
class FasterRcnnGradOp : public FasterRcnnKernel<T> {
 public:
  using FasterRcnnKernel<T>::FasterRcnnKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES_OK(context,
                   ComputeGradient<T>(context, context->input(0).shape(), context->input(1),
                                      context->input(2), context->input(3), this->settings_));
  }
};

#define REGISTER_CPU_KERNELS(T)                                                              \
  REGISTER_KERNEL_BUILDER(Name("RoiPool").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"),     \
                          FasterRcnnPoolOp<T>);                                              \
  REGISTER_KERNEL_BUILDER(Name("RoiPoolGrad").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"), \
                          FasterRcnnGradOp<T>)

REGISTER_CPU_KERNELS(float);
REGISTER_CPU_KERNELS(double);

}  // namespace
}  // namespace tfops::roi_pool
