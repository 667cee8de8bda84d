// Sampling an image or a volume at the points of a grid, or at each pixel plus a flow.
//
// The gradients are written by hand, because derived ones take ten times as long. With the
// `derivative` attribute, the three ops are also each other's gradients, of every order.

#include <algorithm>
#include <type_traits>

#include "pixels.h"
#include "warp.h"

namespace tfops::warping {
namespace {

template <class T, class Coordinate>
void Sample(Context& ctx, In<T, 5> input, In<Coordinate, 5> grid, Out<T, 5> output,
            const Settings& settings) {
  const Warp<Coordinate, Wide<T>> warp(ctx, input, grid, settings);
  if (input.size() == 0) return output.fill(0);
  ctx.ShardUneven(warp.images * warp.batches, [&](int64_t start, int64_t limit) {
    Corners<Wide<T>> corners;
    for (int64_t batch = start; batch < limit; ++batch) {
      warp.FindCorners(batch, &corners);
      Pixels<T>::Gather(corners, &input(warp.ImageOf(batch), 0, 0, 0, 0), warp.channels,
                        &output[warp.FirstPoint(batch) * warp.channels]);
    }
  });
}

template <class T, class Coordinate>
void GridGradient(Context& ctx, In<T, 5> input, In<Coordinate, 5> grid, In<T, 5> grad,
                  Out<Coordinate, 5> grid_grad, const Settings& settings) {
  using Real = Wide<T>;
  const Warp<Coordinate, Real> warp(ctx, input, grid, settings);
  if (input.size() == 0) return grid_grad.fill(0);
  ctx.ShardUneven(warp.images * warp.batches, [&](int64_t start, int64_t limit) {
    const int axes = warp.locator.axes;
    Taps<Real> taps[kMaxAxes];
    Corners<Real> corners;
    alignas(64) Real dots[kMaxCorners][kBatch], totals[kBatch];
    for (int64_t batch = start; batch < limit; ++batch) {
      const int64_t first = warp.FirstPoint(batch);
      const int count = warp.FindTaps(batch, /*with_slopes=*/true, taps);
      for (int axis = 0; axis < axes; ++axis) {
        warp.locator.FindCorners(taps, count, axis, /*mark_unread=*/false, &corners);
        if (axis == 0) {  // The axes differ only in their weights.
          Pixels<T>::Dot(corners, &input(warp.ImageOf(batch), 0, 0, 0, 0),
                         &grad[first * warp.channels], warp.channels, dots);
        }
        Pixels<T>::WeighDots(corners, dots, totals);
        for (int i = 0; i < count; ++i) grid_grad[(first + i) * axes + axis] = totals[i];
      }
    }
  });
}

// The number of bands that each image is cut into, so that every thread has work.
int64_t CountBands(Context& ctx, int64_t images, int64_t work_per_image) {
  constexpr int64_t kLeastWork = 1 << 14;
  const int64_t wanted = ctx.Threads() == 1 ? 1 : DivideUp(2 * ctx.Threads(), images);
  return std::clamp<int64_t>(work_per_image / kLeastWork, 1, wanted);
}

// Each unit owns a band of one image's pixels, and adds to them in the order of the points. The
// sums therefore have the same bits however many bands there are.
template <class T, class Coordinate>
void InputGradient(Context& ctx, In<T, 5> input, In<Coordinate, 5> grid, In<T, 5> grad,
                   Out<T, 5> input_grad, const Settings& settings) {
  using Real = Wide<T>;
  const Warp<Coordinate, Real> warp(ctx, input, grid, settings);
  if (input.size() == 0) return;
  const int64_t channels = warp.channels;
  const int64_t length =
      DivideUp(warp.pixels, CountBands(ctx, warp.images, warp.points * channels));
  const int64_t bands = DivideUp(warp.pixels, length);

  // With these, a band skips the batches that cannot touch it.
  const auto reaches = ctx.Scratch<Span>(bands > 1 ? warp.images * warp.batches : 0);
  ctx.Shard(reaches.size(), [&](int64_t start, int64_t limit) {
    Corners<Real> corners;
    for (int64_t batch = start; batch < limit; ++batch) {
      warp.FindCorners(batch, &corners);
      reaches(batch) = Pixels<T>::Reach(corners);
    }
  });

  const auto sum_band = [&](int64_t image, Span band, Real* sums) {
    Corners<Real> corners;
    std::fill_n(sums, band.size() * channels, 0);
    for (int64_t batch = image * warp.batches; batch < (image + 1) * warp.batches; ++batch) {
      if (bands > 1 && !reaches(batch).Meets(band)) continue;
      warp.FindCorners(batch, &corners);
      Pixels<T>::Scatter(corners, &grad[warp.FirstPoint(batch) * channels], channels, band, sums);
    }
  };
  ctx.ShardUneven(warp.images * bands, [&](int64_t start, int64_t limit) {
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t image = unit / bands;
      const Span band = PartOf({0, warp.pixels}, length, unit % bands);
      T* result = &input_grad[(image * warp.pixels + band.begin) * channels];
      if constexpr (std::is_same_v<T, Real>) {
        sum_band(image, band, result);
      } else {
        const auto sums = ctx.Scratch<Real>(band.size() * channels);
        sum_band(image, band, sums.data());
        std::copy(sums.begin(), sums.end(), result);
      }
    }
  });
}

constexpr auto kClauses = [](auto& op) {
  op.Input("input: T[images, depth..., height, width, channels]", "Only a volume has a depth.")
      .Input("grid: Tgrid[images, layers..., rows, columns, axes]",
             "The x, y and perhaps z of each point. float64 if T is.")
      .Attr("mode: {'bilinear', 'nearest', 'bicubic'} = 'bilinear'")
      .Attr("padding_mode: {'zeros', 'border', 'reflection'} = 'zeros'")
      .Attr("align_corners: bool = false",
            "Whether -1 and 1 are the centres of the outer pixels, and not their outer edges.")
      .Attr("is_flow: bool = false",
            "Whether the grid holds each pixel's displacement, in pixels. A flow is reflected as "
            "with align_corners.")
      .Attr("derivative: list(int >= 0, <= 1000) == 3 = [0, 0, 0]",
            "For gradients of higher order: how often the result is differentiated by x, y and z.")
      .Require("axes == 2 || axes == 3", "each point must have an x, a y and perhaps a z");
};
constexpr auto kGradInput = [](auto& op) {
  op.Input("grad: T[images, layers..., rows, columns, channels]");
};

#define TFOPS_WARP_TYPES(function)                                                    \
  function<float, float>, function<Float16, float>, function<BFloat16, float>,        \
      function<float, double>, function<Float16, double>, function<BFloat16, double>, \
      function<double, double>

TFOPS_OP("TfOps>GridSample")
    .Doc("Interpolates an image or a volume at the points of a grid.")
    .With(kClauses)
    .Output("output: T[images, layers..., rows, columns, channels]")
    .Cpu(TFOPS_WARP_TYPES(Sample));

TFOPS_OP("TfOps>GridSampleInputGrad")
    .Doc("The gradient of GridSample with respect to the input, of which it reads only the shape.")
    .With(kClauses)
    .With(kGradInput)
    .Output("input_grad: T[images, depth..., height, width, channels]")
    .Cpu(TFOPS_WARP_TYPES(InputGradient));

TFOPS_OP("TfOps>GridSamplePointGrad")
    .Doc("The gradient of GridSample with respect to the grid.")
    .With(kClauses)
    .With(kGradInput)
    .Output("grid_grad: Tgrid[images, layers..., rows, columns, axes]")
    .Cpu(TFOPS_WARP_TYPES(GridGradient));

}  // namespace
}  // namespace tfops::warping
