// Loops as an author first writes them, with no vector code.

#include <tfops/op.h>

template <class T>
void Polynomial(tfops::Context& ctx, tfops::In<T, 1> x, tfops::Out<T, 1> y) {
  ctx.Shard(y.size(), [&](int64_t start, int64_t limit) {
    for (int64_t i = start; i < limit; ++i) {
      const tfops::Wide<T> v = x(i);
      tfops::Wide<T> sum = 0.125f;
      for (int power = 7; power > 0; --power) sum = sum * v + 1.f / power;
      y(i) = sum;
    }
  });
}

template <class T>
void Blend(tfops::Context& ctx, tfops::In<T, 1> a, tfops::In<T, 1> b, tfops::Out<T, 1> y) {
  ctx.Shard(y.size(), [&](int64_t start, int64_t limit) {
    for (int64_t i = start; i < limit; ++i) y(i) = a(i) > 0 ? 0.25f * a(i) + b(i) : 0.5f * b(i);
  });
}

template <class T>
void Blur(tfops::Context& ctx, tfops::In<T, 2> x, tfops::Out<T, 2> y) {
  ctx.Shard(y.dim(0), [&](int64_t start, int64_t limit) {
    for (int64_t row = start; row < limit; ++row)
      for (int64_t column = 0; column < y.dim(1); ++column) {
        tfops::Wide<T> sum = 0;
        for (int down = 0; down < 3; ++down)
          for (int across = 0; across < 3; ++across) sum += x(row + down, column + across);
        y(row, column) = sum / 9;
      }
  });
}

// The order of the additions is fixed, so no compiler can do them in vectors.
template <class T>
void RowNorms(tfops::Context& ctx, tfops::In<T, 2> x, tfops::Out<T, 1> y) {
  ctx.Shard(y.size(), [&](int64_t start, int64_t limit) {
    for (int64_t row = start; row < limit; ++row) {
      tfops::Wide<T> sum = 0;
      for (int64_t column = 0; column < x.dim(1); ++column) sum += x(row, column) * x(row, column);
      y(row) = tfops::sqrt(sum);
    }
  });
}

#define FOR_EACH_TYPE(function) TFOPS_TYPES(function, float, tfops::Float16, tfops::BFloat16)

TFOPS_OP("Polynomial")
    .Input("x: T[n]")
    .Output("y: T[n]")
    .Cpu(TFOPS_DIFFERENTIABLE(Polynomial, float),
         TFOPS_TYPES(Polynomial, tfops::Float16, tfops::BFloat16));
TFOPS_OP("Blend").Input("a: T[n]").Input("b: T[n]").Output("y: T[n]").Cpu(FOR_EACH_TYPE(Blend));
TFOPS_OP("Blur").Input("x: T[h, w]").Output("y: T[h - 2, w - 2]").Cpu(FOR_EACH_TYPE(Blur));
TFOPS_OP("RowNorms").Input("x: T[h, w]").Output("y: T[h]").Cpu(FOR_EACH_TYPE(RowNorms));
