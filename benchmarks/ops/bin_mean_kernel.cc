// examples/bin_mean.cc as a hand-written OpKernel, with the same checks and dtypes.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tf = tensorflow;

REGISTER_OP("BinMean")
    .Input("x: T")
    .Output("y: T")
    .Attr("width: int >= 1")
    .Attr("T: {float, double}")
    .SetShapeFn([](tf::shape_inference::InferenceContext* c) {
      int64_t width;
      tf::shape_inference::ShapeHandle x;
      tf::shape_inference::DimensionHandle bins;
      TF_RETURN_IF_ERROR(c->GetAttr("width", &width));
      TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 2, &x));
      TF_RETURN_IF_ERROR(c->Divide(c->Dim(x, 1), width, /*evenly_divisible=*/true, &bins));
      c->set_output(0, c->Matrix(c->Dim(x, 0), bins));
      return absl::OkStatus();
    });

template <class T>
class BinMeanOp : public tf::OpKernel {
 public:
  explicit BinMeanOp(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("width", &width_));
  }

  void Compute(tf::OpKernelContext* context) override {
    const tf::Tensor& input = context->input(0);
    const int64_t width = width_;
    OP_REQUIRES(context, input.dims() == 2 && input.dim_size(1) % width == 0,
                absl::InvalidArgumentError("x must be [rows, a multiple of width]"));
    const int64_t rows = input.dim_size(0), bins = input.dim_size(1) / width;
    tf::Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, {rows, bins}, &output));
    const auto x = input.matrix<T>();
    auto y = output->matrix<T>();

    const auto* threads = context->device()->tensorflow_cpu_worker_threads();
    tf::Shard(threads->num_threads, threads->workers, rows, bins * width,
              [&](int64_t start, int64_t limit) {
                for (int64_t row = start; row < limit; ++row)
                  for (int64_t bin = 0; bin < bins; ++bin) {
                    T sum = 0;
                    for (int64_t k = 0; k < width; ++k) sum += x(row, bin * width + k);
                    y(row, bin) = sum / width;
                  }
              });
  }

 private:
  int64_t width_;
};

REGISTER_KERNEL_BUILDER(Name("BinMean").Device(tf::DEVICE_CPU).TypeConstraint<float>("T"),
                        BinMeanOp<float>);
REGISTER_KERNEL_BUILDER(Name("BinMean").Device(tf::DEVICE_CPU).TypeConstraint<double>("T"),
                        BinMeanOp<double>);
