// Sampling an image or a volume at the points of a grid, or at each pixel plus a flow.
//
// The gradients are written by hand, because derived ones are several times slower. With the
// `derivative` attribute, the two ops are also each other's gradients, of every order.

#include <algorithm>
#include <optional>
#include <type_traits>
#include <utility>

#include "pixels.h"
#include "read_ahead.h"
#include "warp.h"

namespace tfops::warping {
namespace {

template <class T, class Coordinate>
void Sample(Context& ctx, In<T, 5> input, In<Coordinate, 5> grid, Out<T, 5> output,
            const Settings& settings) {
  const Warp<Coordinate, Wide<T>> warp(ctx, input, grid, settings);
  if (input.size() == 0) return output.fill(0);
  ctx.ShardUneven(warp.images * warp.batches, [&](int64_t start, int64_t limit) {
    Batch<Wide<T>> batch;
    ReadAhead read_ahead;
    for (int64_t number = start; number < limit; ++number) {
      const Image<T> image = warp.ImageOf(input, number);
      T* samples = &output[warp.FirstPoint(number) * warp.channels];
      warp.FindTaps(number, /*with_slopes=*/false, &batch);
      batch.upcoming = read_ahead.Follow(batch.reach);
      Pixels<T>::Gather(batch, image, samples);
    }
  });
}

// The number of bands that each image is cut into, so that every thread has work. `copied` counts
// the sums that need scratch memory, of which a thread should hold only a small part.
int64_t CountBands(Context& ctx, int64_t images, int64_t work_per_image, int64_t copied) {
  constexpr int64_t kLeastWork = 1 << 14, kSmallCopy = 1 << 22, kMostForMemory = 16;
  const int64_t wanted = ctx.Threads() == 1 ? 1 : DivideUp(2 * ctx.Threads(), images);
  return std::max(std::clamp<int64_t>(work_per_image / kLeastWork, 1, wanted),
                  std::min(DivideUp(copied, kSmallCopy), kMostForMemory));
}

// The sums of one band of an image's pixels. They are zeroed only when a batch first reaches them,
// which brings them into the cache just in time.
template <class T>
class BandSums {
 public:
  BandSums(Span band, int64_t channels, Wide<T>* sums)
      : band_(band), channels_(channels), sums_(sums) {}

  void Add(const Batch<Wide<T>>& batch, const Image<T>& image, const T* grad) {
    ZeroUpTo(batch.reach.end);
    Pixels<T>::Scatter(batch, image, grad, band_, sums_);
  }

  void ZeroUpTo(int64_t pixel) {
    const int64_t end = (std::min(pixel, band_.end) - band_.begin) * channels_;
    if (end > zeroed_) std::fill(sums_ + std::exchange(zeroed_, end), sums_ + end, 0);
  }

 private:
  Span band_;
  int64_t channels_, zeroed_ = 0;
  Wide<T>* sums_;
};

// Each unit owns a band of one image's rows, and adds to them in the order of the points. The
// sums therefore have the same bits however many bands there are. The unit also owns a share of the
// image's batches, whose grid gradient it computes from the same taps.
template <class T, class Coordinate>
void Gradients(Context& ctx, In<T, 5> input, In<Coordinate, 5> grid, In<T, 5> grad,
               std::optional<Out<T, 5>> input_grad, std::optional<Out<Coordinate, 5>> grid_grad,
               const Settings& settings, bool /*with_input_grad*/, bool /*with_grid_grad*/) {
  using Real = Wide<T>;
  const Warp<Coordinate, Real> warp(ctx, input, grid, settings);
  if (input.size() == 0) {
    if (grid_grad) grid_grad->fill(0);
    return;
  }
  const int64_t channels = warp.channels;
  const int64_t copied = input_grad && !std::is_same_v<T, Real> ? warp.pixels * channels : 0;
  const int64_t bands = CountBands(ctx, warp.images, warp.points * channels, copied);

  // With these, a band skips the batches that cannot touch it.
  const auto reaches = ctx.Scratch<Span>(input_grad && bands > 1 ? warp.images * warp.batches : 0);
  ctx.Shard(reaches.size(), [&](int64_t start, int64_t limit) {
    Batch<Real> batch;
    for (int64_t number = start; number < limit; ++number) {
      warp.FindTaps(number, /*with_slopes=*/false, &batch);
      reaches(number) = batch.reach;
    }
  });

  const auto run_unit = [&](int64_t image_number, Span band, Span share, Real* memory) {
    Batch<Real> batch;
    ReadAhead read_ahead;
    BandSums<T> sums(band, channels, memory);
    for (int64_t i = 0; i < warp.batches; ++i) {
      const int64_t number = image_number * warp.batches + i, first = warp.FirstPoint(number);
      const bool adds = band.size() > 0 && (bands == 1 || reaches(number).Meets(band));
      const bool owns = grid_grad && share.Contains(i);
      if (!adds && !owns) continue;
      const Image<T> image = warp.ImageOf(input, number);
      warp.FindTaps(number, /*with_slopes=*/owns, &batch);
      batch.upcoming = read_ahead.Follow(batch.reach);
      if (owns) {
        alignas(64) Real slopes[kMaxAxes][kBatch];
        Pixels<T>::Slopes(batch, image, &grad[first * channels], slopes);
        warp.locator.JoinAxes(slopes, batch.points, &(*grid_grad)[first * batch.axes]);
      }
      if (adds) sums.Add(batch, image, &grad[first * channels]);
    }
    sums.ZeroUpTo(band.end);
  };

  ctx.ShardUneven(warp.images * bands, [&](int64_t start, int64_t limit) {
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t image = unit / bands, part = unit % bands;
      const auto part_of = [&](int64_t n) {
        return Span{n * part / bands, n * (part + 1) / bands};
      };
      const Span rows = part_of(input_grad ? warp.pixels / warp.width() : 0);
      const Span band = {rows.begin * warp.width(), rows.end * warp.width()};
      T* result =
          input_grad ? input_grad->data() + (image * warp.pixels + band.begin) * channels : nullptr;
      if constexpr (std::is_same_v<T, Real>) {
        run_unit(image, band, part_of(warp.batches), result);
      } else {
        const auto sums = ctx.Scratch<Real>(band.size() * channels);
        run_unit(image, band, part_of(warp.batches), sums.data());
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

#define TFOPS_WARP_TYPES(function)                                                    \
  function<float, float>, function<Float16, float>, function<BFloat16, float>,        \
      function<float, double>, function<Float16, double>, function<BFloat16, double>, \
      function<double, double>

TFOPS_OP("TfOps>GridSample")
    .Doc("Interpolates an image or a volume at the points of a grid.")
    .With(kClauses)
    .Output("output: T[images, layers..., rows, columns, channels]")
    .Cpu(TFOPS_WARP_TYPES(Sample));

TFOPS_OP("TfOps>GridSampleGrad")
    .Doc("The gradients of GridSample. One that the graph does not read is not computed.")
    .With(kClauses)
    .Input("grad: T[images, layers..., rows, columns, channels]")
    .Output("input_grad: T[images, depth..., height, width, channels] if with_input_grad")
    .Output("grid_grad: Tgrid[images, layers..., rows, columns, axes] if with_grid_grad")
    .Attr("with_input_grad: bool = true")
    .Attr("with_grid_grad: bool = true")
    .Cpu(TFOPS_WARP_TYPES(Gradients));

}  // namespace
}  // namespace tfops::warping
