// Resamples an image whose pixels have too few channels to fill a vector.
//
// Summing a bin's rows is the same for every column, so vectors can run along the image's rows. A
// transposition then lets them run along the result's columns, to sum each bin's columns.

#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "../common/sampling.h"
#include "../common/span.h"
#include "any_tensor.h"
#include "bin_taps.h"

namespace tfops::roi_align {

// The rows of the result that are made at once.
constexpr int64_t kResampledRows = 32;

template <class Real>
class Resampler {
 public:
  explicit Resampler(int64_t depth) : depth_(depth) {}

  // Whether rows of this many pixels keep the buffers small.
  bool Fits(int64_t width) const { return width * depth_ <= 8192; }

  // The stride that the columns' taps must have.
  int64_t column_stride() const { return depth_ * kResampledRows; }

  // Reads `width` pixels in each row of `image`, whose taps count from `corner`. It returns the
  // bins [some_rows, columns, depth], which last until the next call.
  const Real* Run(const AnyTensor<Real>& image, int64_t corner, int64_t width,
                  const BinTaps<Real>& rows, Span some_rows, const BinTaps<Real>& columns) {
    const int64_t read = width * depth_, padded = WholeVectors(read);
    Reserve(std::max(padded, WholeVectors(columns.size() * depth_)));
    for (int64_t i = 0; i < some_rows.size(); ++i) {
      const auto taps = rows[some_rows.begin + i];
      // Reading on to the end of a vector is quicker than stopping within it.
      const bool has_room = taps.empty() || corner + taps.last[-1].offset + padded <= image.size();
      image.GatherWide(corner, Footprint::Listing(taps), {has_room ? padded : read},
                       first_ + i * padded);
    }
    return SumColumns(some_rows.size(), read, columns);
  }

 private:
  using Footprint = sampling::Footprint<Real>;

  static int64_t WholeVectors(int64_t count) {
    return DivideUp(count, sampling::kMostLanes) * sampling::kMostLanes;
  }

  // A spare row takes what the last transposition writes beyond its result.
  void Reserve(int64_t row_size) {
    constexpr size_t kCacheLine = 64;
    const size_t each = (kResampledRows + 1) * row_size;
    if (memory_.size() < 2 * each + kCacheLine) memory_.resize(2 * each + kCacheLine);
    const size_t skipped = -reinterpret_cast<uintptr_t>(memory_.data()) % kCacheLine;
    first_ = memory_.data() + skipped / sizeof(Real);
    second_ = first_ + each;
  }

  // The two buffers take turns, so that they stay in the nearest cache.
  const Real* SumColumns(int64_t rows, int64_t read, const BinTaps<Real>& columns) {
    sampling::Transpose(first_, WholeVectors(read), rows, read, second_, kResampledRows);
    for (int64_t i = 0; i < columns.size(); ++i) {
      sampling::Sampling<Real>::Gather(second_, Footprint::Listing(columns[i]), {column_stride()},
                                       first_ + i * column_stride());
    }
    const int64_t written = columns.size() * depth_;
    sampling::Transpose(first_, kResampledRows, written, rows, second_, written);
    return second_;
  }

  int64_t depth_;
  std::vector<Real> memory_;
  Real *first_ = nullptr, *second_ = nullptr;
};

}  // namespace tfops::roi_align
