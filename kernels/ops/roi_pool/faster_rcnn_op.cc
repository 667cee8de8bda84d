// ROI pooling under the names and signatures that Faster R-CNN code bases for TensorFlow load from
// roi_pooling.so. scripts/compile_roi_pooling.sh builds it.
//
// This is also the example of a hand-written OpKernel. Read it from top to bottom: the shape
// functions, the op definitions, the call to tensorflow::Shard, the kernels, and their
// registration. The arithmetic is in other files, which include no TensorFlow header and so
// compile quickly. ops.cc is the same op written with TFOPS_OP.

#include <tfops/isa.h>
#include <tfops/op_kernel.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "checks.h"
#include "passes.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfops::roi_pool {
namespace {

namespace tf = ::tensorflow;
using tf::shape_inference::DimensionHandle;
using tf::shape_inference::InferenceContext;
using tf::shape_inference::ShapeHandle;

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status InvalidUnlessEmpty(const std::string& problem) {
  return problem.empty() ? absl::OkStatus() : Invalid(problem);
}

// `context` is a kernel's OpKernelConstruction, or a shape function's InferenceContext.
template <class Context>
absl::Status ReadPooledSize(Context* context, PooledSize* size) {
  constexpr int64_t kLargestSide = 1 << 16;
  TF_RETURN_IF_ERROR(context->GetAttr("pooled_height", &size->height));
  TF_RETURN_IF_ERROR(context->GetAttr("pooled_width", &size->width));
  const auto [shorter, longer] = std::minmax(size->height, size->width);
  if (shorter >= 1 && longer <= kLargestSide) return absl::OkStatus();
  return Invalid("the output size is ", size->height, " x ", size->width,
                 ", but pooled_height and pooled_width must be from 1 to ", kLargestSide);
}

// A shape function sees only as much of each shape as the graph knows, and eager calls skip it. So
// the kernels check the shapes again.
absl::Status InferPooledShape(InferenceContext* c, ShapeHandle* features, ShapeHandle* pooled) {
  PooledSize size;
  ShapeHandle rois;
  DimensionHandle columns;
  TF_RETURN_IF_ERROR(ReadPooledSize(c, &size));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(0), 4, features));
  TF_RETURN_IF_ERROR(c->WithRank(c->input(1), 2, &rois));
  TF_RETURN_IF_ERROR(c->WithValue(c->Dim(rois, 1), kRoiColumns, &columns));
  *pooled = c->MakeShape({c->Dim(rois, 0), size.height, size.width, c->Dim(*features, 3)});
  return absl::OkStatus();
}

REGISTER_OP("RoiPool")
    .Input("bottom_data: T")
    .Input("bottom_rois: T")
    .Output("top_data: T")
    .Output("argmax: int32")
    .Attr("T: {float, double}")
    .Attr("pooled_height: int")
    .Attr("pooled_width: int")
    .Attr("spatial_scale: float")
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle features, pooled;
      TF_RETURN_IF_ERROR(InferPooledShape(c, &features, &pooled));
      c->set_output(0, pooled);
      c->set_output(1, pooled);
      return absl::OkStatus();
    });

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
    .SetShapeFn([](InferenceContext* c) {
      ShapeHandle features, pooled;
      TF_RETURN_IF_ERROR(InferPooledShape(c, &features, &pooled));
      TF_RETURN_IF_ERROR(c->Merge(pooled, c->input(2), &pooled));
      TF_RETURN_IF_ERROR(c->Merge(pooled, c->input(3), &pooled));
      TF_RETURN_IF_ERROR(c->ReplaceDim(features, 3, c->Dim(pooled, 3), &features));
      c->set_output(0, features);
      return absl::OkStatus();
    });

// Runs work(start, limit) over [0, total) on the threads that the device offers for this call.
// Shard uses the cost to decide whether threads are worth waking.
//
// If your units take equally long, pass `total`, `cycles_per_unit` and `work` straight to Shard.
// Its blocks are few and of equal length, and boxes differ in size, so here threads would idle for
// a tenth of the call. Shard therefore starts one worker a thread, and each worker claims ever
// smaller runs of units until none is left.
template <class Work>
void ShardUneven(tf::OpKernelContext* context, int64_t total, int64_t cycles_per_unit,
                 const Work& work) {
  const auto* threads = context->device()->tensorflow_cpu_worker_threads();
  const int64_t workers = std::min<int64_t>(UsableThreads(context), total);
  const int64_t cycles_per_worker = std::min(1.0 * cycles_per_unit * total / workers, 1e12);
  std::atomic<int64_t> next = 0;
  const auto worker = [&](int64_t, int64_t) {
    // TensorFlow's threads read subnormal numbers as zero, which would change maxima.
    tf::port::ScopedDontFlushDenormal keep_subnormals;
    for (int64_t start = next; start < total; start = next) {
      const int64_t limit = start + DivideUp(total - start, 3 * workers);
      if (next.compare_exchange_strong(start, limit)) work(start, limit);
    }
  };
  tf::Shard(threads->num_threads, threads->workers, workers, cycles_per_worker, worker);
}

template <class T>
absl::Status AllocateOutput(tf::OpKernelContext* context, int index, const tf::TensorShape& shape,
                            T** data) {
  // TensorFlow does not check that the size in bytes fits in 64 bits.
  if (shape.num_elements() > INT64_MAX / 16) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", shape.DebugString()));
  }
  TF_RETURN_IF_ERROR(CheckFitsHostMemory(*context, index, shape));
  tf::Tensor* tensor;
  TF_RETURN_IF_ERROR(context->allocate_output(index, shape, &tensor));
  AdviseHugePages(tensor->data(), tensor->TotalBytes());
  *data = tensor->flat<T>().data();
  return absl::OkStatus();
}

// One kernel object serves concurrent calls, so it holds only the attributes.
template <class T>
class RoiKernel : public tf::OpKernel {
 public:
  explicit RoiKernel(tf::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES(context, !ChosenIsa().error, Invalid(ChosenIsa().error));
    OP_REQUIRES_OK(context, ReadPooledSize(context, &size_));
    OP_REQUIRES_OK(context, context->GetAttr("spatial_scale", &scale_));
  }

 protected:
  // Checks the features and the boxes, which are the first two inputs of both ops.
  absl::Status CheckInputs(tf::OpKernelContext* context, Geometry<T>* g,
                           tf::TensorShape* pooled) const {
    const tf::Tensor &features = context->input(0), &rois = context->input(1);
    if (features.dims() != 4) {
      return Invalid("features must have rank 4, [images, height, width, channels], but has shape ",
                     features.shape().DebugString());
    }
    if (rois.dims() != 2 || rois.dim_size(1) != kRoiColumns) {
      return Invalid("rois must have rank 2 and 5 columns (image, x1, y1, x2, y2), but has shape ",
                     rois.shape().DebugString());
    }
    *g = {{features.dim_size(0), features.dim_size(1), features.dim_size(2), features.dim_size(3),
           rois.dim_size(0), size_.height, size_.width, rois.flat<T>().data(), scale_},
          ArgmaxFormat::kElement32};
    // TensorShape's constructor would abort the process on a shape that overflows.
    TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(
        {g->boxes, size_.height, size_.width, g->channels}, pooled));
    return InvalidUnlessEmpty(ProblemWithCall(*g));
  }

 private:
  PooledSize size_;
  float scale_;
};

template <class T>
class RoiPoolOp : public RoiKernel<T> {
 public:
  using RoiKernel<T>::RoiKernel;

  void Compute(tf::OpKernelContext* context) override {
    Geometry<T> g;
    tf::TensorShape shape;
    OP_REQUIRES_OK(context, this->CheckInputs(context, &g, &shape));

    T* pooled = nullptr;
    int32_t* argmax = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, shape, &pooled));
    if (context->output_required(1)) {  // A graph that only infers never reads argmax.
      OP_REQUIRES_OK(context, AllocateOutput(context, 1, shape, &argmax));
    }
    if (shape.num_elements() == 0) return;

    const ForwardPass<T> pass(g, context->input(0).flat<T>().data(), pooled, argmax);
    ShardUneven(context, pass.units(), pass.cycles_per_unit(),
                [&](int64_t start, int64_t limit) { pass.Run(start, limit); });
  }
};

template <class T>
class RoiPoolGradOp : public RoiKernel<T> {
 public:
  using RoiKernel<T>::RoiKernel;

  void Compute(tf::OpKernelContext* context) override {
    Geometry<T> g;
    tf::TensorShape pooled;
    OP_REQUIRES_OK(context, this->CheckInputs(context, &g, &pooled));
    for (const int index : {2, 3}) {
      const tf::TensorShape& given = context->input(index).shape();
      OP_REQUIRES(context, given == pooled,
                  Invalid(index == 2 ? "argmax" : "grad", " must have the pooled output's shape ",
                          pooled.DebugString(), ", but has shape ", given.DebugString()));
    }
    const int32_t* argmax = context->input(2).flat<int32_t>().data();
    const T* grad = context->input(3).flat<T>().data();

    T* features_grad = nullptr;
    OP_REQUIRES_OK(context, AllocateOutput(context, 0, context->input(0).shape(), &features_grad));

    // OP_REQUIRES in a shard would return only from the lambda, so the shards set a flag.
    std::atomic<bool> must_check_argmax = true;
    if (context->input(0).NumElements() > 0) {
      must_check_argmax = false;
      const GradientPass<T> pass(g, grad, argmax, features_grad, UsableThreads(context));
      ShardUneven(context, pass.units(), pass.cycles_per_unit(), [&](int64_t start, int64_t limit) {
        std::vector<T> scratch(pass.scratch_size());
        if (!pass.Run(start, limit, scratch.data())) must_check_argmax = true;
      });
    }
    if (must_check_argmax) {
      OP_REQUIRES_OK(context, InvalidUnlessEmpty(ProblemWithArgmax(g, argmax)));
    }
  }
};

#define REGISTER_CPU_KERNELS(T)                                                              \
  REGISTER_KERNEL_BUILDER(Name("RoiPool").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"),     \
                          RoiPoolOp<T>);                                                     \
  REGISTER_KERNEL_BUILDER(Name("RoiPoolGrad").Device(tf::DEVICE_CPU).TypeConstraint<T>("T"), \
                          RoiPoolGradOp<T>)

REGISTER_CPU_KERNELS(float);
REGISTER_CPU_KERNELS(double);

}  // namespace
}  // namespace tfops::roi_pool
