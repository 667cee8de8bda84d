// The gradient with respect to the boxes' corners.

#ifndef TFOPS_ROI_ALIGN_BOX_GRADIENT_H_
#define TFOPS_ROI_ALIGN_BOX_GRADIENT_H_

#include <tfops/op.h>

#include <cstdint>
#include <vector>

#include "average.h"
#include "bin_taps.h"
#include "boxes.h"

namespace tfops::roi_align {

template <class T>
void BoxGradient(Context& ctx, const std::vector<In<T, 4>>& maps, In<T, 4> grad,
                 const SampledBoxes<Wide<T>>& boxes, Out<Wide<T>, 2> rois_grad) {
  using Real = Wide<T>;
  using Sampling = sampling::Sampling<T>;
  rois_grad.fill(0);
  if (grad.size() == 0) return;
  const int64_t depth = maps[0].dim(3);
  const BinChannels channels(depth, grad);

  // The unit is one of a box's four coordinates: x1, y1, x2, y2.
  ctx.Shard(4 * boxes.rois.count(), [&](int64_t start, int64_t limit) {
    const auto change = ctx.Scratch<Real>(channels.each.count);
    BinTaps<Real> rows, columns;
    SampledBoxes<Real> moved = boxes;
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t number = unit / 4, coordinate = unit % 4, axis = 1 - coordinate % 2;
      // Between pixels, weights are linear in the corners, so a second derivative is zero.
      if (boxes.sampler.derivatives[axis] != Derivative::kNone) continue;
      moved.sampler.derivatives[axis] =
          coordinate < 2 ? Derivative::kByNearCorner : Derivative::kByFarCorner;
      const auto box = moved[number];
      moved.sampler.derivatives[axis] = Derivative::kNone;
      const In<T, 4> map = maps[box.level];
      if (map.size() == 0) continue;

      const int64_t height = map.dim(1), width = map.dim(2);
      rows.Fill(box.rows, {0, grad.dim(1)}, {0, height}, width * depth);
      columns.Fill(box.columns, {0, grad.dim(2)}, {0, width}, depth);
      double sum = 0;
      for (int64_t row = 0; row < grad.dim(1); ++row) {
        for (int64_t column = 0; column < grad.dim(2); ++column) {
          Sampling::GatherWide(&map(box.image, 0, 0, channels.First(row, column)),
                               {rows[row], columns[column]}, channels.each, change.data());
          sum += Sampling::Dot(&grad(number, row, column, 0), change.data(), channels.each.count);
        }
      }
      rois_grad(number, 1 + coordinate) = sum;
    }
  });
}

}  // namespace tfops::roi_align

#endif  // TFOPS_ROI_ALIGN_BOX_GRADIENT_H_
