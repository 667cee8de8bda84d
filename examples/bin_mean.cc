// An op in one file: the mean of each run of `width` columns.

#include <tfops/op.h>

template <class T>
void BinMean(tfops::Context& ctx, tfops::In<T, 2> x, tfops::Out<T, 2> y, int64_t width) {
  ctx.Shard(y.dim(0), [&](int64_t start, int64_t limit) {
    for (int64_t row = start; row < limit; ++row)
      for (int64_t bin = 0; bin < y.dim(1); ++bin) {
        T sum = 0;
        for (int64_t k = 0; k < width; ++k) sum += x(row, bin * width + k);
        y(row, bin) = sum / width;
      }
  });
}

TFOPS_OP("BinMean")
    .Input("x: T[rows, cols]")
    .Output("y: T[rows, cols / width]")
    .Attr("width: int >= 1")
    .Require("cols % width == 0")
    .Cpu(TFOPS_TYPES(BinMean, float, double));
