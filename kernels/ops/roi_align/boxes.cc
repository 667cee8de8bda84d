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
void Boxes<Real>::Prepare(Context& ctx, int64_t depth) {
  FailOn(ctx, ProblemWithScale(levels_[0].scale));
  for (size_t i = 1; i < levels_.size(); ++i) {
    const Level &level = levels_[i], &finer = levels_[i - 1];
    FailOn(ctx, ProblemWithScale(level.scale));
    ctx.Require(LevelNumber(level.scale) == LevelNumber(finer.scale) + 1,
                "each level's scale must be half of the one before, but level ", i, " has ",
                level.scale, " after ", finer.scale);
    ctx.Require(level.height <= finer.height && level.width <= finer.width,
                "the finest level comes first, but level ", i, " is larger than the one before");
  }
  FailOn(ctx, ProblemWithBoxes(rois_.data(), count(), images_, levels_[0].scale));
  finest_ = LevelNumber(levels_[0].scale);
  // An empty map's sides can be of any length, which could overflow.
  for (Level& level : levels_) {
    if (!images_ || !level.height || !level.width || !depth) level.height = level.width = 0;
  }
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
