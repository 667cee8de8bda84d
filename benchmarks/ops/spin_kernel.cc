// A hand-written kernel with units of any cost, which declares whatever cost it is told to.

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/work_sharder.h"

namespace {

namespace tf = ::tensorflow;

REGISTER_OP("SpinKernel")
    .Input("x: float")
    .Output("y: float")
    .Attr("steps: int >= 0")
    .Attr("cost: int >= 0")
    .Attr("uneven: bool = false")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

class SpinKernelOp : public tf::OpKernel {
 public:
  explicit SpinKernelOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("steps", &steps_));
    OP_REQUIRES_OK(context, context->GetAttr("cost", &cost_));
    OP_REQUIRES_OK(context, context->GetAttr("uneven", &uneven_));
  }

  void Compute(tf::OpKernelContext* context) override {
    tf::Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, context->input(0).shape(), &output));
    const auto x = context->input(0).flat<float>();
    auto y = output->flat<float>();
    const auto* threads = context->device()->tensorflow_cpu_worker_threads();
    tf::Shard(threads->num_threads, threads->workers, x.size(), cost_,
              [&](int64_t start, int64_t limit) {
                for (int64_t i = start; i < limit; ++i) {
                  const int64_t steps = uneven_ ? 2 * steps_ * i / x.size() : steps_;
                  float value = x(i);
                  for (int64_t step = 0; step < steps; ++step) value = value * 0.5f + 1;
                  y(i) = value;
                }
              });
  }

 private:
  int64_t steps_, cost_;
  bool uneven_;
};

REGISTER_KERNEL_BUILDER(Name("SpinKernel").Device(tf::DEVICE_CPU), SpinKernelOp);

}  // namespace
