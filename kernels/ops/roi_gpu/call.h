// One call of a GPU kernel, as TensorFlow sees it: its checks, outputs, scratch and stream.

#ifndef TFOPS_ROI_GPU_CALL_H_
#define TFOPS_ROI_GPU_CALL_H_

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "../../hosts/tensorflow/gpu/stream.h"
#include "../roi_pool/checks.h"
#include "launchers.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/determinism.h"

namespace tfops::roi_gpu {

namespace {

namespace tf = ::tensorflow;

template <class T>
class Call {
 public:
  explicit Call(tf::OpKernelContext* context) : context_(context) {}

  // In every op, input 1 is the boxes.
  absl::Status Check(const tf::TensorShape& features, const roi_pool::Settings<Wide<T>>& settings) {
    TF_RETURN_IF_ERROR(roi_pool::CheckShapes(features, context_->input(1), settings, &g, &pooled));
    // The other sides of an empty map can be of any length.
    if (features.num_elements() == 0) g.height = g.width = 0;
    if (std::max(g.height, g.width) > kLargestMapSide) {
      return roi_pool::Invalid("features has shape ", features.DebugString(),
                               ", but on a GPU the height and the width are at most ",
                               kLargestMapSide);
    }
    return absl::OkStatus();
  }

  absl::Status CheckPooled(const char* name, int input) const {
    return roi_pool::CheckPooledShape(name, context_->input(input), pooled);
  }

  template <class U = T>
  const U* Input(int index) const {
    return static_cast<const U*>(context_->input(index).data());
  }

  template <class U>
  absl::Status Allocate(int index, const tf::TensorShape& shape, U** data) const {
    tf::Tensor* tensor;
    TF_RETURN_IF_ERROR(roi_pool::CheckAllocatable(shape));
    TF_RETURN_IF_ERROR(context_->allocate_output(index, shape, &tensor));
    *data = static_cast<U*>(tensor->data());
    return absl::OkStatus();
  }

  // Runs launch(queue). The scratch can go back before the GPU is done, because whatever takes it
  // next is queued on the same stream.
  template <class Launch>
  absl::Status Run(Launch launch) const try {
    std::vector<tf::Tensor> scratch;
    const auto allocate = [&](size_t bytes) {
      const absl::Status status = context_->allocate_temp(
          tf::DT_UINT8, {static_cast<int64_t>(bytes)}, &scratch.emplace_back());
      if (!status.ok()) throw status;
      return scratch.back().data();
    };
    launch(Queue{StreamOf(context_->op_device_context()), tf::OpDeterminismRequired(), allocate});
    return absl::OkStatus();
  } catch (const absl::Status& status) {
    return status;
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }

  Geometry<Wide<T>> g;
  tf::TensorShape pooled;

 private:
  tf::OpKernelContext* context_;
};

}  // namespace

}  // namespace tfops::roi_gpu

#endif  // TFOPS_ROI_GPU_CALL_H_
