// A small hand-written op: y = x * factor, spread over TensorFlow's threads.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tf = tensorflow;

REGISTER_OP("Scale")
    .Input("x: float")
    .Output("y: float")
    .Attr("factor: float")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      c->set_output(0, c->input(0));
      return absl::OkStatus();
    });

class ScaleOp : public tf::OpKernel {
 public:
  explicit ScaleOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("factor", &factor_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    tf::Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    const auto x = input.flat<float>();
    auto y = output->flat<float>();

    const auto* threads = context->device()->tensorflow_cpu_worker_threads();
    tf::Shard(threads->num_threads, threads->workers, x.size(), /*cost_per_unit=*/1,
              [&](int64_t start, int64_t limit) {
                for (int64_t i = start; i < limit; ++i) y(i) = x(i) * factor_;
              });
  }

 private:
  float factor_;
};

REGISTER_KERNEL_BUILDER(Name("Scale").Device(tf::DEVICE_CPU), ScaleOp);
