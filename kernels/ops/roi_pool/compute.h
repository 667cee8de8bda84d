// The kernels' Compute: check the inputs, allocate the outputs, and Shard the arithmetic.

#ifndef TFOPS_ROI_POOL_COMPUTE_H_
#define TFOPS_ROI_POOL_COMPUTE_H_

#include <tfops/op_kernel.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "arithmetic.h"
#include "checks.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfops::roi_pool {

// Runs work(start, limit) over [0, total) on the threads that the device offers for this call.
// `cycles` estimates all of the work, so that Shard can tell whether threads are worth waking.
//
// Passing `total` and `work` straight to Shard is right too, and simpler. But its blocks are few
// and equally long, while boxes differ in size, so threads would idle for a tenth of the call.
// Here Shard starts one worker a thread, and each claims ever smaller runs until none is left.
template <class Work>
void ShardOnDevice(tf::OpKernelContext* context, int64_t total, double cycles, const Work& work) {
  const auto* threads = context->device()->tensorflow_cpu_worker_threads();
  const int64_t workers = std::min<int64_t>(UsableThreads(context), total);
  const int64_t cycles_per_worker = std::min(cycles / workers, 1e12);
  std::atomic<int64_t> next = 0;
  tf::Shard(threads->num_threads, threads->workers, workers, cycles_per_worker,
            [&](int64_t, int64_t) {
              // TensorFlow's threads read subnormal numbers as zero, which would change maxima.
              tf::port::ScopedDontFlushDenormal exact;
              for (int64_t start = next; start < total; start = next) {
                const int64_t limit = start + DivideUp(total - start, 3 * workers);
                if (next.compare_exchange_strong(start, limit)) work(start, limit);
              }
            });
}

inline bool IsLineAligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % 64 == 0; }

template <class T>
T* Data(const tf::Tensor& tensor) {
  return static_cast<T*>(tensor.data());
}

template <class T>
absl::Status AllocateOutput(tf::OpKernelContext* context, int index, const tf::TensorShape& shape,
                            T** data) {
  TF_RETURN_IF_ERROR(CheckAllocatable(shape));
  TF_RETURN_IF_ERROR(CheckFitsHostMemory(*context, index, shape));
  tf::Tensor* tensor;
  TF_RETURN_IF_ERROR(context->allocate_output(index, shape, &tensor));
  AdviseHugePages(tensor->data(), tensor->TotalBytes());
  *data = Data<T>(*tensor);
  return absl::OkStatus();
}

// Sets output 0 to the pooled features and, if `with_argmax`, output 1 to argmax.
template <class T>
absl::Status ComputePool(tf::OpKernelContext* context, const tf::Tensor& features,
                         const tf::Tensor& rois, const Settings<Wide<T>>& settings,
                         bool with_argmax) {
  PoolArguments<T> arguments = {};
  const auto& g = arguments.geometry;
  tf::TensorShape shape;
  TF_RETURN_IF_ERROR(MakeGeometry(features.shape(), rois, settings, &arguments.geometry, &shape));
  arguments.features = Data<T>(features);
  TF_RETURN_IF_ERROR(AllocateOutput(context, 0, shape, &arguments.pooled));
  if (with_argmax) TF_RETURN_IF_ERROR(AllocateOutput(context, 1, shape, &arguments.argmax));
  if (shape.num_elements() == 0) return absl::OkStatus();

  tf::Tensor order;
  if (WorthOrderingStrips<T>(g)) {
    TF_RETURN_IF_ERROR(context->allocate_temp(tf::DT_INT64, {g.strips()}, &order));
    OrderStrips(g, Data<int64_t>(order));
    arguments.strip_order = Data<int64_t>(order);
  }

  constexpr size_t kLargerThanCaches = 16 << 20;
  arguments.stream_output = shape.num_elements() * sizeof(T) > kLargerThanCaches &&
                            g.channels % 32 == 0 && IsLineAligned(arguments.pooled) &&
                            IsLineAligned(arguments.argmax);

  // The unit is a strip rather than a box, so that even one large box is shared out.
  const double cycles_per_bin = 20 + TypicalBinArea(g) * (2 + g.channels / 4.0);
  const double cycles = cycles_per_bin * g.strips() * g.pooled_width;
  ShardOnDevice(context, g.strips(), cycles, [&](int64_t start, int64_t limit) {
    Arithmetic<T>::Pool(arguments, {start, limit});
  });
  return absl::OkStatus();
}

template <class T>
absl::Status CheckArgmax(const Geometry<Wide<T>>& g, const void* argmax) {
  const int64_t offset = Arithmetic<T>::FindBadArgmax(g, argmax);
  return offset < 0 ? absl::OkStatus() : BadArgmax(g, argmax, offset);
}

// Sets output 0 to the gradient with respect to the features.
template <class T>
absl::Status ComputeGradient(tf::OpKernelContext* context, const tf::TensorShape& features,
                             const tf::Tensor& rois, const tf::Tensor& argmax,
                             const tf::Tensor& gradient, const Settings<Wide<T>>& settings) {
  ScatterArguments<T> arguments = {};
  const auto& g = arguments.geometry;
  tf::TensorShape pooled;
  TF_RETURN_IF_ERROR(MakeGeometry(features, rois, settings, &arguments.geometry, &pooled));
  TF_RETURN_IF_ERROR(CheckPooledShape("argmax", argmax, pooled));
  TF_RETURN_IF_ERROR(CheckPooledShape("grad", gradient, pooled));
  arguments.argmax = argmax.data();
  arguments.pooled_gradient = Data<T>(gradient);
  TF_RETURN_IF_ERROR(AllocateOutput(context, 0, features, &arguments.features_gradient));
  if (features.num_elements() == 0) {
    return pooled.num_elements() == 0 ? absl::OkStatus() : CheckArgmax<T>(g, arguments.argmax);
  }

  tf::Tensor boxes_by_image;
  TF_RETURN_IF_ERROR(context->allocate_temp(tf::DT_INT64, {g.boxes}, &boxes_by_image));
  const std::vector<int64_t> image_starts = SortByKey(
      g.boxes, g.images, [&](int64_t box) { return g.Image(box); }, Data<int64_t>(boxes_by_image));
  arguments.boxes_by_image = Data<int64_t>(boxes_by_image);
  arguments.image_starts = image_starts.data();

  // The unit is a tile of the output, so no two threads write one element: no atomics, and the
  // same sums in the same order at any thread count.
  const Tiling<T> tiles(g, UsableThreads(context));
  const double cycles = 2.0 * pooled.num_elements() + features.num_elements();
  tf::Allocator* allocator = context->get_allocator({});
  std::atomic<bool> bad_argmax = false, out_of_memory = false;
  ShardOnDevice(context, tiles.count(), cycles, [&](int64_t start, int64_t limit) {
    const tf::Tensor scratch(allocator, tf::DT_FLOAT, {tiles.scratch_size()});
    if (!scratch.IsInitialized()) out_of_memory = true;
    for (int64_t i = start; i < limit && !bad_argmax && !out_of_memory; ++i) {
      if (!Arithmetic<T>::Scatter(arguments, tiles[i], Data<Wide<T>>(scratch))) bad_argmax = true;
    }
  });
  if (out_of_memory) return absl::ResourceExhaustedError("cannot allocate the gradient's scratch");
  // Looking again on one thread names the same element however the work was split.
  return bad_argmax ? CheckArgmax<T>(g, arguments.argmax) : absl::OkStatus();
}

// Sets output 0 to the elements of `features` that argmax names.
template <class T>
absl::Status ComputeGather(tf::OpKernelContext* context, const tf::Tensor& features,
                           const tf::Tensor& rois, const tf::Tensor& argmax,
                           const Settings<Wide<T>>& settings) {
  Geometry<Wide<T>> g;
  tf::TensorShape shape;
  T* pooled;
  TF_RETURN_IF_ERROR(MakeGeometry(features.shape(), rois, settings, &g, &shape));
  TF_RETURN_IF_ERROR(CheckPooledShape("argmax", argmax, shape));
  TF_RETURN_IF_ERROR(AllocateOutput(context, 0, shape, &pooled));
  if (shape.num_elements() == 0) return absl::OkStatus();

  std::atomic<bool> bad_argmax = false;
  ShardOnDevice(
      context, g.strips(), 10.0 * shape.num_elements(), [&](int64_t start, int64_t limit) {
        if (!Arithmetic<T>::Gather(g, Data<T>(features), argmax.data(), pooled, {start, limit})) {
          bad_argmax = true;
        }
      });
  return bad_argmax ? CheckArgmax<T>(g, argmax.data()) : absl::OkStatus();
}

}  // namespace tfops::roi_pool

#endif  // TFOPS_ROI_POOL_COMPUTE_H_
