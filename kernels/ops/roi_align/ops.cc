// RoIAlign on one map and on a pyramid of maps, and R-FCN's position-sensitive pooling. The ops
// share their three passes, and differ in how their attributes cut the boxes into bins.

#include <optional>
#include <vector>

#include "boxes.h"
#include "passes.h"
#include "signatures.h"

namespace tfops::roi_align {
namespace {

struct PsPoolAttrs {
  PooledSize size;
};

struct PsAlignAttrs {
  PooledSize size;
  int64_t ratio;
  std::vector<int64_t> derivative;

  Sampler sampler() const { return MakeSampler({ratio, /*aligned=*/true}, derivative); }
};

struct PyramidAttrs {
  int64_t levels;
  PooledSize size;
  SamplingRule rule;
  CanonicalBox canonical;
  std::vector<int64_t> derivative;

  Sampler sampler() const { return MakeSampler(rule, derivative); }
};

template <class Attrs>
BinRule RuleOf(const Attrs& attrs) {
  return {attrs.size, attrs.sampler()};
}

BinRule RuleOf(const PsPoolAttrs& attrs) { return {attrs.size, std::nullopt}; }

template <class Attrs>
struct OneMap {
  template <class T, class Real = Wide<T>>
  static void Pool(Context& ctx, In<T, 4> features, In<Real, 2> rois, Real scale, Out<T, 4> pooled,
                   const Attrs& attrs) {
    const AnyTensor<Real> map = features;
    Average<Real>(ctx, &map, {ctx, &map, 1, rois, &scale, RuleOf(attrs)}, pooled);
  }

  template <class T, class Real = Wide<T>>
  static void Grad(Context& ctx, In<T, 4> /*features*/, In<Real, 2> rois, Real scale, In<T, 4> grad,
                   Out<T, 4> features_grad, const Attrs& attrs) {
    const AnyTensor<Real> map = features_grad;
    MapGradient<Real>(ctx, grad, {ctx, &map, 1, rois, &scale, RuleOf(attrs)}, &map);
  }

  template <class T, class Real = Wide<T>>
  static void BoxGrad(Context& ctx, In<T, 4> features, In<Real, 2> rois, Real scale, In<T, 4> grad,
                      Out<Real, 2> rois_grad, const Attrs& attrs) {
    const AnyTensor<Real> map = features;
    BoxGradient<Real>(ctx, &map, grad, {ctx, &map, 1, rois, &scale, RuleOf(attrs)}, rois_grad);
  }
};

TFOPS_OP("TfOps>RoiAlign").With(kAlignSignature).Cpu(TFOPS_ROI_TYPES(OneMap<AlignAttrs>::Pool));

TFOPS_OP("TfOps>RoiAlignGrad")
    .With(kAlignGradSignature)
    .Cpu(TFOPS_ROI_TYPES(OneMap<AlignAttrs>::Grad));

TFOPS_OP("TfOps>RoiAlignBoxGrad")
    .With(kAlignBoxGradSignature)
    .Cpu(TFOPS_ROI_TYPES(OneMap<AlignAttrs>::BoxGrad));

// In position-sensitive pooling, each bin reads channels of its own.
constexpr auto kPsPoolClauses = [](auto& op) {
  op.With(kOneMapInputs)
      .With(kPooledSizeAttrs)
      .Require("channels % (pooled_height * pooled_width) == 0",
               "the features' channels must be a multiple of the number of bins in a box")
      .Dim("bin_channels = channels / (pooled_height * pooled_width)",
           "the features' channels divided among the bins of a box");
};

constexpr auto kPsAlignClauses = [](auto& op) {
  op.With(kPsPoolClauses).With(kRatioAttr).With(kDerivativeAttr);
};

TFOPS_OP("TfOps>PsRoiPool")
    .Doc("Position-sensitive pooling of each box, by the mean of whole pixels.")
    .With(kPsPoolClauses)
    .Output("pooled: T[boxes, pooled_height, pooled_width, bin_channels]")
    .Cpu(TFOPS_ROI_TYPES(OneMap<PsPoolAttrs>::Pool));

TFOPS_OP("TfOps>PsRoiPoolGrad")
    .Doc("The gradient of PsRoiPool with respect to the features.")
    .With(kPsPoolClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, bin_channels]")
    .Output("features_grad: T[images, height, width, channels]")
    .Cpu(TFOPS_ROI_TYPES(OneMap<PsPoolAttrs>::Grad));

TFOPS_OP("TfOps>PsRoiAlign")
    .Doc("Position-sensitive pooling of each box, by the mean of bilinear samples.")
    .With(kPsAlignClauses)
    .Output("pooled: T[boxes, pooled_height, pooled_width, bin_channels]")
    .Cpu(TFOPS_ROI_TYPES(OneMap<PsAlignAttrs>::Pool));

TFOPS_OP("TfOps>PsRoiAlignGrad")
    .Doc("The gradient of PsRoiAlign with respect to the features.")
    .With(kPsAlignClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, bin_channels]")
    .Output("features_grad: T[images, height, width, channels]")
    .Cpu(TFOPS_ROI_TYPES(OneMap<PsAlignAttrs>::Grad));

TFOPS_OP("TfOps>PsRoiAlignBoxGrad")
    .Doc("The gradient of PsRoiAlign with respect to the boxes.")
    .With(kPsAlignClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, bin_channels]")
    .Output("rois_grad: Tbox[boxes, 5]")
    .Cpu(TFOPS_ROI_TYPES(OneMap<PsAlignAttrs>::BoxGrad));

template <class Real>
struct Pyramid {
  template <class T>
  Pyramid(Context& ctx, const std::vector<View<T, 4>>& levels, In<Real, 2> rois, In<Real, 1> scales,
          const PyramidAttrs& attrs)
      : maps(levels.begin(), levels.end()),
        boxes(ctx, maps.data(), maps.size(), rois, scales.data(), RuleOf(attrs), attrs.canonical) {}

  std::vector<AnyTensor<Real>> maps;
  Boxes<Real> boxes;
};

template <class T, class Real = Wide<T>>
void Multilevel(Context& ctx, const std::vector<In<T, 4>>& maps, In<Real, 2> rois,
                In<Real, 1> scales, Out<T, 4> pooled, const PyramidAttrs& attrs) {
  const Pyramid<Real> pyramid(ctx, maps, rois, scales, attrs);
  Average<Real>(ctx, pyramid.maps.data(), pyramid.boxes, pooled);
}

template <class T, class Real = Wide<T>>
void MultilevelGrad(Context& ctx, const std::vector<In<T, 4>>& /*maps*/, In<Real, 2> rois,
                    In<Real, 1> scales, In<T, 4> grad, const std::vector<Out<T, 4>>& maps_grad,
                    const PyramidAttrs& attrs) {
  const Pyramid<Real> pyramid(ctx, maps_grad, rois, scales, attrs);
  MapGradient<Real>(ctx, grad, pyramid.boxes, pyramid.maps.data());
}

template <class T, class Real = Wide<T>>
void MultilevelBoxGrad(Context& ctx, const std::vector<In<T, 4>>& maps, In<Real, 2> rois,
                       In<Real, 1> scales, In<T, 4> grad, Out<Real, 2> rois_grad,
                       const PyramidAttrs& attrs) {
  const Pyramid<Real> pyramid(ctx, maps, rois, scales, attrs);
  BoxGradient<Real>(ctx, pyramid.maps.data(), grad, pyramid.boxes, rois_grad);
}

constexpr auto kPyramidClauses = [](auto& op) {
  op.Input("features: levels * T[images, height[i], width[i], channels]", "The finest first.")
      .With(kRoisInput)
      .Input("spatial_scales: Tbox[levels]", "Each is half of the one before.")
      .Attr("levels: int >= 1")
      .With(kPooledSizeAttrs)
      .With(kSamplingRuleAttrs)
      .Attr("canonical_scale: float > 0, <= 1e9 = 224", "The side of a box on canonical_level.")
      .Attr("canonical_level: int >= -64, <= 64 = 4", "Level k has the scale 2^-k.")
      .With(kDerivativeAttr);
};

TFOPS_OP("TfOps>MultilevelRoiAlign")
    .Doc("RoiAlign of each box on the level of a feature pyramid that suits its size.")
    .With(kPyramidClauses)
    .Output("pooled: T[boxes, pooled_height, pooled_width, channels]")
    .Cpu(TFOPS_ROI_TYPES(Multilevel));

TFOPS_OP("TfOps>MultilevelRoiAlignGrad")
    .Doc("The gradient of MultilevelRoiAlign with respect to every level.")
    .With(kPyramidClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("features_grad: levels * T[images, height[i], width[i], channels]")
    .Cpu(TFOPS_ROI_TYPES(MultilevelGrad));

TFOPS_OP("TfOps>MultilevelRoiAlignBoxGrad")
    .Doc("The gradient of MultilevelRoiAlign with respect to the boxes, each on its own level.")
    .With(kPyramidClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("rois_grad: Tbox[boxes, 5]")
    .Cpu(TFOPS_ROI_TYPES(MultilevelBoxGrad));

}  // namespace
}  // namespace tfops::roi_align
