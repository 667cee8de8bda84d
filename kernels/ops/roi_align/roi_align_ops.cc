// RoIAlign on one map and on a pyramid of them.
//
// Scales are inputs because a float attribute has only 32 bits. A gradient op takes the features
// for their shapes.

#include <tfops/op.h>

#include <vector>

#include "average.h"
#include "box_gradient.h"
#include "map_gradient.h"

namespace tfops::roi_align {
namespace {

template <class T>
void RoiAlign(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale, Out<T, 4> pooled,
              int64_t height, int64_t width, int64_t ratio, bool aligned, Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, std::vector{features}, rois, &scale}, height, width,
                                    {ratio, aligned}, derivative);
  Average(ctx, std::vector{features}, boxes, pooled);
}

template <class T>
void RoiAlignGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                  In<T, 4> grad, Out<T, 4> features_grad, int64_t height, int64_t width,
                  int64_t ratio, bool aligned, Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, std::vector{features}, rois, &scale}, height, width,
                                    {ratio, aligned}, derivative);
  MapGradient(ctx, grad, boxes, std::vector{features_grad});
}

template <class T>
void RoiAlignBoxGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                     In<T, 4> grad, Out<Wide<T>, 2> rois_grad, int64_t height, int64_t width,
                     int64_t ratio, bool aligned, Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, std::vector{features}, rois, &scale}, height, width,
                                    {ratio, aligned}, derivative);
  BoxGradient(ctx, std::vector{features}, grad, boxes, rois_grad);
}

constexpr auto kAlignClauses = [](auto& op) {
  op.With(kBinsClauses)
      .With(kRatioClause)
      .Attr("aligned: bool = true", "Whether the centre of pixel 0 is at 0.5, and not at 0.");
};

constexpr auto kOneMapClauses = [](auto& op) {
  op.Input("features: T[images, height, width, channels]")
      .Input("rois: Tbox[boxes, 5]", "Image, x1, y1, x2, y2.")
      .Input("spatial_scale: Tbox[]", "Takes the corners to the map's pixels.")
      .With(kAlignClauses)
      .With(kDerivativeClause);
};

TFOPS_OP("TfOps>RoiAlign")
    .Doc("Pools each box of a feature map to a fixed size, by the mean of bilinear samples.")
    .With(kOneMapClauses)
    .Output("pooled: T[boxes, pooled_height, pooled_width, channels]")
    .Cpu(TFOPS_TYPES(RoiAlign, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>RoiAlignGrad")
    .Doc("The gradient of RoiAlign with respect to the features.")
    .With(kOneMapClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("features_grad: T[images, height, width, channels]")
    .Cpu(TFOPS_TYPES(RoiAlignGrad, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>RoiAlignBoxGrad")
    .Doc("The gradient of RoiAlign with respect to the boxes.")
    .With(kOneMapClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("rois_grad: Tbox[boxes, 5]")
    .Cpu(TFOPS_TYPES(RoiAlignBoxGrad, float, double, Float16, BFloat16));

template <class T>
void Multilevel(Context& ctx, const std::vector<In<T, 4>>& features, In<Wide<T>, 2> rois,
                In<Wide<T>, 1> scales, Out<T, 4> pooled, int64_t /*levels*/, int64_t height,
                int64_t width, int64_t ratio, bool aligned, double size, int64_t level,
                Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, features, rois, scales.data(), {size, level}}, height,
                                    width, {ratio, aligned}, derivative);
  Average(ctx, features, boxes, pooled);
}

template <class T>
void MultilevelGrad(Context& ctx, const std::vector<In<T, 4>>& features, In<Wide<T>, 2> rois,
                    In<Wide<T>, 1> scales, In<T, 4> grad,
                    const std::vector<Out<T, 4>>& features_grad, int64_t /*levels*/, int64_t height,
                    int64_t width, int64_t ratio, bool aligned, double size, int64_t level,
                    Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, features, rois, scales.data(), {size, level}}, height,
                                    width, {ratio, aligned}, derivative);
  MapGradient(ctx, grad, boxes, features_grad);
}

template <class T>
void MultilevelBoxGrad(Context& ctx, const std::vector<In<T, 4>>& features, In<Wide<T>, 2> rois,
                       In<Wide<T>, 1> scales, In<T, 4> grad, Out<Wide<T>, 2> rois_grad,
                       int64_t /*levels*/, int64_t height, int64_t width, int64_t ratio,
                       bool aligned, double size, int64_t level, Pair derivative) {
  const SampledBoxes<Wide<T>> boxes({ctx, features, rois, scales.data(), {size, level}}, height,
                                    width, {ratio, aligned}, derivative);
  BoxGradient(ctx, features, grad, boxes, rois_grad);
}

constexpr auto kPyramidClauses = [](auto& op) {
  op.Input("features: levels * T[images, height[i], width[i], channels]", "The finest first.")
      .Input("rois: Tbox[boxes, 5]", "Image, x1, y1, x2, y2.")
      .Input("spatial_scales: Tbox[levels]", "Each is half of the one before.")
      .Attr("levels: int >= 1")
      .With(kAlignClauses)
      .Attr("canonical_scale: float > 0, <= 1e9 = 224", "The side of a box on canonical_level.")
      .Attr("canonical_level: int >= -64, <= 64 = 4", "Level k has the scale 2^-k.")
      .With(kDerivativeClause);
};

TFOPS_OP("TfOps>MultilevelRoiAlign")
    .Doc("RoiAlign of each box on the level of a feature pyramid that suits its size.")
    .With(kPyramidClauses)
    .Output("pooled: T[boxes, pooled_height, pooled_width, channels]")
    .Cpu(TFOPS_TYPES(Multilevel, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>MultilevelRoiAlignGrad")
    .Doc("The gradient of MultilevelRoiAlign with respect to every level.")
    .With(kPyramidClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("features_grad: levels * T[images, height[i], width[i], channels]")
    .Cpu(TFOPS_TYPES(MultilevelGrad, float, double, Float16, BFloat16));

TFOPS_OP("TfOps>MultilevelRoiAlignBoxGrad")
    .Doc("The gradient of MultilevelRoiAlign with respect to the boxes, each on its own level.")
    .With(kPyramidClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("rois_grad: Tbox[boxes, 5]")
    .Cpu(TFOPS_TYPES(MultilevelBoxGrad, float, double, Float16, BFloat16));

}  // namespace
}  // namespace tfops::roi_align
