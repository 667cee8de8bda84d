// The ops and their CPU kernels. The arithmetic is in my_op.h.

#include "my_op.h"

template <class T>
void Forward(tfops::Context& ctx, tfops::In<T, 1> x, tfops::Out<T, 1> y, T limit) {
  ctx.Shard(x.size(), [&](int64_t start, int64_t end) {
    for (int64_t i = start; i < end; ++i) y(i) = Squash(x(i), limit);
  });
}

TFOPS_OP("MyOp")
    .Doc("Squashes x smoothly into the range from -limit to limit.")
    .Input("x: T[...]")
    .Output("y: T[...]")
    .Attr("limit: float > 0 = 1")
    .Batched()             // Remove this if a result depends on other elements of x.
    .Gradient("MyOpGrad")  // A derived gradient would run only on the CPU.
    .Cpu(TFOPS_TYPES(Forward, float, double))
    .Gpu(TFOPS_TYPES(ForwardOnGpu, float, double));

template <class T>
void Backward(tfops::Context& ctx, tfops::In<T, 1> x, tfops::In<T, 1> dy, tfops::Out<T, 1> dx,
              T limit) {
  ctx.Shard(x.size(), [&](int64_t start, int64_t end) {
    for (int64_t i = start; i < end; ++i) dx(i) = dy(i) * Slope(x(i), limit);
  });
}

TFOPS_OP("MyOpGrad")
    .Doc("The gradient of MyOp.")
    .Input("x: T[...]")
    .Input("dy: T[...]")
    .Output("dx: T[...]")
    .Attr("limit: float > 0")
    .Batched()
    .Cpu(TFOPS_TYPES(Backward, float, double))
    .Gpu(TFOPS_TYPES(BackwardOnGpu, float, double));
