// How the work is cut up and ordered. None of this changes a bit of any result.

#pragma once

#include <tfops/elements.h>

#include <algorithm>
#include <cstdint>

#include "../common/span.h"
#include "geometry.h"

namespace tfops::roi_pool {

// Estimates the pixels in a bin from a few of the boxes.
template <class Real>
int64_t TypicalBinArea(const Geometry<Real>& g) {
  const int64_t samples = std::min<int64_t>(g.boxes, 16);
  int64_t total = 0;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t box = i * g.boxes / samples;
    total += Bin{g.Rows(box)[g.pooled_height / 2], g.Columns(box)[g.pooled_width / 2]}.area();
  }
  return 1 + total / samples;
}

// Sorting pays when strips are long. For short strips the sorted table would be as large as the
// output.
template <class T>
bool WorthOrderingStrips(const Geometry<Wide<T>>& g) {
  return g.strip_size() * sizeof(T) >= 1024 && g.images * g.image_size() * sizeof(T) > (1 << 20);
}

// Orders strips from the top of the first image to the bottom of the last, so that the few rows
// which they read at any time stay in the processor's cache.
template <class Real>
void OrderStrips(const Geometry<Real>& g, int64_t* order) {
  const int64_t rows = g.images * g.height;
  const int64_t rows_per_key = DivideUp(rows, g.strips());
  int64_t box = -1;
  BoxSide<Real> box_rows = g.Rows(0);
  const auto key = [&](int64_t strip) {
    if (strip / g.pooled_height != box) box_rows = g.Rows(box = strip / g.pooled_height);
    const int64_t row = box_rows[strip - box * g.pooled_height].begin;
    return (g.Image(box) * g.height + row) / rows_per_key;
  };
  SortByKey(g.strips(), rows / rows_per_key + 1, key, order);
}

// A part of the features' gradient that one thread owns.
struct Tile {
  int64_t image;
  Span rows, channels;
};

// Cuts each image into bands of rows, and each band into slices of channels.
template <class T>
class Tiling {
 public:
  Tiling(const Geometry<Wide<T>>& g, int threads) : g_(g) {
    int64_t wanted = threads > 1 ? kTilesPerThread * threads : 1;
    if (kNeedsScratch) {
      const int64_t scratch_bytes = g.images * g.image_size() * sizeof(Wide<T>);
      wanted = std::max(wanted, std::min(kScratchShare * threads, scratch_bytes / kSmallScratch));
    }
    const int64_t per_image = DivideUp(wanted, g.images);
    // Whole pixels stream best, so bands come first. But a bin is read by every band that it
    // crosses, so channels are cut before bands get thin.
    const int64_t slices = DivideUp(per_image, DivideUp(g.height, kThinnestBand));
    slice_channels_ = DivideUp(g.channels, slices * kAlignment) * kAlignment;
    slices_ = DivideUp(g.channels, slice_channels_);
    band_rows_ = DivideUp(g.height, DivideUp(per_image, slices_));
    bands_ = DivideUp(g.height, band_rows_);
  }

  int64_t count() const { return g_.images * bands_ * slices_; }

  Tile operator[](int64_t index) const {
    const int64_t channel = index % slices_ * slice_channels_;
    const int64_t row = index / slices_ % bands_ * band_rows_;
    return {index / slices_ / bands_,
            {row, std::min(row + band_rows_, g_.height)},
            {channel, std::min(channel + slice_channels_, g_.channels)}};
  }

  // The 16-bit types are summed in a float copy of the tile, with this many elements.
  int64_t scratch_size() const {
    return kNeedsScratch ? band_rows_ * g_.width * std::min(slice_channels_, g_.channels) : 0;
  }

 private:
  static constexpr bool kNeedsScratch = !std::is_same_v<T, Wide<T>>;
  static constexpr int64_t kTilesPerThread = 4;
  static constexpr int64_t kThinnestBand = 4;
  static constexpr int64_t kAlignment = 32;  // Slices do not share cache lines.
  // Holds all threads' scratch to about 4% of the output, unless it is small anyway.
  static constexpr int64_t kScratchShare = 48;
  static constexpr int64_t kSmallScratch = 32 << 10;

  const Geometry<Wide<T>>& g_;
  int64_t slice_channels_, slices_, band_rows_, bands_;
};

}  // namespace tfops::roi_pool
