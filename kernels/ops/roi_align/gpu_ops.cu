// GPU kernels for RoiAlign and its gradients. tfops.ops.enable_gpu builds them into a separate
// library. Compile with --fmad=false, because a fused product could move a sample over a border,
// and with --ftz=true, for the reason in subnormals.h.

#include "../common/gpu/launch.h"
#include "gpu.h"
#include "signatures.h"

namespace tfops::roi_align {
namespace {

template <class T>
void Align(GpuContext& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale, Out<T, 4> pooled,
           const AlignAttrs& attrs) {
  Launchers<T>::Forward(ContextQueue(ctx), CheckCall(ctx, features, rois, scale, attrs.size),
                        attrs.sampler(), features.data(), pooled.data());
}

template <class T>
void Grad(GpuContext& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale, In<T, 4> grad,
          Out<T, 4> features_grad, const AlignAttrs& attrs) {
  Launchers<T>::Gradient(ContextQueue(ctx), CheckCall(ctx, features, rois, scale, attrs.size),
                         attrs.sampler(), grad.data(), features_grad.data());
}

template <class T>
void BoxGrad(GpuContext& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale, In<T, 4> grad,
             Out<Wide<T>, 2> rois_grad, const AlignAttrs& attrs) {
  Launchers<T>::BoxGradient(ContextQueue(ctx), CheckCall(ctx, features, rois, scale, attrs.size),
                            attrs.sampler(), features.data(), grad.data(), rois_grad.data());
}

TFOPS_KERNELS("TfOps>RoiAlign").With(kAlignSignature).Gpu(TFOPS_ROI_TYPES(Align));
TFOPS_KERNELS("TfOps>RoiAlignGrad").With(kAlignGradSignature).Gpu(TFOPS_ROI_TYPES(Grad));
TFOPS_KERNELS("TfOps>RoiAlignBoxGrad").With(kAlignBoxGradSignature).Gpu(TFOPS_ROI_TYPES(BoxGrad));

}  // namespace
}  // namespace tfops::roi_align
