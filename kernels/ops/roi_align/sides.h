// How each op weighs the pixels along one side of a box. A bin's weight for a pixel is the product
// of its two sides' weights, so the work grows with the pixels and not with the samples.
//
// A side has Reach(), which holds every pixel that it can weigh, and Weigh(bin, wanted, add), which
// calls add(pixel, weight) in rising order, for at least those pixels that are in `wanted`. No bin
// weighs more than MostTaps() pixels.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "../common/boxes.h"
#include "../common/span.h"

namespace tfops::roi_align {

// Chooses between a side's weights and their derivative by one of its two corners.
enum class Derivative { kNone, kByNearCorner, kByFarCorner };

struct SamplingRule {
  int64_t ratio;  // Samples along a bin. If it is not positive, there is at least one a pixel.
  bool aligned;
};

struct Sampler {
  SamplingRule rule;
  Derivative derivatives[2];  // Along the rows, then along the columns.
};

// The mean of evenly spaced bilinear samples. Positions are worked out in Real and in
// torchvision's order, since rounding decides whether a sample at the border counts.
template <class Real>
class SampledSide {
 public:
  TFOPS_HOST_DEVICE SampledSide(Real from, Real to, Real scale, int64_t bins, int64_t map_size,
                                SamplingRule rule, Derivative derivative)
      : scale_(scale), bins_(bins), map_size_(map_size), derivative_(derivative) {
    const Real shift = rule.aligned ? 0.5 : 0;
    start_ = from * scale - shift;
    const Real length = (to * scale - shift) - start_;
    is_widened_ = !rule.aligned && length < 1;
    bin_size_ = (is_widened_ ? 1 : length) / bins;
    samples_ = rule.ratio > 0 ? rule.ratio : static_cast<int64_t>(std::ceil(bin_size_));
    if (map_size == 0 || samples_ < 0) samples_ = 0;
    share_ = Real{1} / std::max<int64_t>(samples_, 1);
  }

  Span Reach() const {
    if (samples_ == 0) return {0, 0};
    const Real first = Position(0, 0), last = Position(bins_ - 1, samples_ - 1);
    return {Clip(std::min(first, last)), std::min(Clip(std::max(first, last)) + 2, map_size_)};
  }

  int64_t MostTaps() const { return 2 * samples_; }

  // A pixel near the bin's start, by which to order the work.
  int64_t Start(int64_t bin) const { return samples_ == 0 ? 0 : Clip(start_ + bin * bin_size_); }

  template <class Add>
  TFOPS_ANYWHERE void Weigh(int64_t bin, Span wanted, Add add) const {
    const double lowest = wanted.begin - 1, highest = wanted.end;
    // Weights are linear between two pixels, so the samples there act as one sample at their mean.
    const bool is_crowded = samples_ > kFewSamples && samples_ > 2 * std::abs(bin_size_);
    for (int64_t rank = samples_ > kFewSamples ? CountBelow(bin, lowest) : 0; rank < samples_;) {
      const int64_t first = SampleOf(rank);
      const Real position = Position(bin, first);
      const int64_t count = is_crowded ? CountBelow(bin, NextBorder(position)) - rank : 1;
      rank += count;
      if (position < lowest) continue;
      if (position > highest) break;
      const int64_t last = SampleOf(rank - 1), pixel = Clip(position);
      const Real share = count * share_;
      // Up to a pixel beyond the outer pixels' centres, a sample has their value.
      const bool is_between = position >= 0 && pixel < map_size_ - 1;
      if (derivative_ == Derivative::kNone) {
        Real fraction = is_between ? position - pixel : 0;
        if (count > 1 && is_between) fraction = (fraction + (Position(bin, last) - pixel)) / 2;
        add(pixel, (1 - fraction) * share);
        if (fraction > 0) add(pixel + 1, fraction * share);
      } else if (is_between) {
        const Real weight = Movement(bin, (first + last) * Real{0.5}) * share;
        add(pixel, -weight);
        add(pixel + 1, weight);
      }
    }
  }

 private:
  static constexpr int64_t kFewSamples = 8;

  TFOPS_HOST_DEVICE Real Position(int64_t bin, int64_t sample) const {
    return start_ + bin * bin_size_ + (sample + Real{0.5}) * bin_size_ / samples_;
  }

  // The sample that has `rank` others below it.
  TFOPS_HOST_DEVICE int64_t SampleOf(int64_t rank) const {
    return bin_size_ < 0 ? samples_ - 1 - rank : rank;
  }

  // The least position above this one at which a sample weighs other pixels, or none.
  TFOPS_HOST_DEVICE double NextBorder(double position) const {
    return position < map_size_ ? std::floor(position) + 1 : std::nextafter(position, HUGE_VAL);
  }

  // Counts a bin's samples below `limit`, without visiting them.
  TFOPS_HOST_DEVICE int64_t CountBelow(int64_t bin, double limit) const {
    const auto at = [&](int64_t rank) -> double { return Position(bin, SampleOf(rank)); };
    int64_t low = 1, high = samples_ - 1;
    const double first = at(0), last = at(high);
    if (first >= limit) return 0;
    if (last < limit) return samples_;
    // Even spacing gives the answer, unless rounding has moved a sample across the limit.
    const int64_t guess = 1 + static_cast<int64_t>((limit - first) / (last - first) * high);
    if (guess <= high && at(guess - 1) < limit && at(guess) >= limit) return guess;
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      at(middle) < limit ? low = middle + 1 : high = middle;
    }
    return low;
  }

  // How far a sample moves as the corner moves by one.
  TFOPS_HOST_DEVICE Real Movement(int64_t bin, Real sample) const {
    const Real along = is_widened_ ? 0 : (bin + (sample + Real{0.5}) / samples_) / bins_;
    return scale_ * (derivative_ == Derivative::kByFarCorner ? along : 1 - along);
  }

  TFOPS_HOST_DEVICE int64_t Clip(Real position) const {
    return std::clamp<int64_t>(static_cast<int64_t>(position), 0, map_size_ - 1);
  }

  Real scale_, start_, bin_size_, share_;
  int64_t bins_, samples_, map_size_;
  Derivative derivative_;
  bool is_widened_;  // The box was widened to one pixel, so the far corner does not matter.
};

// The mean of whole pixels. As in torchvision, the map's last row and column are in no bin.
template <class Real>
class RoundedSide {
 public:
  RoundedSide(Real from, Real to, Real scale, int64_t bins, int64_t map_size)
      : side_(from, to, scale, FarCorner::kOutside, bins, std::max<int64_t>(map_size - 1, 0)),
        bins_(bins) {}

  Span Reach() const { return {side_[0].begin, side_[bins_ - 1].end}; }
  int64_t MostTaps() const { return Reach().size(); }
  int64_t Start(int64_t bin) const { return side_[bin].begin; }

  template <class Add>
  void Weigh(int64_t bin, Span wanted, Add add) const {
    const Span pixels = side_[bin], part = pixels.Within(wanted);
    if (part.size() <= 0) return;
    const Real share = Real{1} / pixels.size();
    for (int64_t pixel = part.begin; pixel < part.end; ++pixel) add(pixel, share);
  }

 private:
  BoxSide<Real> side_;
  int64_t bins_;
};

}  // namespace tfops::roi_align
