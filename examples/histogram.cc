// Counts values in equal bins between the least and the greatest, as numpy.histogram does.

#include <tfops/reduce.h>

#include <algorithm>
#include <cmath>

template <class T>
void Histogram(tfops::Context& ctx, tfops::In<T, 1> x, tfops::Out<int64_t, 1> counts,
               tfops::Out<double, 1> edges, int64_t bins) {
  const auto value = [&](int64_t i) -> double { return x(i); };
  double low = x.size() ? tfops::Min(ctx, x.size(), value) : 0;
  double high = x.size() ? tfops::Max(ctx, x.size(), value) : 1;
  if (low == high) low -= 0.5, high += 0.5;
  const double width = (high - low) / bins;
  ctx.Require(std::isnormal(width), "no bins fit values from ", low, " to ", high);
  for (int64_t bin = 0; bin < bins; ++bin) edges(bin) = low + bin * width;
  edges(bins) = high;

  const auto bin_of = [&](int64_t i) {
    // Rounding may put a value that is at an edge into the bin beside its own.
    const int64_t bin = std::min<int64_t>((value(i) - low) / width, bins - 1);
    return bin - (value(i) < edges(bin)) + (bin < bins - 1 && value(i) >= edges(bin + 1));
  };
  counts.fill(0);
  tfops::ScatterAdd(ctx, counts, x.size(), bin_of, [](int64_t) { return 1; });
}

TFOPS_OP("Histogram")
    .Input("x: T[...]")
    .Output("counts: int64[bins]")
    .Output("edges: double[bins + 1]")
    .Attr("bins: int >= 1 = 10")
    .Cpu(TFOPS_TYPES(Histogram, float, double));
