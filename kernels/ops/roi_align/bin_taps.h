#ifndef TFOPS_ROI_ALIGN_BIN_TAPS_H_
#define TFOPS_ROI_ALIGN_BIN_TAPS_H_

#include <cstdint>
#include <vector>

#include "../common/sampling.h"
#include "../common/span.h"

namespace tfops::roi_align {

// The weights of some bins along one side of a box, with one tap for each pixel. Calling Fill
// again reuses the memory.
template <class Real>
class BinTaps {
 public:
  // Offsets count from pixels.begin, at `stride` elements a pixel.
  template <class Side>
  void Fill(const Side& side, Span bins, Span pixels, int64_t stride) {
    taps_.clear();
    starts_.resize(bins.size() + 1);
    for (int64_t i = 0; i < bins.size(); ++i) {
      side.Weigh(bins.begin + i, pixels, [&](int64_t pixel, Real weight) {
        if (pixels.Contains(pixel)) Add(starts_[i], (pixel - pixels.begin) * stride, weight);
      });
      starts_[i + 1] = taps_.size();
    }
  }

  // `bin` counts from the first bin that Fill was given.
  sampling::Taps<Real> operator[](int64_t bin) const {
    return {taps_.data() + starts_[bin], taps_.data() + starts_[bin + 1]};
  }

 private:
  // Samples come in rising order and touch two pixels each, so a repeat is among the last two.
  void Add(size_t start, int64_t offset, Real weight) {
    const size_t count = taps_.size();
    if (count > start && taps_[count - 1].offset == offset) {
      taps_[count - 1].weight += weight;
    } else if (count > start + 1 && taps_[count - 2].offset == offset) {
      taps_[count - 2].weight += weight;
    } else {
      sampling::Tap<Real>& tap = taps_.emplace_back();
      tap.offset = offset;
      tap.weight = weight;
    }
  }

  std::vector<sampling::Tap<Real>> taps_;
  std::vector<size_t> starts_;
};

}  // namespace tfops::roi_align

#endif  // TFOPS_ROI_ALIGN_BIN_TAPS_H_
