// The gradient of RoIAlign with respect to its rotated boxes. It treats the number of samples as
// fixed. Its own gradients are derived.

#include <tfops/op.h>

#include <cmath>
#include <cstdint>
#include <vector>

#include "../common/sampling.h"
#include "align_signature.h"
#include "samples.h"

namespace tfops::rotated {
namespace {

template <class T>
Like<T, double> Dot(const T* a, const T* b, int64_t count) {
  if constexpr (kRecords<T>) {
    Like<T, double> sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
  } else {
    return sampling::Sampling<T>::Dot(a, b, count);
  }
}

// How far a sample moves along a side as that side grows by one.
double Movement(const SampledSide& side, int64_t sample) {
  return side.is_widened ? 0 : (sample + 0.5) / side.total - 0.5;
}

template <class T>
void BoxGradient(const SampledBox& box, In<T, 4> features, const T* roi, double scale,
                 In<T, 4> grad, T* roi_grad) {
  using Number = Like<T, double>;
  // These are zero, and carry the derivatives of the scaled x, y, width and height.
  Number moved[4];
  for (int i = 0; i < 4; ++i) moved[i] = (roi[1 + i] - Value(roi[1 + i])) * scale;
  const Number angle = roi[5], cos = std::cos(angle), sin = std::sin(angle);
  Number sums[5] = {};

  for (int64_t bin = 0; bin < grad.dim(1) * grad.dim(2); ++bin) {
    const int64_t row = bin / grad.dim(2), column = bin % grad.dim(2);
    box.ForEachSample(row, column, [&](const Sample& sample) {
      const Neighbours &y = sample.y, &x = sample.x;
      Number pixels[2][2];
      for (int corner = 0; corner < 4; ++corner) {
        const T* pixel = &features(box.image, y.first + (corner / 2 && y.is_between),
                                   x.first + (corner % 2 && x.is_between), 0);
        pixels[corner / 2][corner % 2] = Dot(&grad(box.number, row, column, 0), pixel, grad.dim(3));
      }
      const double by_width = Movement(box.columns, sample.column);
      const double by_height = Movement(box.rows, sample.row);
      const Number along = box.columns.Position(sample.column) + by_width * moved[2];
      const Number across = box.rows.Position(sample.row) + by_height * moved[3];
      const Number at_x = moved[0] + along * cos - across * sin;
      const Number at_y = moved[1] + along * sin + across * cos;

      const Number twist = (pixels[1][1] - pixels[1][0]) - (pixels[0][1] - pixels[0][0]);
      const Number by_x = pixels[0][1] - pixels[0][0] + twist * (at_y - Value(at_y) + y.fraction);
      const Number by_y = pixels[1][0] - pixels[0][0] + twist * (at_x - Value(at_x) + x.fraction);
      const Number by_along = by_x * cos + by_y * sin, by_across = by_y * cos - by_x * sin;
      sums[0] += by_x;
      sums[1] += by_y;
      sums[2] += by_along * by_width;
      sums[3] += by_across * by_height;
      sums[4] += by_across * along - by_along * across;
    });
  }
  roi_grad[0] = 0;
  for (int i = 0; i < 5; ++i) roi_grad[1 + i] = sums[i] * (box.share() * (i < 4 ? scale : 1));
}

template <class T>
void BoxGrad(Context& ctx, In<T, 4> features, In<T, 2> rois, In<T, 0> scale, In<T, 4> grad,
             Out<T, 2> rois_grad, AlignAttrs attrs) {
  const std::vector<SampledBox> boxes =
      PlaceBoxes(ctx, MapShape::Of(features), rois, Value(scale()), attrs);
  if (features.size() == 0) return rois_grad.fill(0);
  ctx.ShardUneven(rois.dim(0), [&](int64_t start, int64_t limit) {
    for (int64_t i = start; i < limit; ++i) {
      const int64_t number = boxes[i].number;
      BoxGradient(boxes[i], features, &rois(number, 0), Value(scale()), grad,
                  &rois_grad(number, 0));
    }
  });
}

TFOPS_OP("TfOps>RotatedRoiAlignBoxGrad")
    .Doc("The gradient of RotatedRoiAlign with respect to the boxes.")
    .With(kAlignClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("rois_grad: Tbox[boxes, 6]")
    .Cpu(TFOPS_DIFFERENTIABLE(BoxGrad, float, double));

}  // namespace
}  // namespace tfops::rotated
