// The overlap of every pair from two sets of rotated boxes, and its gradient. Matched pairs are a
// batch of sets with one box each.

#include <tfops/op.h>

#include <algorithm>
#include <cstdint>

#include "../common/span.h"
#include "iou_gradient.h"
#include "overlap.h"

namespace tfops::rotated {
namespace {

constexpr int64_t kStripColumns = 1024;

template <class T>
void Iou(Context& ctx, In<T, 3> a, In<T, 3> b, Out<T, 3> iou) {
  if (iou.size() == 0) return;
  const int64_t rows = a.dim(1), columns = b.dim(1), count = b.dim(0) * columns;
  const auto boxes = ctx.Scratch<Box>(count);
  const auto edges = ctx.Scratch<double>(4, count);
  ctx.Shard(count, [&](int64_t start, int64_t limit) {
    for (int64_t i = start; i < limit; ++i) {
      boxes(i) = Box::From(&b[i * kBoxColumns]);
      const Bounds bounds = boxes(i).bounds();
      edges(0, i) = bounds.left;
      edges(1, i) = bounds.right;
      edges(2, i) = bounds.top;
      edges(3, i) = bounds.bottom;
    }
  });
  const BoundsColumns all_bounds = {&edges(0, 0), &edges(1, 0), &edges(2, 0), &edges(3, 0)};

  // The unit is a part of a row, so that a few long rows are shared among the threads too.
  const int64_t strips = DivideUp(columns, kStripColumns);
  ctx.Shard(a.dim(0) * rows * strips, [&](int64_t start, int64_t limit) {
    int64_t near[kStripColumns];
    double overlaps[kStripColumns];
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t row = unit / strips, first = row / rows * columns;
      const Span strip = PartOf({first, first + columns}, kStripColumns, unit % strips);
      const Box box = Box::From(&a[row * kBoxColumns]);
      const int64_t found = FindNear(box.bounds(), all_bounds, strip.begin, strip.end, near);
      Overlaps(box, boxes.data(), near, found, overlaps);
      T* results = &iou[row * columns + strip.begin - first];
      std::fill_n(results, strip.size(), 0);
      for (int64_t i = 0; i < found; ++i) results[near[i] - strip.begin] = overlaps[i];
    }
  });
}

// The overlaps of one box with a set of others, and their gradients. Both are `step` apart.
template <class T>
struct Pairs {
  const T *others, *iou, *iou_grad;
  int64_t count, step;
};

template <class T>
void BoxGradient(const T* row, const Pairs<T>& pairs, T* row_grad) {
  using Number = Like<T, double>;
  const auto box = MovingBox<Number>::From(row);
  Number sums[kBoxColumns] = {};
  for (int64_t i = 0; i < pairs.count; ++i) {
    const T& iou = pairs.iou[i * pairs.step];
    if (iou == 0) continue;
    const T& weight = pairs.iou_grad[i * pairs.step];
    // A pair that the loss leaves out adds nothing, even if it is NaN. Higher orders need the
    // slope by a weight of zero.
    if (weight == 0 && (!kRecords<T> || std::isnan(iou))) continue;
    const auto other = MovingBox<Number>::From(pairs.others + i * kBoxColumns);
    AddSlopes<Number>(box, other, iou, weight, sums);
  }
  for (int column = 0; column < kBoxColumns; ++column) {
    const bool is_negative_side = (column == 2 || column == 3) && row[column] < 0;
    row_grad[column] = is_negative_side ? -sums[column] : sums[column];
  }
}

// The unit is a box of either set, which sums over its own row or column of the overlaps.
template <class T>
void IouGrad(Context& ctx, In<T, 3> a, In<T, 3> b, In<T, 3> iou, In<T, 3> iou_grad,
             Out<T, 3> a_grad, Out<T, 3> b_grad) {
  if (iou.size() == 0) {
    a_grad.fill(0);
    b_grad.fill(0);
    return;
  }
  const int64_t rows = a.dim(1), columns = b.dim(1);
  ctx.ShardUneven(a.dim(0) * (rows + columns), [&](int64_t start, int64_t limit) {
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t set = unit / (rows + columns), i = unit % (rows + columns), j = i - rows;
      if (i < rows) {
        const Pairs<T> row = {&b(set, 0, 0), &iou(set, i, 0), &iou_grad(set, i, 0), columns, 1};
        BoxGradient(&a(set, i, 0), row, &a_grad(set, i, 0));
      } else {
        const Pairs<T> column = {&a(set, 0, 0), &iou(set, 0, j), &iou_grad(set, 0, j), rows,
                                 columns};
        BoxGradient(&b(set, j, 0), column, &b_grad(set, j, 0));
      }
    }
  });
}

constexpr auto kTwoSets = [](auto& op) {
  op.Input("a: T[..., n, 5]", "Centre x, centre y, width, height, angle in radians.")
      .Input("b: T[..., m, 5]")
      .KeepSubnormals()
      .Batched();
};

TFOPS_OP("TfOps>RotatedIou")
    .Doc("The intersection over union of every pair from two sets of rotated boxes.")
    .With(kTwoSets)
    .Output("iou: T[..., n, m]")
    .Gradient("TfOps>RotatedIouGrad")
    .Cpu(TFOPS_TYPES(Iou, float, double));

TFOPS_OP("TfOps>RotatedIouGrad")
    .Doc("The gradient of RotatedIou with respect to both sets of boxes.")
    .With(kTwoSets)
    .Input("iou: T[..., n, m]")
    .Input("iou_grad: T[..., n, m]")
    .Output("a_grad: T[..., n, 5]")
    .Output("b_grad: T[..., m, 5]")
    .Cpu(TFOPS_DIFFERENTIABLE(IouGrad, float, double));

}  // namespace
}  // namespace tfops::rotated
