// GPU kernels for the ops of ops.cc. tfops.ops.enable_gpu builds them into a separate library.
// Compile with --fmad=false, because a fused product could move a bin's border by a pixel.

#include <optional>

#include "../common/gpu/launch.h"
#include "checks.h"
#include "gpu.h"
#include "signatures.h"

namespace tfops::roi_pool {
namespace {

template <class Index>
struct Kernels {
  template <class T, class Real>
  static Geometry<Real> Check(GpuContext& ctx, View<T, 4> map, In<Real, 2> rois, Real scale,
                              PooledSize size) {
    const Geometry<Real> g = {CheckCall(ctx, map, rois, scale, size), kFormatOf<Index>};
    FailOn(ctx, ProblemWithMapSize(g));
    return g;
  }

  template <class T>
  static void Pool(GpuContext& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                   Out<T, 4> pooled, std::optional<Out<Index, 4>> argmax, PooledSize size,
                   bool /*with_argmax*/) {
    Launchers<T>::Forward(ContextQueue(ctx), Check(ctx, features, rois, scale, size),
                          features.data(), pooled.data(), argmax ? argmax->data() : nullptr);
  }

  template <class T>
  static void Grad(GpuContext& ctx, In<int64_t, 1> /*features_shape*/, In<Wide<T>, 2> rois,
                   In<Index, 4> argmax, In<T, 4> grad, Wide<T> scale, Out<T, 4> features_grad,
                   PooledSize size) {
    Launchers<T>::Gradient(ContextQueue(ctx), Check(ctx, features_grad, rois, scale, size),
                           grad.data(), argmax.data(), features_grad.data());
  }

  template <class T>
  static void GradGrad(GpuContext& ctx, In<T, 4> features, In<Wide<T>, 2> rois, In<Index, 4> argmax,
                       Wide<T> scale, Out<T, 4> pooled, PooledSize size) {
    Launchers<T>::Gather(ContextQueue(ctx), Check(ctx, features, rois, scale, size),
                         features.data(), argmax.data(), pooled.data());
  }
};

TFOPS_KERNELS("TfOps>RoiPool").With(kPoolSignature).Gpu(TFOPS_ROI_POOL_TYPES(Pool));
TFOPS_KERNELS("TfOps>RoiPoolGrad").With(kGradSignature).Gpu(TFOPS_ROI_POOL_TYPES(Grad));
TFOPS_KERNELS("TfOps>RoiPoolGradGrad").With(kGradGradSignature).Gpu(TFOPS_ROI_POOL_TYPES(GradGrad));

}  // namespace
}  // namespace tfops::roi_pool
