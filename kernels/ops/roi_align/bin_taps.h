// The weights of some bins along one side of a box, with one tap for each pixel of a bin.

#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "../common/sampling.h"
#include "../common/span.h"

namespace tfops::roi_align {

// Filling it again reuses the memory.
template <class Real>
class BinTaps {
 public:
  // Offsets count from pixels.begin, at `stride` elements a pixel.
  template <class Side>
  void Fill(const Side side, Span bins, Span pixels, int64_t stride) {
    starts_.resize(bins.size() + 1);
    const int64_t most_taps = std::min(side.MostTaps(), pixels.size());
    size_t count = 0;
    for (int64_t i = 0; i < bins.size(); ++i) {
      if (taps_.size() <= count + most_taps) taps_.resize(2 * (count + most_taps) + 1);
      sampling::Tap<Real>* const taps = taps_.data();
      int64_t unseen = pixels.begin;
      side.Weigh(bins.begin + i, pixels, [&](int64_t pixel, Real weight) {
        if (!pixels.Contains(pixel)) return;
        // Samples come in rising order and touch two pixels each, so repeats are the last taps.
        if (pixel < unseen) {
          taps[count - (unseen - pixel)].weight += weight;
        } else {
          taps[count++] = {(pixel - pixels.begin) * stride, weight};
          unseen = pixel + 1;
        }
      });
      starts_[i + 1] = count;
    }
  }

  // Swaps the roles of bins and pixels, as a gradient needs. `other` has a stride of 1. Offsets
  // here count from other.Used().begin, at `stride` elements a bin.
  void FillTransposed(const BinTaps& other, int64_t pixels, int64_t stride);

  int64_t size() const { return starts_.size() - 1; }

  // No bin outside these has a tap.
  Span Used() const {
    Span used = {0, size()};
    while (used.size() > 0 && (*this)[used.begin].empty()) ++used.begin;
    while (used.size() > 0 && (*this)[used.end - 1].empty()) --used.end;
    return used;
  }

  // `bin` counts from the first bin that Fill was given.
  sampling::Taps<Real> operator[](int64_t bin) const {
    return {taps_.data() + starts_[bin], taps_.data() + starts_[bin + 1]};
  }

  sampling::Taps<Real> All() const { return {taps_.data(), taps_.data() + starts_.back()}; }

 private:
  std::vector<sampling::Tap<Real>> taps_;  // Only those before starts_.back() are in use.
  std::vector<size_t> starts_;
};

template <class Real>
void BinTaps<Real>::FillTransposed(const BinTaps& other, int64_t pixels, int64_t stride) {
  const size_t count = other.starts_.back();
  if (taps_.size() < count) taps_.resize(count);
  starts_.assign(pixels + 1, 0);
  for (const auto& tap : other.All()) ++starts_[tap.offset];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  const Span bins = other.Used();
  for (int64_t bin = bins.size() - 1; bin >= 0; --bin) {
    for (const auto& tap : other[bins.begin + bin]) {
      taps_[--starts_[tap.offset]] = {bin * stride, tap.weight};
    }
  }
}

}  // namespace tfops::roi_align
