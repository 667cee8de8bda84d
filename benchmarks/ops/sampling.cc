// Bilinear sampling as a new author writes it. With BY_HAND, it has that author's gradient kernel.

#include <tfops/op.h>

#include <cmath>

template <class T>
void Sample(tfops::Context& ctx, tfops::In<T, 4> x, tfops::In<T, 4> grid, tfops::Out<T, 4> y) {
  const int64_t height = x.dim(1), width = x.dim(2), channels = x.dim(3);
  ctx.Shard(y.dim(0) * y.dim(1), [&](int64_t start, int64_t limit) {
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t n = unit / y.dim(1), i = unit % y.dim(1);
      for (int64_t j = 0; j < y.dim(2); ++j) {
        const T across = (grid(n, i, j, 0) * width + width - 1) / 2;
        const T down = (grid(n, i, j, 1) * height + height - 1) / 2;
        const int64_t left = std::floor(tfops::Value(across)), top = std::floor(tfops::Value(down));
        for (int64_t c = 0; c < channels; ++c) y(n, i, j, c) = 0;
        for (int64_t row = top; row <= top + 1; ++row)
          for (int64_t column = left; column <= left + 1; ++column) {
            if (row < 0 || row >= height || column < 0 || column >= width) continue;
            const T weight = (1 - std::abs(across - column)) * (1 - std::abs(down - row));
            for (int64_t c = 0; c < channels; ++c) y(n, i, j, c) += weight * x(n, row, column, c);
          }
      }
    }
  });
}

TFOPS_OP("Sample")
    .Input("x: T[n, h, w, c]")
    .Input("grid: T[n, rows, columns, 2]")
    .Output("y: T[n, rows, columns, c]")
#ifndef BY_HAND
    .Cpu(TFOPS_DIFFERENTIABLE(Sample, float, double));
#else
    .Gradient("SampleGrad")
    .Cpu(TFOPS_TYPES(Sample, float, double));

// Points scatter into their image, so a unit is a whole image.
template <class T>
void SampleGrad(tfops::Context& ctx, tfops::In<T, 4> x, tfops::In<T, 4> grid, tfops::In<T, 4> dy,
                tfops::Out<T, 4> dx, tfops::Out<T, 4> dgrid) {
  const int64_t height = x.dim(1), width = x.dim(2), channels = x.dim(3);
  dx.fill(0);
  ctx.Shard(x.dim(0), [&](int64_t start, int64_t limit) {
    for (int64_t unit = start * dy.dim(1); unit < limit * dy.dim(1); ++unit) {
      const int64_t n = unit / dy.dim(1), i = unit % dy.dim(1);
      for (int64_t j = 0; j < dy.dim(2); ++j) {
        const T across = (grid(n, i, j, 0) * width + width - 1) / 2;
        const T down = (grid(n, i, j, 1) * height + height - 1) / 2;
        const int64_t left = std::floor(across), top = std::floor(down);
        T by_across = 0, by_down = 0;
        for (int64_t row = top; row <= top + 1; ++row)
          for (int64_t column = left; column <= left + 1; ++column) {
            if (row < 0 || row >= height || column < 0 || column >= width) continue;
            const T wx = 1 - std::abs(across - column), wy = 1 - std::abs(down - row);
            for (int64_t c = 0; c < channels; ++c) {
              dx(n, row, column, c) += wx * wy * dy(n, i, j, c);
              by_across += (column == left ? -wy : wy) * x(n, row, column, c) * dy(n, i, j, c);
              by_down += (row == top ? -wx : wx) * x(n, row, column, c) * dy(n, i, j, c);
            }
          }
        dgrid(n, i, j, 0) = by_across * width / 2;
        dgrid(n, i, j, 1) = by_down * height / 2;
      }
    }
  });
}

TFOPS_OP("SampleGrad")
    .Input("x: T[n, h, w, c]")
    .Input("grid: T[n, rows, columns, 2]")
    .Input("dy: T[n, rows, columns, c]")
    .Output("dx: T[n, h, w, c]")
    .Output("dgrid: T[n, rows, columns, 2]")
    .Cpu(TFOPS_TYPES(SampleGrad, float, double));
#endif
