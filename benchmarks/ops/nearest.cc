// Each point's squared distance to the nearest of some others, written in two ways.

#include <tfops/op.h>

#include <limits>

// This one records every candidate.
template <class T>
void Nearest(tfops::Context& ctx, tfops::In<T, 3> a, tfops::In<T, 3> b, tfops::Out<T, 2> distance) {
  ctx.Shard(distance.size(), [&](int64_t start, int64_t limit) {
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t n = unit / a.dim(1), i = unit % a.dim(1);
      T best = std::numeric_limits<T>::infinity();
      for (int64_t j = 0; j < b.dim(1); ++j) {
        T sum = 0;
        for (int k = 0; k < a.dim(2); ++k)
          sum += (a(n, i, k) - b(n, j, k)) * (a(n, i, k) - b(n, j, k));
        if (sum < best) best = sum;
      }
      distance(n, i) = best;
    }
  });
}

// This one searches on plain numbers, and records only the winner.
template <class T>
void Search(tfops::Context& ctx, tfops::In<T, 3> a, tfops::In<T, 3> b, tfops::Out<T, 2> distance) {
  ctx.Shard(distance.size(), [&](int64_t start, int64_t limit) {
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t n = unit / a.dim(1), i = unit % a.dim(1);
      const auto measure = [&](int64_t j, auto read) {
        const auto x = read(a(n, i, 0)) - read(b(n, j, 0)), y = read(a(n, i, 1)) - read(b(n, j, 1));
        const auto z = read(a(n, i, 2)) - read(b(n, j, 2));
        return x * x + y * y + z * z;
      };
      auto best = std::numeric_limits<tfops::Plain<T>>::infinity();
      int64_t winner = 0;
      for (int64_t j = 0; j < b.dim(1); ++j) {
        const auto sum = measure(j, [](T x) { return tfops::Value(x); });
        if (sum < best) best = sum, winner = j;
      }
      distance(n, i) = measure(winner, [](T x) { return x; });
    }
  });
}

template <class T>
void Chamfer(tfops::Context& ctx, tfops::In<T, 3> a, tfops::In<T, 3> b, tfops::Out<T, 2> distance,
             tfops::Out<T, 2> reverse) {
  Nearest<T>(ctx, a, b, distance);
  Nearest<T>(ctx, b, a, reverse);
}

constexpr auto kClauses = [](auto& op) {
  op.Input("a: T[batch, n, 3]").Input("b: T[batch, m, 3]").Output("distance: T[batch, n]");
  op.Require("m > 0");
};

TFOPS_OP("Nearest").With(kClauses).Cpu(TFOPS_DIFFERENTIABLE(Nearest, float));
TFOPS_OP("Search").With(kClauses).Cpu(TFOPS_DIFFERENTIABLE(Search, float));
TFOPS_OP("Chamfer")
    .With(kClauses)
    .Output("reverse: T[batch, m]")
    .Cpu(TFOPS_DIFFERENTIABLE(Chamfer, float));
