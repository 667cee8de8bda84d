// Where the next batches will probably read an image. This changes no result.

#pragma once

#include <cstdint>

#include "taps.h"

namespace tfops::warping {

// Most grids move down the image, but jitter in a way that the processor cannot foresee. So the
// loops fetch the image in order, a little ahead of the furthest pixel that they read.
class ReadAhead {
 public:
  // Returns the first of the kBatch pixels to fetch, which need not exist.
  int64_t Follow(Span reach) {
    next_ += kBatch;
    const bool is_lost = next_ < reach.end || next_ > reach.end + 2 * reach.size();
    if (is_lost) next_ = reach.end + reach.size() / 2;
    return next_;
  }

 private:
  int64_t next_ = 0;
};

}  // namespace tfops::warping
