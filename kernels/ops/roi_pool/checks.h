// Everything that can be wrong with a call, found before the arithmetic runs.

#ifndef TFOPS_ROI_POOL_CHECKS_H_
#define TFOPS_ROI_POOL_CHECKS_H_

#include <tfops/isa.h>

#include <cstdint>
#include <limits>
#include <string>

#include "../common/box_checks.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "geometry.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/platform/errors.h"

namespace tfops::roi_pool {

namespace tf = ::tensorflow;

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

inline absl::Status StatusOf(const std::string& objection) {
  return objection.empty() ? absl::OkStatus() : Invalid(objection);
}

struct PooledSize {
  int64_t height, width;

  // From an OpKernelConstruction or a shape function's InferenceContext.
  template <class Context>
  absl::Status Read(Context* context) {
    TF_RETURN_IF_ERROR(context->GetAttr("pooled_height", &height));
    TF_RETURN_IF_ERROR(context->GetAttr("pooled_width", &width));
    if (std::min(height, width) < 1 || std::max(height, width) > kLargestPooledSide) {
      return Invalid("the output size is ", height, " x ", width,
                     ", but pooled_height and pooled_width must be from 1 to ", kLargestPooledSide);
    }
    return absl::OkStatus();
  }
};

// What each interface to the op decides in its own way.
template <class Real>
struct Settings {
  PooledSize size;
  Real scale;
  ArgmaxFormat argmax_format;
};

// Reads no box, so they may be on a GPU.
template <class Real>
absl::Status CheckShapes(const tf::TensorShape& features, const tf::Tensor& rois,
                         const Settings<Real>& settings, Geometry<Real>* g,
                         tf::TensorShape* pooled) {
  if (features.dims() != 4) {
    return Invalid("features must have rank 4, [images, height, width, channels], but has shape ",
                   features.DebugString());
  }
  if (rois.dims() != 2 || rois.dim_size(1) != kRoiColumns) {
    return Invalid("rois must have rank 2 and 5 columns (image, x1, y1, x2, y2), but has shape ",
                   rois.shape().DebugString());
  }
  TF_RETURN_IF_ERROR(StatusOf(ObjectionToScale(settings.scale)));
  *g = {features.dim_size(0), features.dim_size(1),  features.dim_size(2), features.dim_size(3),
        rois.dim_size(0),     settings.size.height,  settings.size.width,  rois.flat<Real>().data(),
        settings.scale,       settings.argmax_format};

  if (!tf::TensorShape::BuildTensorShape({g->boxes, g->pooled_height, g->pooled_width, g->channels},
                                         pooled)
           .ok()) {
    return Invalid("the output would have over 2^63 elements");
  }
  return absl::OkStatus();
}

template <class Real>
absl::Status CheckArgmaxFits(const tf::TensorShape& features, const Geometry<Real>& g) {
  // In double, because the sides of an empty tensor can be large enough to overflow.
  const double positions = 1.0 * g.height * g.width * g.argmax_per_pixel();
  const int32_t limit = g.short_argmax() ? kNoArgmax16 : std::numeric_limits<int32_t>::max();
  if (positions > limit) {
    return Invalid("features has shape ", features.DebugString(), ", but argmax can count only ",
                   limit, g.argmax_counts_channels() ? " elements" : " pixels", " in an image");
  }
  return absl::OkStatus();
}

template <class Real>
absl::Status MakeGeometry(const tf::TensorShape& features, const tf::Tensor& rois,
                          const Settings<Real>& settings, Geometry<Real>* g,
                          tf::TensorShape* pooled) {
  if (ChosenIsa().error) return Invalid(ChosenIsa().error);
  TF_RETURN_IF_ERROR(CheckShapes(features, rois, settings, g, pooled));
  TF_RETURN_IF_ERROR(CheckArgmaxFits(features, *g));
  return StatusOf(ObjectionToBoxes(g->rois, g->boxes, g->images, g->scale));
}

inline absl::Status CheckAllocatable(const tf::TensorShape& shape) {
  // TensorFlow does not check that the size in bytes fits.
  if (shape.num_elements() > std::numeric_limits<int64_t>::max() / 16) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", shape.DebugString()));
  }
  return absl::OkStatus();
}

inline absl::Status CheckPooledShape(const char* name, const tf::Tensor& tensor,
                                     const tf::TensorShape& pooled) {
  if (tensor.shape() == pooled) return absl::OkStatus();
  return Invalid(name, " must have the pooled output's shape ", pooled.DebugString(),
                 ", but has shape ", tensor.shape().DebugString());
}

template <class Real>
absl::Status BadArgmax(const Geometry<Real>& g, const void* argmax, int64_t offset) {
  const int64_t bin = offset / g.channels, strip = bin / g.pooled_width;
  return Invalid("argmax[", strip / g.pooled_height, ", ", strip % g.pooled_height, ", ",
                 bin % g.pooled_width, ", ", offset % g.channels, "] is ",
                 g.ReadArgmax(argmax, offset), ", which is neither ",
                 g.short_argmax() ? kNoArgmax16 : kNoArgmax, " nor a position in that bin");
}

}  // namespace tfops::roi_pool

#endif  // TFOPS_ROI_POOL_CHECKS_H_
