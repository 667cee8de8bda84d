// The GPU kernels. Where there is no nvcc, the op builds without this file.

#include "my_op.h"

template <class T>
void ForwardOnGpu(tfops::GpuContext& ctx, tfops::In<T, 1> x, tfops::Out<T, 1> y, T limit) {
  // For a __global__ function of your own: Kernel<<<blocks, threads, 0, ctx.stream()>>>(x, y).
  ctx.ForEach(x.size(), [=] __device__(int64_t i) { y(i) = Squash(x(i), limit); });
}

template <class T>
void BackwardOnGpu(tfops::GpuContext& ctx, tfops::In<T, 1> x, tfops::In<T, 1> dy,
                   tfops::Out<T, 1> dx, T limit) {
  ctx.ForEach(x.size(), [=] __device__(int64_t i) { dx(i) = dy(i) * Slope(x(i), limit); });
}

// One line for each type that .Gpu names.
template decltype(ForwardOnGpu<float>) ForwardOnGpu<float>;
template decltype(ForwardOnGpu<double>) ForwardOnGpu<double>;
template decltype(BackwardOnGpu<float>) BackwardOnGpu<float>;
template decltype(BackwardOnGpu<double>) BackwardOnGpu<double>;
