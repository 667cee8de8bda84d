// Where each box lies. A small kernel works this out once, so the large ones only look it up.
// A side is one axis of one box: side 2 * box is its rows, and the next its columns.

#pragma once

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

struct Pixel {
  int64_t image, y, x;
};

// Which boxes lie over a pixel, for gradients in which each thread owns its sums. Every row and
// column has a bit for each box, and a pixel's boxes are those that its row and column share.
struct Coverage {
  static constexpr int kBits = 32;

  template <class Device, class Real>
  static Coverage Of(const Queue& queue, const RoiCall<Real>& g, const Placement& placement) {
    const int64_t rows = g.images * g.height, words = DivideUp(g.boxes, kBits);
    uint32_t* masks = queue.Scratch<uint32_t>((rows + g.width) * words);
    const Coverage coverage = {placement, g.boxes, g.height, g.width, rows, words, masks};
    Device::Run(queue, {rows + g.width, words}, coverage);
    return coverage;
  }

  // Fills one word. The lines are every image's rows, and then the columns.
  TFOPS_ANYWHERE void operator()(int64_t line, int64_t word) const {
    const int64_t image = line / height, y = line - image * height;
    uint32_t mask = 0;
    for (int64_t bit = 0, box = word * kBits; bit < kBits && box < boxes; ++bit, ++box) {
      const bool covers =
          line < rows ? placement.images[box] == image && placement.reaches[2 * box].Contains(y)
                      : placement.reaches[2 * box + 1].Contains(line - rows);
      mask |= uint32_t{covers} << bit;
    }
    masks[line * words + word] = mask;
  }

  TFOPS_ANYWHERE Pixel PixelAt(int64_t number) const {
    const int64_t row = number / width, image = row / height;
    return {image, row - image * height, number - row * width};
  }

  // In rising order, so that the sums do not depend on the threads.
  template <class Visit>
  TFOPS_ANYWHERE void ForEachBox(Pixel pixel, Visit visit) const {
    const uint32_t* in_row = masks + (pixel.image * height + pixel.y) * words;
    const uint32_t* in_column = masks + (rows + pixel.x) * words;
    for (int64_t word = 0; word < words; ++word) {
      for (uint32_t left = in_row[word] & in_column[word]; left != 0; left &= left - 1) {
        visit(word * kBits + LowestBit(left));
      }
    }
  }

  static TFOPS_ANYWHERE int LowestBit(uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __ffs(bits) - 1;
#else
    return __builtin_ctz(bits);
#endif
  }

  Placement placement;
  int64_t boxes, height, width, rows, words;
  uint32_t* masks;
};

}  // namespace tfops::gpu
