// The pixels that one bin of a rotated box reads, with their weights.

#pragma once

#include <cstdint>

#include "../common/sampling.h"
#include "samples.h"

namespace tfops::rotated {

// Neighbouring samples share pixels, whose weights are merged so that their channels are read once.
template <class Real>
class BinTaps {
 public:
  using Tap = sampling::Tap<Real>;

  explicit BinTaps(MapShape map) : map_(map) {}

  // Calls take(first, last, is_final) on the bin's taps, with offsets into one image. A large bin
  // takes several calls. `take` may change the taps.
  template <class Take>
  void Weigh(const SampledBox& box, int64_t bin_row, int64_t bin_column, Take take) {
    const double share = box.share();
    count_ = 0;
    box.ForEachSample(bin_row, bin_column, [&](const Sample& sample) {
      if (count_ + 4 > kMostTaps) {
        take(Rounded(), taps_ + count_, /*is_final=*/false);
        count_ = 0;
      }
      // A pixel without weight is not read, so that its NaN does not spread.
      AddRow(sample.y.first, sample.x, (1 - sample.y.fraction) * share);
      if (sample.y.fraction > 0) AddRow(sample.y.first + 1, sample.x, sample.y.fraction * share);
    });
    take(Rounded(), taps_ + count_, /*is_final=*/true);
  }

 private:
  static constexpr int kMostTaps = 256, kWindow = 16;

  void AddRow(int64_t y, const Neighbours& x, double weight) {
    Add(y, x.first, (1 - x.fraction) * weight);
    if (x.fraction > 0) Add(y, x.first + 1, x.fraction * weight);
  }

  // A slot counts only if its tap is this pixel's, so the table needs no clearing.
  void Add(int64_t y, int64_t x, double weight) {
    const int64_t offset = (y * map_.width + x) * map_.channels;
    uint8_t& slot = slots_[y & (kWindow - 1)][x & (kWindow - 1)];
    if (slot < count_ && taps_[slot].offset == offset) {
      weights_[slot] += weight;
    } else {
      slot = count_++;
      taps_[slot].offset = offset;
      weights_[slot] = weight;
    }
  }

  Tap* Rounded() {
    for (int i = 0; i < count_; ++i) taps_[i].weight = weights_[i];
    return taps_;
  }

  MapShape map_;
  int count_ = 0;
  Tap taps_[kMostTaps];
  double weights_[kMostTaps];  // A pixel may gather a thousand samples, too many for a float.
  uint8_t slots_[kWindow][kWindow] = {};  // The latest tap for each pixel, modulo the window.
};

}  // namespace tfops::rotated
