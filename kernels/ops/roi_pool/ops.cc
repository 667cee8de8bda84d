// ROI pooling and its gradients on the CPU. Boxes differ in size, so the work is sharded unevenly.

#include <optional>

#include "checks.h"
#include "passes.h"
#include "signatures.h"

namespace tfops::roi_pool {
namespace {

template <class Real>
Geometry<Real> Check(Context& ctx, const RoiCall<Real>& call, ArgmaxFormat format) {
  const Geometry<Real> g = {call, format};
  FailOn(ctx, ProblemWithCall(g));
  return g;
}

template <class T>
void RunPool(Context& ctx, const Geometry<Wide<T>>& g, const T* features, Out<T, 4> pooled,
             void* argmax) {
  if (pooled.size() == 0) return;
  const ForwardPass<T> pass(g, features, pooled.data(), argmax);
  ctx.ShardUneven(pass.units(), pass.cycles_per_unit(),
                  [&](int64_t start, int64_t limit) { pass.Run(start, limit); });
}

template <class T>
void RunGrad(Context& ctx, const Geometry<Wide<T>>& g, const void* argmax, const T* grad,
             Out<T, 4> features_grad) {
  if (features_grad.size() == 0) return FailOn(ctx, ProblemWithArgmax(g, argmax));
  const GradientPass<T> pass(g, grad, argmax, features_grad.data(), ctx.Threads());
  ctx.ShardUneven(pass.units(), pass.cycles_per_unit(), [&](int64_t start, int64_t limit) {
    const auto scratch = ctx.Scratch<Wide<T>>(pass.scratch_size());
    if (!pass.Run(start, limit, scratch.data())) FailOn(ctx, ProblemWithArgmax(g, argmax));
  });
}

template <class T>
void RunGradGrad(Context& ctx, const Geometry<Wide<T>>& g, const T* features, const void* argmax,
                 Out<T, 4> pooled) {
  if (pooled.size() == 0) return;
  ctx.ShardUneven(g.strips(), 10 * g.strip_size(), [&](int64_t start, int64_t limit) {
    if (!Arithmetic<T>::Gather(g, features, argmax, pooled.data(), {start, limit})) {
      FailOn(ctx, ProblemWithArgmax(g, argmax));
    }
  });
}

// Both types of argmax share the functions above, which halves the code to compile.
template <class Index>
struct Kernels {
  // A graph always sets with_argmax, to stay differentiable. `argmax` is still empty, and costs
  // nothing, if the graph does not read it.
  template <class T>
  static void Pool(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                   Out<T, 4> pooled, std::optional<Out<Index, 4>> argmax, PooledSize size,
                   bool /*with_argmax*/) {
    const auto g = Check(ctx, DescribeCall(features, rois, scale, size), kFormatOf<Index>);
    RunPool(ctx, g, features.data(), pooled, argmax ? argmax->data() : nullptr);
  }

  template <class T>
  static void Grad(Context& ctx, In<int64_t, 1> /*features_shape*/, In<Wide<T>, 2> rois,
                   In<Index, 4> argmax, In<T, 4> grad, Wide<T> scale, Out<T, 4> features_grad,
                   PooledSize size) {
    const auto g = Check(ctx, DescribeCall(features_grad, rois, scale, size), kFormatOf<Index>);
    RunGrad(ctx, g, argmax.data(), grad.data(), features_grad);
  }

  template <class T>
  static void GradGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, In<Index, 4> argmax,
                       Wide<T> scale, Out<T, 4> pooled, PooledSize size) {
    const auto g = Check(ctx, DescribeCall(features, rois, scale, size), kFormatOf<Index>);
    RunGradGrad(ctx, g, features.data(), argmax.data(), pooled);
  }
};

TFOPS_OP("TfOps>RoiPool").With(kPoolSignature).Cpu(TFOPS_ROI_POOL_TYPES(Pool));
TFOPS_OP("TfOps>RoiPoolGrad").With(kGradSignature).Cpu(TFOPS_ROI_POOL_TYPES(Grad));
TFOPS_OP("TfOps>RoiPoolGradGrad").With(kGradGradSignature).Cpu(TFOPS_ROI_POOL_TYPES(GradGrad));

}  // namespace
}  // namespace tfops::roi_pool
