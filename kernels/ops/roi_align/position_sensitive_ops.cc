// R-FCN's pooling, in which each bin reads channels of its own.

#include <tfops/op.h>

#include <vector>

#include "average.h"
#include "box_gradient.h"
#include "map_gradient.h"

namespace tfops::roi_align {
namespace {

template <class T>
void PsRoiPool(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
               Out<T, 4> pooled, int64_t height, int64_t width) {
  const RoundedBoxes<Wide<T>> boxes = {{ctx, std::vector{features}, rois, &scale}, {height, width}};
  Average(ctx, std::vector{features}, boxes, pooled);
}

template <class T>
void PsRoiPoolGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                   In<T, 4> grad, Out<T, 4> features_grad, int64_t height, int64_t width) {
  const RoundedBoxes<Wide<T>> boxes = {{ctx, std::vector{features}, rois, &scale}, {height, width}};
  MapGradient(ctx, grad, boxes, std::vector{features_grad});
}

template <class T>
void PsRoiAlign(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                Out<T, 4> pooled, int64_t height, int64_t width, int64_t ratio, Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, std::vector{features}, rois, &scale}, height, width,
                                    {ratio, /*aligned=*/true}, derivative);
  Average(ctx, std::vector{features}, boxes, pooled);
}

template <class T>
void PsRoiAlignGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                    In<T, 4> grad, Out<T, 4> features_grad, int64_t height, int64_t width,
                    int64_t ratio, Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, std::vector{features}, rois, &scale}, height, width,
                                    {ratio, /*aligned=*/true}, derivative);
  MapGradient(ctx, grad, boxes, std::vector{features_grad});
}

template <class T>
void PsRoiAlignBoxGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                       In<T, 4> grad, Out<Wide<T>, 2> rois_grad, int64_t height, int64_t width,
                       int64_t ratio, Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, std::vector{features}, rois, &scale}, height, width,
                                    {ratio, /*aligned=*/true}, derivative);
  BoxGradient(ctx, std::vector{features}, grad, boxes, rois_grad);
}

constexpr auto kSharedClauses = [](auto& op) {
  op.Input("features: T[images, height, width, channels]")
      .Input("rois: Tbox[boxes, 5]", "Image, x1, y1, x2, y2.")
      .Input("spatial_scale: Tbox[]", "Takes the corners to the map's pixels.")
      .With(kBinsClauses)
      .Require("channels % (pooled_height * pooled_width) == 0");
};

constexpr auto kForwardClauses = [](auto& op) {
  op.With(kSharedClauses)
      .Output(
          "pooled: T[boxes, pooled_height, pooled_width, "
          "channels / (pooled_height * pooled_width)]");
};

constexpr auto kGradientClauses = [](auto& op) {
  op.With(kSharedClauses)
      .Input(
          "grad: T[boxes, pooled_height, pooled_width, channels / (pooled_height * pooled_width)]");
};

TFOPS_OP("TfOps>PsRoiPool")
    .Doc("Position-sensitive pooling of each box, by the mean of whole pixels.")
    .With(kForwardClauses)
    .Cpu(TFOPS_TYPES(PsRoiPool, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>PsRoiPoolGrad")
    .Doc("The gradient of PsRoiPool with respect to the features.")
    .With(kGradientClauses)
    .Output("features_grad: T[images, height, width, channels]")
    .Cpu(TFOPS_TYPES(PsRoiPoolGrad, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>PsRoiAlign")
    .Doc("Position-sensitive pooling of each box, by the mean of bilinear samples.")
    .With(kForwardClauses)
    .With(kRatioClause)
    .With(kDerivativeClause)
    .Cpu(TFOPS_TYPES(PsRoiAlign, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>PsRoiAlignGrad")
    .Doc("The gradient of PsRoiAlign with respect to the features.")
    .With(kGradientClauses)
    .With(kRatioClause)
    .With(kDerivativeClause)
    .Output("features_grad: T[images, height, width, channels]")
    .Cpu(TFOPS_TYPES(PsRoiAlignGrad, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>PsRoiAlignBoxGrad")
    .Doc("The gradient of PsRoiAlign with respect to the boxes.")
    .With(kGradientClauses)
    .With(kRatioClause)
    .With(kDerivativeClause)
    .Output("rois_grad: Tbox[boxes, 5]")
    .Cpu(TFOPS_TYPES(PsRoiAlignBoxGrad, float, double, Float16, BFloat16));

}  // namespace
}  // namespace tfops::roi_align
