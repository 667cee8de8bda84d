// Which boxes lie over a pixel, for gradients in which each thread owns its sums. Every row and
// column has a bit for each box, and a pixel's boxes are those that its row and column share.

#ifndef TFOPS_COMMON_GPU_COVERAGE_H_
#define TFOPS_COMMON_GPU_COVERAGE_H_

#include <cstdint>

#include "placement.h"

namespace tfops::gpu {

struct Pixel {
  int64_t image, y, x;
};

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

#endif  // TFOPS_COMMON_GPU_COVERAGE_H_
