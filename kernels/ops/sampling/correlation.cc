// FlowNet's correlation, which compares each pixel of one map with the nearby pixels of another.

#include <tfops/op.h>

#include <algorithm>

#include "../common/span.h"

namespace tfops::correlation {
namespace {

// A pixel is only compared with those at a multiple of `spacing` from it, which share its phase.
// The loops take one phase at a time, so that the pixels in use stay in the cache.
struct Line {
  int64_t width, channels, costs, radius, spacing;

  int64_t phases() const { return std::min(spacing, width); }
  int64_t Places(int64_t phase) const { return (width - phase + spacing - 1) / spacing; }

  // The shifts that keep a pixel inside the map, if it is at this place among those of its phase.
  Span Shifts(int64_t place, int64_t places) const {
    return {-std::min(radius, place), std::min(radius + 1, places - place)};
  }
};

}  // namespace
}  // namespace tfops::correlation

#define TFOPS_LOOPS "correlation_loops.inc"
#include <tfops/vectors.h>

namespace tfops::correlation {
namespace {

// Each row of `result` is a sum over the rows that it is compared with, divided by the channels.
// add(row, other row, shift, sums) adds one of them. Rows are counted through all images.
template <class T, class Add>
void MeanOverRows(Context& ctx, const Line& line, Out<T, 4> result, Add add) {
  if (result.size() == 0) return;
  const int64_t height = result.dim(1), size = result.dim(2) * result.dim(3);
  ctx.Shard(result.dim(0) * height, [&](int64_t start, int64_t limit) {
    for (int64_t row = start; row < limit; ++row) {
      T* sums = result.data() + row * size;
      std::fill_n(sums, size, T(0));
      const int64_t y = row % height, above = y / line.spacing;
      const int64_t below = (height - 1 - y) / line.spacing;
      const auto [first, end] = line.Shifts(above, above + 1 + below);
      for (int64_t shift = first; shift < end; ++shift) {
        add(row, row + shift * line.spacing, shift, sums);
      }
      TFOPS_DISPATCH(Divide<T>)(sums, size, line.channels);
    }
  });
}

// The index among a pixel's costs of this vertical shift, with no horizontal one.
int64_t CostIndex(const Line& line, int64_t shift) {
  return line.costs / 2 + shift * (2 * line.radius + 1);
}

template <class T>
void Correlation(Context& ctx, In<T, 4> a, In<T, 4> b, Out<T, 4> costs, int64_t radius,
                 int64_t spacing) {
  const Line line = {a.dim(2), a.dim(3), costs.dim(3), radius, spacing};
  const int64_t size = line.width * line.channels;
  MeanOverRows(ctx, line, costs, [&](int64_t row, int64_t other, int64_t shift, T* sums) {
    TFOPS_DISPATCH(CompareRows<T>)
    (line, a.data() + row * size, b.data() + other * size, sums + CostIndex(line, shift));
  });
}

// Both gradients gather, so that no two threads add to the same pixel.
template <class T>
void CorrelationGrad(Context& ctx, In<T, 4> other_map, In<T, 4> grad, Out<T, 4> map_grad,
                     int64_t radius, int64_t spacing, bool of_b) {
  const Line line = {other_map.dim(2), other_map.dim(3), grad.dim(3), radius, spacing};
  const int64_t size = line.width * line.channels, costs = line.width * line.costs;
  MeanOverRows(ctx, line, map_grad, [&](int64_t row, int64_t other, int64_t shift, T* sums) {
    // Costs are stored with the pixels of `a`, which see a pixel of `b` at the opposite shift.
    const T* weights = grad.data() + (of_b ? other * costs + CostIndex(line, -shift)
                                           : row * costs + CostIndex(line, shift));
    TFOPS_DISPATCH(AddComparedPixels<T>)
    (line, other_map.data() + other * size, weights, of_b ? spacing * line.costs - 1 : 1, sums);
  });
}

constexpr auto kSharedClauses = [](auto& op) {
  op.Attr("radius: int >= 0, <= 1024", "How many shifts there are in each direction.")
      .Attr("spacing: int >= 1, <= 65536 = 1", "The pixels from one shift to the next.")
      .Require("channels >= 1", "the maps must have at least one channel")
      .Dim("shifts = (2 * radius + 1) * (2 * radius + 1)", "one cost for each shift");
};

TFOPS_OP("TfOps>Correlation")
    .Doc("The mean over the channels of a times b, for each shift of b.")
    .Input("a: T[images, height, width, channels]")
    .Input("b: T[images, height, width, channels]")
    .With(kSharedClauses)
    .Output("costs: T[images, height, width, shifts]")
    .Cpu(TFOPS_TYPES(Correlation, float, double));

TFOPS_OP("TfOps>CorrelationGrad")
    .Doc("The gradient of Correlation with respect to one map, given the other.")
    .Input("other_map: T[images, height, width, channels]")
    .Input("grad: T[images, height, width, shifts]")
    .With(kSharedClauses)
    .Attr("of_b: bool = false", "Whether the gradient is that of b, and other_map is a.")
    .Output("map_grad: T[images, height, width, channels]")
    .Cpu(TFOPS_TYPES(CorrelationGrad, float, double));

}  // namespace
}  // namespace tfops::correlation
