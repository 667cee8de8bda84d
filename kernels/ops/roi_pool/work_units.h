// How the work is ordered and read. None of this changes a bit of any result.

#pragma once

#include <tfops/elements.h>

#include <algorithm>
#include <cstdint>

#include "../common/span.h"
#include "geometry.h"

namespace tfops::roi_pool {

// Such an output is best written past the caches.
template <class T>
bool IsLargerThanCaches(int64_t elements) {
  return elements * sizeof(T) > (16 << 20);
}

// Whether vectors should run along the rows of the output, because there are too few channels.
// Their lanes hold offsets within a row in 32 bits.
template <class Real>
bool HasFewChannels(const Geometry<Real>& g) {
  return g.channels < 4 && g.width > 0 && g.width * g.channels <= INT32_MAX;
}

// Estimates the pixels in a bin from a few of the boxes.
template <class Real>
int64_t TypicalBinArea(const Geometry<Real>& g) {
  const int64_t samples = std::min<int64_t>(g.boxes, 16);
  int64_t total = 0;
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t box = i * g.boxes / samples;
    total += Bin{g.Rows(box)[g.pooled_height / 2], g.Columns(box)[g.pooled_width / 2]}.area();
  }
  return 1 + total / std::max<int64_t>(samples, 1);
}

// Sorting pays when strips are long. For short strips the sorted table would be as large as the
// output.
template <class T>
bool WorthOrderingStrips(const Geometry<Wide<T>>& g) {
  return !HasFewChannels(g) && g.strip_size() * sizeof(T) >= 1024 &&
         g.images * g.image_size() * sizeof(T) > (1 << 20);
}

// How many of the features to prefetch for each bin, so as to keep ahead of ordered strips. It is 0
// if the boxes are so few that most of those features would not be read.
template <class Real>
int64_t ReadAheadPerBin(const Geometry<Real>& g) {
  const int64_t share = g.images * g.image_size() / g.bins();
  return 2 * share <= TypicalBinArea(g) * g.channels ? share + share / 4 : 0;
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

}  // namespace tfops::roi_pool
