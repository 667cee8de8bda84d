// A call's boxes: checked once, then placed on their maps and cut into bins as they are needed.

#pragma once

#include <tfops/op.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "../common/boxes.h"
#include "any_tensor.h"
#include "bin_taps.h"
#include "sides.h"

namespace tfops::roi_align {

enum Axis { kRows, kColumns };

// How an op cuts a box into bins.
struct BinRule {
  PooledSize size;
  std::optional<Sampler> sampler;  // Without one, a bin is the mean of whole pixels.
};

// The feature pyramid's rule: a box of `size` pixels a side goes to the map of stride 2^level.
struct CanonicalBox {
  double size = 224;
  int64_t level = 4;
};

struct Box {
  int64_t number, level, image;
};

template <class Real>
class Boxes {
 public:
  // One of the maps that the boxes lie on.
  struct Level {
    int64_t height, width;
    Real scale;
  };

  // Only the shapes of the maps are read.
  Boxes(Context& ctx, const AnyTensor<Real>* maps, int64_t levels, In<Real, 2> rois,
        const Real* scales, const BinRule& rule, CanonicalBox canonical = {});

  int64_t count() const { return rois_.dim(0); }
  int64_t images() const { return images_; }
  const std::vector<Level>& levels() const { return levels_; }
  int64_t bins(Axis axis) const { return axis == kRows ? rule_.size.height : rule_.size.width; }

  Box operator[](int64_t number) const;

  // Holds every pixel that the box can weigh.
  Span Reach(Box box, Axis axis) const;

  // A pixel near a bin's start, by which to order the work.
  int64_t Start(Box box, Axis axis, int64_t bin) const;

  // Whether the box weighs a good share of the pixels in its reach. Few samples may skip most.
  bool IsDense(Box box, Axis axis) const;

  // Calls taps.Fill with one side of the box.
  void Weigh(Box box, Axis axis, Span bins, Span pixels, int64_t stride, BinTaps<Real>& taps) const;

  // The same boxes, whose weights are the derivative by a corner. It is empty where that is zero.
  std::optional<Boxes> Differentiated(Axis axis, Derivative corner) const;

 private:
  int64_t LevelOf(const Real* roi) const;

  template <class Use>
  auto WithSide(Box box, Axis axis, Use use) const;

  In<Real, 2> rois_;
  BinRule rule_;
  CanonicalBox canonical_;
  std::vector<Level> levels_;
  int64_t images_, finest_;
};

}  // namespace tfops::roi_align
