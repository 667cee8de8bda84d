// Asking for memory before it is read. This halves the time of a large image with few channels,
// and changes no result.

#pragma once

#include <algorithm>
#include <cstdint>

#include "pixels.h"

namespace tfops::warping {

constexpr int64_t kCacheLine = 64;

// The elements in `span` need not exist.
template <class T>
TFOPS_INLINE void PrefetchSpan(const T* data, Span span) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(data), end = start + span.end * sizeof(T);
  for (uintptr_t line = start + span.begin * sizeof(T); line < end; line += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
  }
}

// `batch` has `each` elements for each of its points.
template <class T>
TFOPS_INLINE void PrefetchLaterBatch(const T* batch, int64_t each) {
  PrefetchSpan(batch, {2 * kBatch * each, 3 * kBatch * each});
}

// Most grids move down the image, but jitter in a way that the processor cannot foresee. This
// fetches the image in order, a little ahead of the furthest pixel that has been read.
template <class T>
class ReadAhead {
 public:
  // `samples` are the batch's results or their gradients.
  void Follow(const Corners<Wide<T>>& corners, const Image<T>& image, const T* samples) {
    constexpr int64_t kLead = 16 * kBatch, kLargestStep = 2 * kBatch;
    if (image.channels * sizeof(T) >= kCacheLine) return;  // The processor follows wide pixels.
    PrefetchLaterBatch(samples, image.channels);
    const Span reach = Pixels<T>::Reach(corners);
    if (reach.size() <= 0) return;
    if (image.data != image_ || fetched_ < reach.begin) fetched_ = reach.end;
    image_ = image.data;
    const int64_t end = std::min({reach.end + kLead, fetched_ + kLargestStep, image.pixels});
    PrefetchSpan(image.data, {fetched_ * image.channels, end * image.channels});
    fetched_ = std::max(fetched_, end);
  }

 private:
  const T* image_ = nullptr;
  int64_t fetched_ = 0;
};

}  // namespace tfops::warping
