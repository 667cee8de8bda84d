// The signatures of the three ops, which their CPU and GPU kernels share.

#pragma once

#include <cstdint>
#include <type_traits>

#include "../common/roi_signature.h"
#include "geometry.h"

namespace tfops::roi_pool {

// `Index` is argmax's type.
template <class Index>
constexpr ArgmaxFormat kFormatOf =
    std::is_same_v<Index, uint16_t> ? ArgmaxFormat::kPixel16 : ArgmaxFormat::kPixel32;

inline constexpr auto kSharedClauses = [](auto& op) {
  op.With(kPooledSizeAttrs)
      .Attr("Targmax: type = int32", "uint16 is faster, and serves maps of up to 65535 pixels.")
      .KeepSubnormals();  // Reading them as zero would change maxima.
};

inline constexpr auto kPoolSignature = [](auto& op) {
  op.Doc("Max-pools each box of a feature map to a fixed size, as in Fast R-CNN.")
      .With(kFeaturesInput)
      .With(kRoisInput)
      .With(kScaleInput)
      .Output("pooled: T[boxes, pooled_height, pooled_width, channels]")
      .Output("argmax: Targmax[boxes, pooled_height, pooled_width, channels] if with_argmax",
              "Each maximum's pixel, y * width + x. All bits are set for a bin with no maximum.")
      .With(kSharedClauses)
      .Attr("with_argmax: bool = true");
};

inline constexpr auto kGradSignature = [](auto& op) {
  op.Doc("The gradient of RoiPool: adds each element of grad to the pixel that argmax names.")
      .Input("features_shape: int64[4]")
      .With(kRoisInput)
      .Input("argmax: Targmax[boxes, pooled_height, pooled_width, features_shape[3]]")
      .Input("grad: T[boxes, pooled_height, pooled_width, features_shape[3]]")
      .With(kScaleInput)
      .Output(
          "features_grad: "
          "T[features_shape[0], features_shape[1], features_shape[2], features_shape[3]]")
      .With(kSharedClauses);
};

inline constexpr auto kGradGradSignature = [](auto& op) {
  op.Doc("The gradient of RoiPoolGrad: picks from features the pixels that argmax names.")
      .With(kFeaturesInput)
      .With(kRoisInput)
      .Input("argmax: Targmax[boxes, pooled_height, pooled_width, channels]")
      .With(kScaleInput)
      .Output("pooled: T[boxes, pooled_height, pooled_width, channels]")
      .With(kSharedClauses);
};

}  // namespace tfops::roi_pool

// A member of `template <class Index> struct Kernels`, for every type of features and of argmax.
#define TFOPS_ROI_POOL_TYPES(function) \
  TFOPS_ROI_TYPES(Kernels<int32_t>::function), TFOPS_ROI_TYPES(Kernels<uint16_t>::function)
