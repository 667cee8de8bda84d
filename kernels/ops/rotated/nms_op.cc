// Greedy non-maximum suppression of rotated boxes.

#include <tfops/op.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "box_tree.h"
#include "overlap.h"

namespace tfops::rotated {
namespace {

struct Candidate {
  double score;
  int32_t index;
};

// Best first, and without the scores that are NaN.
template <class Score>
std::vector<Candidate> Ranked(In<Score, 1> scores) {
  std::vector<Candidate> ranked;
  ranked.reserve(scores.size());
  for (int32_t i = 0; i < scores.size(); ++i) {
    if (!std::isnan(scores(i))) ranked.push_back({scores(i), i});
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
  return ranked;
}

template <class T, class Score>
void Nms(Context& ctx, In<T, 2> rows, In<Score, 1> scores, T threshold, int64_t max_output_size,
         std::optional<In<int64_t, 1>> classes, DynamicOut<int32_t, 1> selected) {
  ctx.Require(threshold >= 0 && threshold <= 1, "iou_threshold is ", threshold,
              ", but must be from 0 to 1");
  ctx.Require(max_output_size >= 0, "max_output_size is ", max_output_size,
              ", but must not be negative. Pass None for no limit");
  const int64_t count = rows.dim(0);
  const auto class_of = [&](int64_t index) { return classes ? (*classes)(index) : 0; };

  const auto boxes = ctx.Scratch<Box>(count);
  std::vector<BoxTree::Entry> entries;
  entries.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    boxes(i) = Box::From(&rows(i, 0));
    if (boxes(i).HasArea()) entries.push_back({boxes(i).bounds(), class_of(i), i});
  }
  BoxTree tree(std::move(entries));

  // Each kept box suppresses its undecided neighbours, all of which rank below it.
  const auto is_settled = ctx.Scratch<bool>(count);
  const auto near = ctx.Scratch<int64_t>(count);
  const auto overlaps = ctx.Scratch<double>(count);
  is_settled.fill(false);
  std::vector<int32_t> kept;
  for (const Candidate& candidate : Ranked(scores)) {
    if (static_cast<int64_t>(kept.size()) == max_output_size) break;
    if (std::exchange(is_settled(candidate.index), true)) continue;
    kept.push_back(candidate.index);
    const Box& box = boxes(candidate.index);
    if (!box.HasArea()) continue;
    const int64_t found =
        tree.Find(box.bounds(), class_of(candidate.index), is_settled.data(), near.data()) -
        near.data();
    Overlaps(box, boxes.data(), near.data(), found, overlaps.data());
    // Rounding to T first gives exactly the decisions that RotatedIou's result would.
    for (int64_t i = 0; i < found; ++i) is_settled(near(i)) = T(overlaps(i)) > threshold;
  }
  std::copy(kept.begin(), kept.end(), selected.Allocate(kept.size()).begin());
}

TFOPS_OP("TfOps>RotatedNms")
    .Doc("Selects the rotated boxes that no better selected box overlaps too much.")
    .Input("boxes: T[count, 5]", "Centre x, centre y, width, height, angle in radians.")
    .Input("scores: Tscore[count]", "A box whose score is NaN is never selected.")
    .Input("iou_threshold: T[]", "A larger intersection over union suppresses a box.")
    .Input("max_output_size: int64[]")
    .Input("classes: optional int64[count]", "Only boxes of one class suppress each other.")
    .Output("selected: int32[?]", "Best first, and the lower index first among equal scores.")
    .Require("count <= 2147483647", "the boxes' indices must fit in int32")
    .KeepSubnormals()
    .Cpu(Nms<float, float>, Nms<float, double>, Nms<double, float>, Nms<double, double>);

}  // namespace
}  // namespace tfops::rotated
