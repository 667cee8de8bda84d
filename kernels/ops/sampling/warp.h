// One call of GridSample or of its gradients: the checked sizes, and the points cut into batches.

#pragma once

#include <tfops/op.h>

#include <string_view>
#include <vector>

#include "../common/span.h"
#include "pixels.h"
#include "taps.h"

namespace tfops::warping {

struct Settings {
  std::string_view mode, padding_mode;
  bool align_corners, is_flow;
  std::vector<int> derivative;
};

template <class Coordinate, class Real>
class Warp {
 public:
  // `map` is [images, depth, height, width, channels], and `grid` is [images, layers, rows,
  // columns, axes]. In two dimensions, depth and layers are 1.
  template <class T>
  Warp(Context& ctx, In<T, 5> map, In<Coordinate, 5> grid, const Settings& settings)
      : Warp(ctx, {map.dim(3), map.dim(2), map.dim(1)}, map.dim(4), grid, settings) {}

  const int64_t images, channels, points, batches;  // The points and batches of one image.
  int64_t pixels = 1;
  Locator<Coordinate, Real> locator;

  int64_t width() const { return locator.axis[0].size; }

  // Batches are numbered through all the images.
  template <class T>
  Image<T> ImageOf(In<T, 5> input, int64_t batch) const {
    return {&input(batch / batches, 0, 0, 0, 0), pixels, width(), channels};
  }
  int64_t FirstPoint(int64_t batch) const {
    return batch / batches * points + batch % batches * kBatch;
  }

  void FindTaps(int64_t number, bool with_slopes, Batch<Real>* batch) const {
    const Span part = PartOf({0, points}, kBatch, number % batches);
    locator.FindTaps(grid_ + FirstPoint(number) * locator.axes, part.begin, part.size(),
                     with_slopes, batch);
  }

 private:
  // Up to this size, a position within a period of the reflection can tell the pixels apart.
  static constexpr int kSizeBits = sizeof(Coordinate) == sizeof(float) ? 22 : 28;

  Warp(Context& ctx, const int64_t (&sizes)[kMaxAxes], int64_t channels, In<Coordinate, 5> grid,
       const Settings& settings)
      : images(grid.dim(0)),
        channels(channels),
        points(grid.dim(1) * grid.dim(2) * grid.dim(3)),
        batches(DivideUp(points, kBatch)),
        grid_(grid.data()) {
    const int axes = locator.axes = grid.dim(4);
    const int taps = settings.mode == "nearest" ? 1 : settings.mode == "bilinear" ? 2 : 4;
    const Padding padding = settings.padding_mode == "zeros"    ? Padding::kZeros
                            : settings.padding_mode == "border" ? Padding::kBorder
                                                                : Padding::kReflection;
    ctx.Require(axes == 3 || (sizes[2] == 1 && grid.dim(1) == 1),
                "the input or the grid is a volume, so each point needs an x, a y and a z");
    ctx.Require(axes == 2 || taps < 4, "\"bicubic\" is only for images. Use \"bilinear\" in 3D");
    for (int a = 0; a < axes; ++a) {
      ctx.Require(!settings.is_flow || grid.dim(3 - a) == sizes[a],
                  "the flow must have one vector for each pixel of the input, but its size is ",
                  grid.dim(3 - a), " where the input's is ", sizes[a]);
      ctx.Require(sizes[a] <= 1 << kSizeBits, "a side of the input has ", sizes[a],
                  " pixels. The limit is 2^22 with float32 coordinates, and 2^28 with float64");
      locator.axis[a] = {static_cast<int32_t>(sizes[a]),
                         static_cast<int32_t>(pixels),
                         taps,
                         padding,
                         settings.is_flow,
                         settings.align_corners || settings.is_flow,
                         settings.derivative[a]};
      locator.axis[a].FindTerms();
      pixels *= sizes[a];
      ctx.Require(pixels <= INT32_MAX,
                  "one image of the input must have fewer than 2^31 pixels. Sample it in parts");
    }
    ctx.Require(pixels > 0 || padding == Padding::kZeros || images * points * channels == 0,
                "the input has no pixels to pad with. Only padding_mode \"zeros\" can sample it");
  }

  const Coordinate* grid_;
};

}  // namespace tfops::warping
