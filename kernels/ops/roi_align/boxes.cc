#include "boxes.h"

#include <algorithm>
#include <cmath>

#include "../common/roi_signature.h"

namespace tfops::roi_align {
namespace {

// Level k has the scale 2^-k.
template <class Real>
int64_t LevelNumber(Real scale) {
  return std::lround(-std::log2(scale));
}

}  // namespace

template <class Real>
Boxes<Real>::Boxes(Context& ctx, const AnyTensor<Real>* maps, int64_t levels, In<Real, 2> rois,
                   const Real* scales, const BinRule& rule, CanonicalBox canonical)
    : rois_(rois), rule_(rule), canonical_(canonical), levels_(levels), images_(maps[0].dim(0)) {
  for (int64_t i = 0; i < levels; ++i) {
    FailOn(ctx, ProblemWithScale(scales[i]));
    if (i > 0) {
      ctx.Require(LevelNumber(scales[i]) == LevelNumber(scales[i - 1]) + 1,
                  "each level's scale must be half of the one before, but level ", i, " has ",
                  scales[i], " after ", scales[i - 1]);
      ctx.Require(maps[i].dim(1) <= maps[i - 1].dim(1) && maps[i].dim(2) <= maps[i - 1].dim(2),
                  "the finest level comes first, but level ", i, " is larger than the one before");
    }
    // An empty map's sides can be of any length, which could overflow.
    const bool is_empty = maps[i].size() == 0;
    levels_[i] = {is_empty ? 0 : maps[i].dim(1), is_empty ? 0 : maps[i].dim(2), scales[i]};
  }
  finest_ = LevelNumber(scales[0]);
  FailOn(ctx, ProblemWithBoxes(rois.data(), count(), images_, scales[0]));
}

template <class Real>
int64_t Boxes<Real>::LevelOf(const Real* roi) const {
  if (levels_.size() == 1) return 0;
  constexpr Real kNudge = 1e-6;  // Keeps a box of exactly a level's size on that level.
  const Real size = std::sqrt((roi[3] - roi[1]) * (roi[4] - roi[2]));
  const Real number = canonical_.level + std::log2(size / Real(canonical_.size)) + kNudge;
  const Real index = std::floor(number) - finest_;
  // The root of a negative area is NaN, which goes to the finest level too.
  return index > 0 ? static_cast<int64_t>(std::min<Real>(index, levels_.size() - 1)) : 0;
}

template <class Real>
Box Boxes<Real>::operator[](int64_t number) const {
  const Real* roi = &rois_(number, 0);
  return {number, LevelOf(roi), static_cast<int64_t>(roi[0])};
}

template <class Real>
template <class Use>
auto Boxes<Real>::WithSide(Box box, Axis axis, Use use) const {
  const auto [height, width, scale] = levels_[box.level];
  const Real from = rois_(box.number, 2 - axis), to = rois_(box.number, 4 - axis);
  const int64_t map_size = axis == kRows ? height : width;
  if (!rule_.sampler) return use(RoundedSide<Real>(from, to, scale, bins(axis), map_size));
  return use(SampledSide<Real>(from, to, scale, bins(axis), map_size, rule_.sampler->rule,
                               rule_.sampler->derivatives[axis]));
}

template <class Real>
Span Boxes<Real>::Reach(Box box, Axis axis) const {
  return WithSide(box, axis, [](const auto& side) { return side.Reach(); });
}

template <class Real>
int64_t Boxes<Real>::Start(Box box, Axis axis, int64_t bin) const {
  return WithSide(box, axis, [&](const auto& side) { return side.Start(bin); });
}

template <class Real>
bool Boxes<Real>::IsDense(Box box, Axis axis) const {
  constexpr int64_t kMostPixelsPerSample = 6;
  const int64_t ratio = rule_.sampler ? rule_.sampler->rule.ratio : 0;
  return ratio <= 0 || Reach(box, axis).size() <= kMostPixelsPerSample * ratio * bins(axis);
}

template <class Real>
void Boxes<Real>::Weigh(Box box, Axis axis, Span bins, Span pixels, int64_t stride,
                        BinTaps<Real>& taps) const {
  WithSide(box, axis, [&](const auto& side) { taps.Fill(side, bins, pixels, stride); });
}

template <class Real>
std::optional<Boxes<Real>> Boxes<Real>::Differentiated(Axis axis, Derivative corner) const {
  // Between pixels, weights are linear in the corners, so a second derivative is zero.
  if (rule_.sampler->derivatives[axis] != Derivative::kNone) return std::nullopt;
  Boxes moved = *this;
  moved.rule_.sampler->derivatives[axis] = corner;
  return moved;
}

template class Boxes<float>;
template class Boxes<double>;

}  // namespace tfops::roi_align
