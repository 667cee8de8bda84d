// RoIAlign of rotated boxes, and its gradient with respect to the features.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "align_signature.h"
#include "bin_taps.h"
#include "samples.h"

namespace tfops::rotated {
namespace {

using sampling::Footprint;
using sampling::kIsWide;
using sampling::Sampling;

template <class T>
void Pool(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale, Out<T, 4> pooled,
          AlignAttrs attrs) {
  const MapShape map = MapShape::Of(features);
  const std::vector<SampledBox> boxes = PlaceBoxes(ctx, map, rois, scale, attrs);
  if (features.size() == 0 || pooled.size() == 0) return pooled.fill(0);
  constexpr size_t kCacheBytes = 16 << 20;
  const bool stream =
      pooled.size() * sizeof(T) > kCacheBytes &&
      (map.channels * sizeof(T) | reinterpret_cast<uintptr_t>(&pooled[0])) % 64 == 0;

  // The unit is one row of a box's bins, so that even one large box is shared among the threads.
  ctx.Shard(pooled.dim(0) * pooled.dim(1), [&](int64_t start, int64_t limit) {
    const auto sums = ctx.Scratch<Wide<T>>(map.channels);
    BinTaps<Wide<T>> taps(map);
    for (int64_t unit = start; unit < limit; ++unit) {
      const SampledBox& box = boxes[unit / pooled.dim(1)];
      const T* image = &features(box.image, 0, 0, 0);
      for (int64_t row = unit % pooled.dim(1), column = 0; column < pooled.dim(2); ++column) {
        T* bin = &pooled(box.number, row, column, 0);
        const Wide<T>* earlier = nullptr;
        taps.Weigh(box, row, column, [&](auto* first, auto* last, bool is_final) {
          const auto pixels = Footprint<Wide<T>>::Listing({first, last});
          if (is_final) {
            Sampling<T>::Gather(image, pixels, {map.channels}, bin, {0, stream}, earlier);
          } else {
            Sampling<T>::GatherWide(image, pixels, {map.channels}, sums.data(), {}, earlier);
            earlier = sums.data();
          }
        });
      }
    }
    sampling::FinishStreaming();
  });
}

// Adds the gradient of one box's bins to a band of an image's rows, which starts at `sums`.
// `room` is for one widened bin.
template <class T>
void SpreadBox(const SampledBox& box, In<T, 4> grad, Span band, BinTaps<Wide<T>>& taps,
               Wide<T>* room, Wide<T>* sums) {
  const int64_t channels = grad.dim(3), row_size = box.map_width * channels;
  const Span offsets = {band.begin * row_size, band.end * row_size};
  const Span all_columns = {0, box.columns.total};
  if (!box.Reach({0, box.rows.total}, all_columns).Meets(band)) return;
  for (int64_t row = 0; row < grad.dim(1); ++row) {
    if (!box.Reach(box.rows.SamplesOf(row), all_columns).Meets(band)) continue;
    for (int64_t column = 0; column < grad.dim(2); ++column) {
      if (!box.Reach(box.rows.SamplesOf(row), box.columns.SamplesOf(column)).Meets(band)) continue;
      const auto* bin = sampling::Widened(&grad(box.number, row, column, 0), channels, room);
      taps.Weigh(box, row, column, [&](auto* first, auto* last, bool /*is_final*/) {
        auto* end = first;
        for (const auto* tap = first; tap < last; ++tap) {
          if (offsets.Contains(tap->offset)) *end++ = {tap->offset - offsets.begin, tap->weight};
        }
        sampling::Spread(bin, Footprint<Wide<T>>::Listing({first, end}), {channels}, sums);
      });
    }
  }
}

// The unit is a band of an image's rows. So no two threads write one element, and each sum has the
// order of the boxes at any thread count.
template <class T>
void FeaturesGrad(Context& ctx, In<T, 4> features, In<Wide<T>, 2> rois, Wide<T> scale,
                  In<T, 4> grad, Out<T, 4> features_grad, AlignAttrs attrs) {
  const MapShape map = MapShape::Of(features);
  const std::vector<SampledBox> boxes = PlaceBoxes(ctx, map, rois, scale, attrs);
  if (features.size() == 0) return;
  // A bin is weighed again by each band that it crosses, so an image has only a few.
  constexpr int64_t kFewestBands = 8, kMostBands = 64;
  const int64_t wanted =
      std::clamp(DivideUp(4 * ctx.Threads(), map.images), kFewestBands, kMostBands);
  const int64_t band_rows = DivideUp(map.height, wanted);
  const int64_t bands = DivideUp(map.height, band_rows), row_size = map.width * map.channels;

  ctx.ShardUneven(map.images * bands, [&](int64_t start, int64_t limit) {
    const auto copy = ctx.Scratch<Wide<T>>(kIsWide<T> ? 0 : band_rows * row_size);
    const auto room = ctx.Scratch<Wide<T>>(kIsWide<T> ? 0 : map.channels);
    BinTaps<Wide<T>> taps(map);
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t image = unit / bands;
      const Span band = PartOf({0, map.height}, band_rows, unit % bands);
      T* result = &features_grad(image, band.begin, 0, 0);
      Wide<T>* sums = copy.data();
      if constexpr (kIsWide<T>) sums = result;
      std::fill_n(sums, band.size() * row_size, 0);
      const auto is_earlier = [&](const SampledBox& box) { return box.image < image; };
      for (auto box = std::partition_point(boxes.begin(), boxes.end(), is_earlier);
           box != boxes.end() && box->image == image; ++box) {
        SpreadBox(*box, grad, band, taps, room.data(), sums);
      }
      if constexpr (!kIsWide<T>) Sampling<T>::Narrow(sums, band.size() * row_size, result);
    }
  });
}

TFOPS_OP("TfOps>RotatedRoiAlign")
    .Doc("Pools each rotated box to a fixed size, by the mean of bilinear samples.")
    .With(kAlignClauses)
    .Output("pooled: T[boxes, pooled_height, pooled_width, channels]")
    .Cpu(TFOPS_ROI_TYPES(Pool));

TFOPS_OP("TfOps>RotatedRoiAlignGrad")
    .Doc("The gradient of RotatedRoiAlign with respect to the features.")
    .With(kAlignClauses)
    .Input("grad: T[boxes, pooled_height, pooled_width, channels]")
    .Output("features_grad: T[images, height, width, channels]")
    .Cpu(TFOPS_ROI_TYPES(FeaturesGrad));

}  // namespace
}  // namespace tfops::rotated
