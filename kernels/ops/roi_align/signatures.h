// The clauses that the ops of this family share, and the signatures that the GPU kernels need too.

#pragma once

#include <cstdint>
#include <vector>

#include "../common/roi_signature.h"
#include "sides.h"

namespace tfops::roi_align {

inline constexpr auto kOneMapInputs = [](auto& op) {
  op.With(kFeaturesInput).With(kRoisInput).With(kScaleInput);
};
inline constexpr auto kRatioAttr = [](auto& op) {
  op.Attr("sampling_ratio: int <= 1024 = -1",
          "Samples along a bin's side. If it is not positive, there is at least one a pixel.");
};
inline constexpr auto kSamplingRuleAttrs = [](auto& op) {
  op.With(kRatioAttr)
      .Attr("aligned: bool = true", "Whether the centre of pixel 0 is at 0.5, and not at 0.");
};
inline constexpr auto kDerivativeAttr = [](auto& op) {
  op.Attr("derivative: list(int >= 0, <= 2) == 2 = [0, 0]",
          "For gradients of higher order: the result's derivative by y1 (1) or y2 (2), then by "
          "x1 (1) or x2 (2).");
};

inline Sampler MakeSampler(SamplingRule rule, const std::vector<int64_t>& derivative) {
  return {rule, {Derivative(derivative[0]), Derivative(derivative[1])}};
}

struct AlignAttrs {
  PooledSize size;
  SamplingRule rule;
  std::vector<int64_t> derivative;

  Sampler sampler() const { return MakeSampler(rule, derivative); }
};

inline constexpr auto kAlignClauses = [](auto& op) {
  op.With(kOneMapInputs).With(kPooledSizeAttrs).With(kSamplingRuleAttrs).With(kDerivativeAttr);
};

inline constexpr auto kAlignSignature = [](auto& op) {
  op.Doc("Pools each box of a feature map to a fixed size, by the mean of bilinear samples.")
      .With(kAlignClauses)
      .Output("pooled: T[boxes, pooled_height, pooled_width, channels]");
};

// Every gradient op takes the features, if only for their shape.
inline constexpr auto kAlignGradSignature = [](auto& op) {
  op.Doc("The gradient of RoiAlign with respect to the features.")
      .With(kAlignClauses)
      .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
      .Output("features_grad: T[images, height, width, channels]");
};

inline constexpr auto kAlignBoxGradSignature = [](auto& op) {
  op.Doc("The gradient of RoiAlign with respect to the boxes.")
      .With(kAlignClauses)
      .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
      .Output("rois_grad: Tbox[boxes, 5]");
};

}  // namespace tfops::roi_align
