// One step of Adam (Kingma and Ba, 2015), which updates three variables in one pass over memory.

#include <tfops/state.h>

#include <cmath>

#define TFOPS_LOOPS "adam_loops.inc"
#include <tfops/vectors.h>

struct Rates {
  float beta1, beta2, epsilon;
};

template <class T>
void AdamStep(tfops::Context& ctx, tfops::InOut<T, 1> w, tfops::InOut<T, 1> m, tfops::InOut<T, 1> v,
              tfops::In<T, 1> gradient, T rate, int64_t step, Rates rates) {
  ctx.Require(step >= 1, "step is ", step, ", but the first step is 1");
  const T beta1 = rates.beta1, beta2 = rates.beta2, epsilon = rates.epsilon;
  const T alpha = rate * std::sqrt(1 - std::pow(beta2, step)) / (1 - std::pow(beta1, step));
  ctx.Shard(w.size(), [&](int64_t start, int64_t limit) {
    TFOPS_DISPATCH(AdamRun<T>)
    (w.data(), m.data(), v.data(), gradient.data(), start, limit, alpha, beta1, beta2, epsilon);
  });
}

TFOPS_OP("AdamStep")
    .Input("w: variable T[...]")
    .Input("m: variable T[...]")
    .Input("v: variable T[...]")
    .Input("gradient: T[...]")
    .Input("rate: T[]")
    .Input("step: int64[]")
    .Attr("beta1: float >= 0, < 1 = 0.9")
    .Attr("beta2: float >= 0, < 1 = 0.999")
    .Attr("epsilon: float >= 0 = 1e-7")
    .Cpu(TFOPS_TYPES(AdamStep, float, double));
