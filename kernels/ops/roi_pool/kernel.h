// What the pooling kernels do alike on any device.

#ifndef TFOPS_ROI_POOL_KERNEL_H_
#define TFOPS_ROI_POOL_KERNEL_H_

#include <tfops/elements.h>
#include <tfops/op_kernel.h>

#include "checks.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops::roi_pool {
namespace {

template <class Real>
absl::Status ReadScale(const tf::Tensor& tensor, Real* scale) {
  if (tensor.dims() != 0) {
    return Invalid("spatial_scale must be a scalar, but has shape ", tensor.shape().DebugString());
  }
  *scale = tensor.scalar<Real>()();
  return absl::OkStatus();
}

template <class T>
class RoiKernel : public NamedKernel {
 public:
  explicit RoiKernel(tf::OpKernelConstruction* context) : NamedKernel(context) {
    tf::DataType argmax_type;
    OP_REQUIRES_OK(context, size_.Read(context));
    OP_REQUIRES_OK(context, context->GetAttr("Targmax", &argmax_type));
    argmax_format_ = argmax_type == tf::DT_UINT16 ? ArgmaxFormat::kPixel16 : ArgmaxFormat::kPixel32;
  }

  // One kernel object serves concurrent calls, so Run is const.
  void Compute(tf::OpKernelContext* context) final {
    Wide<T> scale;
    OP_REQUIRES_OK(context, ReadScale(context->input(context->num_inputs() - 1), &scale));
    OP_REQUIRES_OK(context, Run(context, {size_, scale, argmax_format_}));
  }

 private:
  virtual absl::Status Run(tf::OpKernelContext* context,
                           const Settings<Wide<T>>& settings) const = 0;

  PooledSize size_;
  ArgmaxFormat argmax_format_;
};

inline absl::Status ReadFeaturesShape(const tf::Tensor& sides, tf::TensorShape* features) {
  if (sides.shape() != tf::TensorShape({4}) ||
      !tf::TensorShape::BuildTensorShape({sides.flat<int64_t>().data(), 4}, features).ok()) {
    return Invalid("features_shape must be a valid shape of rank 4, but is [",
                   sides.SummarizeValue(8), "]");
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace tfops::roi_pool

#endif  // TFOPS_ROI_POOL_KERNEL_H_
