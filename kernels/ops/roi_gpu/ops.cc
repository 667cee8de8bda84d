// GPU kernels for the ops that roi_pool_op.cc and roi_align_ops.cc define. They are a library of
// their own, which tfops.ops.enable_gpu loads.

#include <vector>

#include "../roi_pool/kernel.h"
#include "call.h"

#ifndef TFOPS_ROI_GPU_DEVICE
#define TFOPS_ROI_GPU_DEVICE Cuda
#endif

namespace tfops::roi_gpu {
namespace {

using Device = TFOPS_ROI_GPU_DEVICE;
using roi_pool::Invalid;
using roi_pool::RoiKernel;
using roi_pool::Settings;

template <class T>
class PoolOp : public RoiKernel<T> {
 public:
  explicit PoolOp(tf::OpKernelConstruction* context) : RoiKernel<T>(context) {
    OP_REQUIRES_OK(context, context->GetAttr("with_argmax", &with_argmax_));
  }

 private:
  absl::Status Run(tf::OpKernelContext* context, const Settings<Wide<T>>& settings) const override {
    Call<T> call(context);
    T* pooled;
    void* argmax;
    const bool wanted = with_argmax_ && context->output_required(1);
    TF_RETURN_IF_ERROR(call.Check(context->input(0).shape(), settings));
    TF_RETURN_IF_ERROR(CheckArgmaxFits(context->input(0).shape(), call.g));
    TF_RETURN_IF_ERROR(call.Allocate(0, call.pooled, &pooled));
    TF_RETURN_IF_ERROR(call.Allocate(1, wanted ? call.pooled : tf::TensorShape({0}), &argmax));
    return call.Run([&](const Queue& queue) {
      Pool<T, Device>::Forward(queue, call.g, call.Input(0), pooled, wanted ? argmax : nullptr);
    });
  }

  bool with_argmax_;
};

template <class T>
class PoolGradOp : public RoiKernel<T> {
 public:
  using RoiKernel<T>::RoiKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context, const Settings<Wide<T>>& settings) const override {
    Call<T> call(context);
    tf::TensorShape features;
    T* features_grad;
    TF_RETURN_IF_ERROR(roi_pool::ReadFeaturesShape(context->input(0), &features));
    TF_RETURN_IF_ERROR(call.Check(features, settings));
    TF_RETURN_IF_ERROR(CheckArgmaxFits(features, call.g));
    TF_RETURN_IF_ERROR(call.CheckPooled("argmax", 2));
    TF_RETURN_IF_ERROR(call.CheckPooled("grad", 3));
    TF_RETURN_IF_ERROR(call.Allocate(0, features, &features_grad));
    return call.Run([&](const Queue& queue) {
      Pool<T, Device>::Gradient(queue, call.g, call.Input(3), context->input(2).data(),
                                features_grad);
    });
  }
};

template <class T>
class PoolGradGradOp : public RoiKernel<T> {
 public:
  using RoiKernel<T>::RoiKernel;

 private:
  absl::Status Run(tf::OpKernelContext* context, const Settings<Wide<T>>& settings) const override {
    Call<T> call(context);
    T* pooled;
    TF_RETURN_IF_ERROR(call.Check(context->input(0).shape(), settings));
    TF_RETURN_IF_ERROR(CheckArgmaxFits(context->input(0).shape(), call.g));
    TF_RETURN_IF_ERROR(call.CheckPooled("argmax", 2));
    TF_RETURN_IF_ERROR(call.Allocate(0, call.pooled, &pooled));
    return call.Run([&](const Queue& queue) {
      Pool<T, Device>::Gather(queue, call.g, call.Input(0), context->input(2).data(), pooled);
    });
  }
};

enum class Result { kPooled, kFeaturesGrad, kRoisGrad };

// The inputs are the features, the boxes, the scale and, for a gradient, grad.
template <class T, Result kResult>
class AlignKernel : public NamedKernel {
 public:
  explicit AlignKernel(tf::OpKernelConstruction* context) : NamedKernel(context) {
    std::vector<int64_t> by;
    OP_REQUIRES_OK(context, size_.Read(context));
    OP_REQUIRES_OK(context, context->GetAttr("sampling_ratio", &sampling_.rule.ratio));
    OP_REQUIRES_OK(context, context->GetAttr("aligned", &sampling_.rule.aligned));
    OP_REQUIRES_OK(context, context->GetAttr("derivative", &by));
    OP_REQUIRES(context, sampling_.rule.ratio <= 1024,
                Invalid("sampling_ratio is ", sampling_.rule.ratio, ", but must be <= 1024"));
    OP_REQUIRES(context,
                by.size() == 2 && std::min(by[0], by[1]) >= 0 && std::max(by[0], by[1]) <= 2,
                Invalid("derivative must be two numbers from 0 to 2"));
    for (int axis = 0; axis < 2; ++axis) sampling_.derivatives[axis] = Derivative(by[axis]);
  }

  void Compute(tf::OpKernelContext* context) override { OP_REQUIRES_OK(context, Run(context)); }

 private:
  absl::Status Run(tf::OpKernelContext* context) const {
    Call<T> call(context);
    Wide<T> scale;
    std::conditional_t<kResult == Result::kRoisGrad, Wide<T>, T>* output;
    TF_RETURN_IF_ERROR(roi_pool::ReadScale(context->input(2), &scale));
    TF_RETURN_IF_ERROR(call.Check(context->input(0).shape(), {size_, scale, {}}));
    if (kResult != Result::kPooled) TF_RETURN_IF_ERROR(call.CheckPooled("grad", 3));
    const tf::TensorShape& shape =
        kResult == Result::kPooled
            ? call.pooled
            : context->input(kResult == Result::kFeaturesGrad ? 0 : 1).shape();
    TF_RETURN_IF_ERROR(call.Allocate(0, shape, &output));
    return call.Run([&](const Queue& queue) {
      using Op = Align<T, Device>;
      if constexpr (kResult == Result::kPooled) {
        Op::Forward(queue, call.g, sampling_, call.Input(0), output);
      } else if constexpr (kResult == Result::kFeaturesGrad) {
        Op::Gradient(queue, call.g, sampling_, call.Input(3), output);
      } else {
        Op::BoxGradient(queue, call.g, sampling_, call.Input(0), call.Input(3), output);
      }
    });
  }

  roi_pool::PooledSize size_;
  Sampling sampling_;
};

#define ON_GPU(name, TensorFlowType, T)    \
  Name(name)                               \
      .Device(tf::DEVICE_GPU)              \
      .TypeConstraint<TensorFlowType>("T") \
      .TypeConstraint<Wide<T>>("Tbox")     \
      .HostMemory("spatial_scale")

// REGISTER_KERNEL_BUILDER has to see the word Name, so ON_GPU is expanded first.
#define REGISTER(builder, ...) REGISTER_KERNEL_BUILDER(builder, __VA_ARGS__)

#define REGISTER_GPU_KERNELS(Type, T)                                                         \
  REGISTER(ON_GPU("TfOps>RoiPool", Type, T), PoolOp<T>);                                      \
  REGISTER(ON_GPU("TfOps>RoiPoolGrad", Type, T).HostMemory("features_shape"), PoolGradOp<T>); \
  REGISTER(ON_GPU("TfOps>RoiPoolGradGrad", Type, T), PoolGradGradOp<T>);                      \
  REGISTER(ON_GPU("TfOps>RoiAlign", Type, T), AlignKernel<T, Result::kPooled>);               \
  REGISTER(ON_GPU("TfOps>RoiAlignGrad", Type, T), AlignKernel<T, Result::kFeaturesGrad>);     \
  REGISTER(ON_GPU("TfOps>RoiAlignBoxGrad", Type, T), AlignKernel<T, Result::kRoisGrad>)

REGISTER_GPU_KERNELS(float, float);
REGISTER_GPU_KERNELS(double, double);
REGISTER_GPU_KERNELS(Eigen::half, Float16);
REGISTER_GPU_KERNELS(tf::bfloat16, BFloat16);

}  // namespace
}  // namespace tfops::roi_gpu
