// Soft dynamic time warping (Cuturi and Blondel, 2017): a smooth minimum over all the ways to align
// two sequences. The gradient is the expected alignment. soft_dtw.py runs and checks it.

#include <tfops/op.h>

#include <algorithm>
#include <cmath>
#include <limits>

template <class T, class Plain>
T SoftMin(T a, T b, T c, Plain gamma) {
  // Any shift gives the same result, so this one needs no derivative.
  const Plain least = tfops::Value(std::min({a, b, c}));
  if (std::isinf(least)) return least;
  const T sum =
      std::exp((least - a) / gamma) + std::exp((least - b) / gamma) + std::exp((least - c) / gamma);
  return least - gamma * std::log(sum);
}

template <class T>
void SoftDtw(tfops::Context& ctx, tfops::In<T, 3> cost, tfops::Out<T, 1> distance,
             tfops::Plain<T> gamma) {
  const T infinity = std::numeric_limits<T>::infinity();
  ctx.Shard(cost.dim(0), [&](int64_t start, int64_t limit) {
    const auto row = ctx.Scratch<T>(cost.dim(2));
    for (int64_t pair = start; pair < limit; ++pair) {
      row.fill(infinity);
      for (int64_t i = 0; i < cost.dim(1); ++i) {
        T left = infinity, diagonal = i == 0 ? 0 : infinity;
        for (int64_t j = 0; j < cost.dim(2); ++j) {
          left = cost(pair, i, j) + SoftMin(row(j), diagonal, left, gamma);
          diagonal = row(j);
          row(j) = left;
        }
      }
      distance(pair) = row(cost.dim(2) - 1);
    }
  });
}

TFOPS_OP("SoftDtw")
    .Input("cost: T[..., n, m]", "The cost of matching each step of one sequence with the other's")
    .Output("distance: T[...]")
    .Attr("gamma: float > 0 = 1", "Smaller values come closer to the cheapest alignment")
    .Require("n > 0 && m > 0")
    .Batched()
    .Cpu(TFOPS_DIFFERENTIABLE(SoftDtw, float, double));
