// y = x / sqrt(1 + (x / limit)^2), and its gradient. Replace the arithmetic with your own.

#include <cmath>
#include <cstdint>

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tf = tensorflow;

REGISTER_OP("MyOp")
    .Input("x: T")
    .Output("y: T")
    .Attr("limit: float = 1")
    .Attr("T: {float, double}")
    .SetShapeFn(tf::shape_inference::UnchangedShape)
    .Doc("Squashes x smoothly into the range from -limit to limit.");

REGISTER_OP("MyOpGrad")
    .Input("x: T")
    .Input("dy: T")
    .Output("dx: T")
    .Attr("limit: float")
    .Attr("T: {float, double}")
    .SetShapeFn(tf::shape_inference::MergeBothInputsShapeFn)
    .Doc("The gradient of MyOp.");

namespace {

// Roughly the cycles that one element takes. Shard uses it to tell whether threads are worthwhile.
constexpr int64_t kCostPerElement = 30;

template <class Work>
void ShardElements(tf::OpKernelContext* context, int64_t count, Work work) {
  const auto* threads = context->device()->tensorflow_cpu_worker_threads();
  tf::Shard(threads->num_threads, threads->workers, count, kCostPerElement, work);
}

class KernelWithLimit : public tf::OpKernel {
 public:
  explicit KernelWithLimit(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("limit", &limit_));
    OP_REQUIRES(context, limit_ > 0,
                absl::InvalidArgumentError(absl::StrCat("limit is ", limit_, ", but must be > 0")));
  }

 protected:
  float limit_;
};

template <class T>
class ForwardKernel : public KernelWithLimit {
 public:
  using KernelWithLimit::KernelWithLimit;

  void Compute(tf::OpKernelContext* context) override {
    tf::Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &output));
    const auto x = context->input(0).flat<T>();
    auto y = output->flat<T>();
    ShardElements(context, x.size(), [&](int64_t start, int64_t end) {
      for (int64_t i = start; i < end; ++i) y(i) = x(i) / std::hypot(T(1), x(i) / limit_);
    });
  }
};

template <class T>
class BackwardKernel : public KernelWithLimit {
 public:
  using KernelWithLimit::KernelWithLimit;

  void Compute(tf::OpKernelContext* context) override {
    // Eager calls do not run the shape function, so the kernel checks again.
    if (!context->ValidateInputsAreSameShape(this)) return;
    tf::Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &output));
    const auto x = context->input(0).flat<T>();
    const auto dy = context->input(1).flat<T>();
    auto dx = output->flat<T>();
    ShardElements(context, x.size(), [&](int64_t start, int64_t end) {
      for (int64_t i = start; i < end; ++i) {
        const T root = std::hypot(T(1), x(i) / limit_);
        dx(i) = dy(i) / (root * root * root);
      }
    });
  }
};

}  // namespace

#define REGISTER_KERNELS(T)                                                               \
  REGISTER_KERNEL_BUILDER(Name("MyOp").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"),     \
                          ForwardKernel<T>);                                              \
  REGISTER_KERNEL_BUILDER(Name("MyOpGrad").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"), \
                          BackwardKernel<T>)

REGISTER_KERNELS(float);
REGISTER_KERNELS(double);
