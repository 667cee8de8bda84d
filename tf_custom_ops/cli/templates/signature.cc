// y = x / sqrt(1 + (x / limit)^2). Replace the arithmetic with your own, and the gradient follows.

#include <tfops/op.h>

#include <cmath>

template <class T>
void Forward(tfops::Context& ctx, tfops::In<T, 1> x, tfops::Out<T, 1> y, T limit) {
  ctx.Shard(x.size(), [&](int64_t start, int64_t end) {
    for (int64_t i = start; i < end; ++i) y(i) = x(i) / std::hypot(T(1), x(i) / limit);
  });
}

TFOPS_OP("MyOp")
    .Doc("Squashes x smoothly into the range from -limit to limit.")
    .Input("x: T[...]")
    .Output("y: T[...]")
    .Attr("limit: float > 0 = 1")
    .Batched()  // Remove this if a result depends on other elements of x.
    .Cpu(TFOPS_DIFFERENTIABLE(Forward, float, double));
