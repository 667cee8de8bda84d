// A call's boxes: checked once, then placed on their maps as they are needed.

#pragma once

#include <tfops/op.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "../common/roi_signature.h"
#include "sides.h"

namespace tfops::roi_align {

template <class Side>
struct Box {
  int64_t level, image;
  Side rows, columns;
};

// The feature pyramid's rule: a box of `size` pixels a side goes to the map of stride 2^level.
struct CanonicalBox {
  double size = 224;
  int64_t level = 4;
};

template <class Real>
class Rois {
 public:
  // One of the maps that the boxes lie on.
  struct Level {
    int64_t height, width;
    Real scale;
  };

  template <class T>
  Rois(Context& ctx, const std::vector<In<T, 4>>& maps, In<Real, 2> rois, const Real* scales,
       CanonicalBox canonical = {})
      : rois_(rois), canonical_(canonical) {
    for (size_t i = 0; i < maps.size(); ++i) {
      FailOn(ctx, ProblemWithScale(scales[i]));
      if (i > 0) {
        ctx.Require(LevelNumber(scales[i]) == LevelNumber(scales[i - 1]) + 1,
                    "each level's scale must be half of the one before, but level ", i, " has ",
                    scales[i], " after ", scales[i - 1]);
        ctx.Require(maps[i].dim(1) <= maps[i - 1].dim(1) && maps[i].dim(2) <= maps[i - 1].dim(2),
                    "the finest level comes first, but level ", i,
                    " is larger than the one before");
      }
      // An empty map's sides can be of any length, which could overflow.
      const bool is_empty = maps[i].size() == 0;
      levels_.push_back({is_empty ? 0 : maps[i].dim(1), is_empty ? 0 : maps[i].dim(2), scales[i]});
    }
    finest_ = LevelNumber(scales[0]);
    FailOn(ctx, ProblemWithBoxes(rois.data(), count(), maps[0].dim(0), scales[0]));
  }

  int64_t count() const { return rois_.dim(0); }
  const std::vector<Level>& levels() const { return levels_; }

  // make_side(axis, from, to, scale, map_size) gives a Side. Axis 0 is that of the rows.
  template <class MakeSide>
  auto Place(int64_t row, MakeSide make_side) const {
    const Real* roi = &rois_(row, 0);
    const int64_t level = LevelOf(roi);
    const auto [height, width, scale] = levels_[level];
    const auto rows = make_side(0, roi[2], roi[4], scale, height);
    const auto columns = make_side(1, roi[1], roi[3], scale, width);
    return Box<std::decay_t<decltype(rows)>>{level, static_cast<int64_t>(roi[0]), rows, columns};
  }

 private:
  // Level k has the scale 2^-k.
  static int64_t LevelNumber(Real scale) { return std::lround(-std::log2(scale)); }

  int64_t LevelOf(const Real* roi) const {
    if (levels_.size() == 1) return 0;
    constexpr Real kNudge = 1e-6;  // Keeps a box of exactly a level's size on that level.
    const Real size = std::sqrt((roi[3] - roi[1]) * (roi[4] - roi[2]));
    const Real number = canonical_.level + std::log2(size / Real(canonical_.size)) + kNudge;
    const Real index = std::floor(number) - finest_;
    // The root of a negative area is NaN, which goes to the finest level too.
    return index > 0 ? static_cast<int64_t>(std::min<Real>(index, levels_.size() - 1)) : 0;
  }

  In<Real, 2> rois_;
  CanonicalBox canonical_;
  std::vector<Level> levels_;
  int64_t finest_;
};

// Cuts boxes into bins of bilinear samples.
template <class Real>
struct SampledBoxes {
  Rois<Real> rois;
  int64_t bins[2];
  Sampler sampler;

  Box<SampledSide<Real>> operator[](int64_t row) const {
    return rois.Place(row, [&](int axis, Real from, Real to, Real scale, int64_t map_size) {
      return SampledSide<Real>(from, to, scale, bins[axis], map_size, sampler.rule,
                               sampler.derivatives[axis]);
    });
  }
};

// Cuts boxes into bins of whole pixels.
template <class Real>
struct RoundedBoxes {
  Rois<Real> rois;
  int64_t bins[2];

  Box<RoundedSide<Real>> operator[](int64_t row) const {
    return rois.Place(row, [&](int axis, Real from, Real to, Real scale, int64_t map_size) {
      return RoundedSide<Real>(from, to, scale, bins[axis], map_size);
    });
  }
};

}  // namespace tfops::roi_align
