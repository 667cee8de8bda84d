// y = x / sqrt(1 + (x / limit)^2), and its gradient. Replace the arithmetic with your own.

#pragma once

#include <tfops/op.h>

#include <cmath>

// The CPU and the GPU share these two.
template <class T>
TFOPS_HOST_DEVICE T Squash(T x, T limit) {
  return x / std::hypot(T(1), x / limit);
}

template <class T>
TFOPS_HOST_DEVICE T Slope(T x, T limit) {
  const T root = std::hypot(T(1), x / limit);
  return 1 / (root * root * root);
}

// The launchers, which my_op.cu defines.
template <class T>
void ForwardOnGpu(tfops::GpuContext& ctx, tfops::In<T, 1> x, tfops::Out<T, 1> y, T limit);

template <class T>
void BackwardOnGpu(tfops::GpuContext& ctx, tfops::In<T, 1> x, tfops::In<T, 1> dy,
                   tfops::Out<T, 1> dx, T limit);
