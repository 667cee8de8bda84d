// Where each box lies. A small kernel works this out once, so the large ones only look it up.
// A side is one axis of one box: side 2 * box is its rows, and the next its columns.

#ifndef TFOPS_COMMON_GPU_PLACEMENT_H_
#define TFOPS_COMMON_GPU_PLACEMENT_H_

#include <cstdint>

#include "../boxes.h"
#include "threads.h"

namespace tfops::gpu {

struct alignas(8) Range {
  int32_t begin, end;

  TFOPS_ANYWHERE bool Contains(int64_t index) const { return begin <= index && index < end; }
};

constexpr int64_t kBadBox = -1;

template <class Real>
TFOPS_ANYWHERE int64_t ImageOrBad(const RoiCall<Real>& g, int64_t box) {
  const Real* roi = g.rois + box * kRoiColumns;
  bool is_valid = IsImageIndex(roi[0], g.images);
  for (int i = 1; i < kRoiColumns; ++i) is_valid &= IsCorner(roi[i], g.scale);
  return is_valid ? g.Image(box) : kBadBox;
}

// Bins are numbered as they lie in the pooled tensor.
struct BinPlace {
  int64_t box;
  int32_t row, column;
};

struct Placement {
  template <class Real>
  Placement(const Queue& queue, const RoiCall<Real>& g)
      : rows(g.pooled_height),
        columns(g.pooled_width),
        images(queue.Scratch<int64_t>(g.boxes)),
        reaches(queue.Scratch<Range>(2 * g.boxes)),
        bins(queue.Scratch<Range>(g.boxes * (rows + columns))) {}

  TFOPS_ANYWHERE Range* BinsOf(int64_t side) const {
    return bins + side / 2 * (rows + columns) + side % 2 * rows;
  }
  TFOPS_ANYWHERE Range Row(int64_t box, int32_t row) const { return BinsOf(2 * box)[row]; }
  TFOPS_ANYWHERE Range Column(int64_t box, int32_t column) const {
    return BinsOf(2 * box)[rows + column];
  }

  TFOPS_ANYWHERE BinPlace PlaceOf(int64_t bin) const {
    const int64_t strip = bin / columns, box = strip / rows;
    return {box, static_cast<int32_t>(strip - box * rows),
            static_cast<int32_t>(bin - strip * columns)};
  }
  TFOPS_ANYWHERE int64_t NumberOf(BinPlace bin) const {
    return (bin.box * rows + bin.row) * columns + bin.column;
  }

  int32_t rows, columns;
  int64_t* images;  // Each box's image, or kBadBox.
  Range* reaches;   // The pixels that each side spans. A bad box has none, and only empty bins.
  Range* bins;      // Along each side: the pixels of a pooled bin, or the taps of an aligned one.
};

}  // namespace tfops::gpu

#endif  // TFOPS_COMMON_GPU_PLACEMENT_H_
