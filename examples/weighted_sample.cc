// Draws indices with replacement, each with a probability in proportion to its weight.

#include <tfops/random.h>

#include <algorithm>
#include <cmath>

template <class T>
void WeightedSample(tfops::Context& ctx, tfops::In<T, 2> weights, tfops::Random random,
                    tfops::Out<int64_t, 2> indices, int64_t count) {
  ctx.Shard(weights.dim(0), [&](int64_t start, int64_t limit) {
    const auto sums = ctx.Scratch<double>(weights.dim(1));
    for (int64_t row = start; row < limit; ++row) {
      double total = 0;
      for (int64_t i = 0; i < sums.size(); ++i) {
        ctx.Require(weights(row, i) >= 0, "a weight in row ", row, " is ", weights(row, i));
        sums(i) = total += weights(row, i);
      }
      ctx.Require(std::isnormal(total), "the weights in row ", row, " sum to ", total);

      tfops::RandomStream stream = random.For(row);
      for (int64_t k = 0; k < count; ++k) {
        const double point = stream.Uniform<double>() * total;
        indices(row, k) = std::upper_bound(sums.begin(), sums.end() - 1, point) - sums.begin();
      }
    }
  });
}

TFOPS_OP("WeightedSample")
    .Input("weights: T[..., n]")
    .Input("seed: random")
    .Output("indices: int64[..., count]")
    .Attr("count: int >= 0 = 1")
    .Cpu(TFOPS_TYPES(WeightedSample, float, double));
