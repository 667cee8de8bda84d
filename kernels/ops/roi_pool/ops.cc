// ROI pooling and its gradients on the CPU. Boxes differ in size, so the work is sharded unevenly.

#include <optional>

#include "checks.h"
#include "passes.h"
#include "signatures.h"

namespace tfops::roi_pool {
namespace {

template <class Index>
struct Kernels {
  template <class T, class Real>
  static Geometry<Real> Check(Context& ctx, View<T, 4> map, In<Real, 2> rois, Real scale,
                              PooledSize size) {
    const Geometry<Real> g = {DescribeCall(map, rois, scale, size), kFormatOf<Index>};
    FailOn(ctx, ProblemWithCall(g));
    return g;
  }

  // A graph always sets with_argmax, to stay differentiable. `argmax` is still empty, and costs
  // nothing, if the graph does not read it.
  template <class T>
  static void Pool(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                   Out<T, 4> pooled, std::optional<Out<Index, 4>> argmax, PooledSize size,
                   bool /*with_argmax*/) {
    const auto g = Check(ctx, features, rois, scale, size);
    if (pooled.size() == 0) return;
    const ForwardPass<T> pass(g, features.data(), pooled.data(), argmax ? argmax->data() : nullptr);
    ctx.ShardUneven(pass.units(), pass.cycles_per_unit(),
                    [&](int64_t start, int64_t limit) { pass.Run(start, limit); });
  }

  template <class T>
  static void Grad(Context& ctx, In<int64_t, 1> /*features_shape*/, In<Wide<T>, 2> rois,
                   In<Index, 4> argmax, In<T, 4> grad, Wide<T> scale, Out<T, 4> features_grad,
                   PooledSize size) {
    const auto g = Check(ctx, features_grad, rois, scale, size);
    const auto check_argmax = [&] { FailOn(ctx, ProblemWithArgmax<T>(g, argmax.data())); };
    if (features_grad.size() == 0) return check_argmax();
    const GradientPass<T> pass(g, grad.data(), argmax.data(), features_grad.data(), ctx.Threads());
    ctx.ShardUneven(pass.units(), pass.cycles_per_unit(), [&](int64_t start, int64_t limit) {
      const auto scratch = ctx.Scratch<Wide<T>>(pass.scratch_size());
      if (!pass.Run(start, limit, scratch.data())) check_argmax();
    });
  }

  template <class T>
  static void GradGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, In<Index, 4> argmax,
                       Wide<T> scale, Out<T, 4> pooled, PooledSize size) {
    const auto g = Check(ctx, features, rois, scale, size);
    if (pooled.size() == 0) return;
    ctx.ShardUneven(g.strips(), 10 * g.strip_size(), [&](int64_t start, int64_t limit) {
      if (!Arithmetic<T>::Gather(g, features.data(), argmax.data(), pooled.data(),
                                 {start, limit})) {
        FailOn(ctx, ProblemWithArgmax<T>(g, argmax.data()));
      }
    });
  }
};

TFOPS_OP("TfOps>RoiPool").With(kPoolSignature).Cpu(TFOPS_ROI_POOL_TYPES(Pool));
TFOPS_OP("TfOps>RoiPoolGrad").With(kGradSignature).Cpu(TFOPS_ROI_POOL_TYPES(Grad));
TFOPS_OP("TfOps>RoiPoolGradGrad").With(kGradGradSignature).Cpu(TFOPS_ROI_POOL_TYPES(GradGrad));

}  // namespace
}  // namespace tfops::roi_pool
