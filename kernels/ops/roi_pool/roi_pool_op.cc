// ROI pooling as TensorFlow ops. Read on in compute.h for the calls to tensorflow::Shard.
//
// spatial_scale is an input because a float attribute has only 32 bits, and float64 boxes
// need all 64 to round as other implementations do.

#include "compute.h"
#include "kernel.h"
#include "shapes.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops::roi_pool {
namespace {

REGISTER_OP("TfOps>RoiPool")
    .Input("features: T")
    .Input("rois: Tbox")
    .Input("spatial_scale: Tbox")
    .Output("pooled: T")
    .Output("argmax: Targmax")
    .Attr("pooled_height: int")
    .Attr("pooled_width: int")
    .Attr("with_argmax: bool = true")
    .Attr("T: {half, bfloat16, float, double}")
    .Attr("Tbox: {float, double}")
    .Attr("Targmax: {uint16, int32} = DT_INT32")
    .SetShapeFn([](InferenceContext* c) {
      bool with_argmax;
      TF_RETURN_IF_ERROR(c->GetAttr("with_argmax", &with_argmax));
      TF_RETURN_IF_ERROR(PoolShape(c));
      if (!with_argmax) c->set_output(1, c->Vector(0));
      return absl::OkStatus();
    })
    .Doc(R"(
Max-pools each box of a feature map to a fixed size, as in Fast R-CNN.

features: [images, height, width, channels].
rois: [boxes, 5]: image, x1, y1, x2, y2. float64 beside float64 features, otherwise float32.
spatial_scale: A scalar that takes the corners to the feature map's pixels.
pooled: [boxes, pooled_height, pooled_width, channels].
argmax: Each maximum's pixel, y * width + x, or all bits set. Empty unless with_argmax.
Targmax: uint16 is faster, and serves maps of up to 65535 pixels.
)");

REGISTER_OP("TfOps>RoiPoolGrad")
    .Input("features_shape: int64")
    .Input("rois: Tbox")
    .Input("argmax: Targmax")
    .Input("grad: T")
    .Input("spatial_scale: Tbox")
    .Output("features_grad: T")
    .Attr("pooled_height: int")
    .Attr("pooled_width: int")
    .Attr("T: {half, bfloat16, float, double}")
    .Attr("Tbox: {float, double}")
    .Attr("Targmax: {uint16, int32} = DT_INT32")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle features;
      TF_RETURN_IF_ERROR(c->MakeShapeFromShapeTensor(0, &features));
      return GradientShape(c, features);
    })
    .Doc("The gradient of RoiPool: adds each element of grad to the pixel that argmax names.");

REGISTER_OP("TfOps>RoiPoolGradGrad")
    .Input("features: T")
    .Input("rois: Tbox")
    .Input("argmax: Targmax")
    .Input("spatial_scale: Tbox")
    .Output("pooled: T")
    .Attr("pooled_height: int")
    .Attr("pooled_width: int")
    .Attr("T: {half, bfloat16, float, double}")
    .Attr("Tbox: {float, double}")
    .Attr("Targmax: {uint16, int32} = DT_INT32")
    .SetShapeFn(PoolShape)
    .Doc("The gradient of RoiPoolGrad: picks from features the pixels that argmax names.");

template <class T>
class RoiPoolOp : public RoiKernel<T> {
 public:
  explicit RoiPoolOp(tf::OpKernelConstruction* context) : RoiKernel<T>(context) {
    OP_REQUIRES_OK(context, context->GetAttr("with_argmax", &with_argmax_));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context, const Settings<Wide<T>>& settings) const override {
    if (!with_argmax_) context->set_output(1, tf::Tensor(this->output_type(1), {0}));
    // A graph always asks for argmax, which keeps it differentiable, and the executor tells us
    // when nothing reads it.
    return ComputePool<T>(context, context->input(0), context->input(1), settings,
                          with_argmax_ && context->output_required(1));
  }

  bool with_argmax_;
};

template <class T>
class RoiPoolGradOp : public RoiKernel<T> {
 public:
  using RoiKernel<T>::RoiKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context, const Settings<Wide<T>>& settings) const override {
    tf::TensorShape features;
    TF_RETURN_IF_ERROR(ReadFeaturesShape(context->input(0), &features));
    return ComputeGradient<T>(context, features, context->input(1), context->input(2),
                              context->input(3), settings);
  }
};

template <class T>
class RoiPoolGradGradOp : public RoiKernel<T> {
 public:
  using RoiKernel<T>::RoiKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context, const Settings<Wide<T>>& settings) const override {
    return ComputeGather<T>(context, context->input(0), context->input(1), context->input(2),
                            settings);
  }
};

// The class's full name tells the XLA bridge that it keeps no tensor, so none has to be copied.
#define REGISTER_CPU_KERNEL(name, Kernel, TensorFlowType, T)       \
  REGISTER_KERNEL_BUILDER(Name(name)                               \
                              .Device(tf::DEVICE_CPU)              \
                              .TypeConstraint<TensorFlowType>("T") \
                              .TypeConstraint<Wide<T>>("Tbox"),    \
                          tfops::roi_pool::Kernel<T>)

#define REGISTER_CPU_KERNELS(TensorFlowType, T)                               \
  REGISTER_CPU_KERNEL("TfOps>RoiPool", RoiPoolOp, TensorFlowType, T);         \
  REGISTER_CPU_KERNEL("TfOps>RoiPoolGrad", RoiPoolGradOp, TensorFlowType, T); \
  REGISTER_CPU_KERNEL("TfOps>RoiPoolGradGrad", RoiPoolGradGradOp, TensorFlowType, T)

REGISTER_CPU_KERNELS(float, float);
REGISTER_CPU_KERNELS(double, double);
REGISTER_CPU_KERNELS(Eigen::half, Float16);
REGISTER_CPU_KERNELS(tf::bfloat16, BFloat16);

}  // namespace
}  // namespace tfops::roi_pool
