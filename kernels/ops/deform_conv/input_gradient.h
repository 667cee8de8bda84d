// The gradients with respect to the input, the offsets and the mask.
//
// All three follow from the gradient of the samples, which is kept for a run of pixels at a time.
// Threads divide the pixels to compute that gradient, and then divide the channels to add it to the
// input's gradient. So no two threads write the same element, and the sums have the same order at
// any thread count.

#pragma once

#include <algorithm>
#include <cstdint>

#include "convolution.h"

namespace tfops::deform_conv {

template <class T>
class InputGradient {
 public:
  using Real = Wide<T>;

  // `mask_grad` may be null.
  InputGradient(Context& ctx, const Convolution<T>& c, In<T, 4> filters, const T* grad,
                T* offset_grad, T* mask_grad)
      : ctx_(ctx),
        c_(c),
        widener_(ctx, filters.size()),
        filters_(widener_.Read(filters.data(), filters.size())),
        grad_(grad),
        offset_grad_(offset_grad),
        mask_grad_(mask_grad),
        samples_grad_(ctx.Scratch<Real>(c.points, std::min(c.pixels, kRunPixels), c.channels)) {}

  void Run(Out<T, 4> input_grad) const {
    // Small images are processed together. The 16-bit types are summed in a float copy of them.
    const int64_t images = input_grad.dim(0);
    const int64_t together = std::clamp<int64_t>(kRunPixels / c_.image_pixels, 1, images);
    const auto copy = ctx_.Scratch<Real>(kIsWide<T> ? 0 : together * c_.image_size);
    for (int64_t first = 0; first < images; first += together) {
      const int64_t count = std::min(together, images - first), size = count * c_.image_size;
      T* result = &input_grad[first * c_.image_size];
      Real* sums = copy.data();
      if constexpr (kIsWide<T>) sums = result;
      ctx_.Shard(size,
                 [&](int64_t start, int64_t limit) { std::fill(sums + start, sums + limit, 0); });

      const Span pixels = {first * c_.image_pixels, (first + count) * c_.image_pixels};
      for (int64_t index = 0; index < DivideUp(pixels.size(), kRunPixels); ++index) {
        const Span run = PartOf(pixels, kRunPixels, index);
        ToSamples(run);
        ToInput(run, {first, first + count}, sums);
      }
      if constexpr (!kIsWide<T>) {
        ctx_.Shard(size, [&](int64_t start, int64_t limit) {
          sampling::Sampling<T>::Narrow(sums + start, limit - start, result + start);
        });
      }
    }
  }

 private:
  using Sampling = sampling::Sampling<Real>;
  static constexpr int64_t kRunPixels = 8 * kTilePixels;
  static constexpr int64_t kSliceChannels = 64;

  void ToSamples(Span run) const {
    ctx_.Shard(DivideUp(run.size(), kTilePixels) * c_.points, [&](int64_t start, int64_t limit) {
      const Widener<T> widener(ctx_, std::min(run.size(), kTilePixels) * c_.out_channels);
      const auto change = ctx_.Scratch<Real>(c_.offset_group_channels);
      for (int64_t unit = start; unit < limit; ++unit) {
        const Span tile = PartOf(run, kTilePixels, unit / c_.points);
        const int64_t point = unit % c_.points, rows = tile.size();
        const Real* grad =
            widener.Read(grad_ + tile.begin * c_.out_channels, rows * c_.out_channels);
        Real* matrix = &samples_grad_(point, tile.begin - run.begin, 0);
        ForEachGroup({0, c_.channels}, c_.group_channels, [&](int64_t group, Span channels) {
          MatMul(ColumnsOf(grad, rows, c_.out_channels, OutChannelsOf(c_, group)),
                 FiltersOf(c_, filters_, point, group).Transposed(),
                 ColumnsOf(matrix, rows, c_.channels, channels));
        });
        ToOffsetsAndMask(tile, point, matrix, change.data());
      }
    });
  }

  void ToOffsetsAndMask(Span tile, int64_t point, const Real* matrix, Real* change) const {
    const auto visit = [&](int64_t pixel, const Sample<Real>& sample, Span channels) {
      const auto along = [&](const Stencil<Real>& stencil) {
        c_.Gather(sample.image, stencil, channels, change);
        const Real* row = matrix + (pixel - tile.begin) * c_.channels;
        return Sampling::Dot(row + channels.begin, change, channels.size());
      };
      offset_grad_[2 * sample.index] = along(c_.Weigh(sample, sample.mask, 1, 0));
      offset_grad_[2 * sample.index + 1] = along(c_.Weigh(sample, sample.mask, 0, 1));
      if (mask_grad_) mask_grad_[sample.index] = along(c_.Weigh(sample, 1));
    };
    c_.ForEachSample(tile, point, {0, c_.channels}, visit);
  }

  // `sums` is the input's gradient for these `images` only.
  void ToInput(Span run, Span images, Real* sums) const {
    const int64_t slices = DivideUp(c_.channels, kSliceChannels);
    ctx_.Shard(images.size() * slices, [&](int64_t start, int64_t limit) {
      for (int64_t unit = start; unit < limit; ++unit) {
        const Span slice = PartOf({0, c_.channels}, kSliceChannels, unit % slices);
        const Span pixels =
            PartOf({0, c_.pixels}, c_.image_pixels, images.begin + unit / slices).Within(run);
        Real* image = sums + unit / slices * c_.image_size;
        for (int64_t point = 0; point < c_.points; ++point) {
          const auto visit = [&](int64_t pixel, const Sample<Real>& sample, Span channels) {
            sampling::Spread<Real>(&samples_grad_(point, pixel - run.begin, channels.begin),
                                   c_.Weigh(sample, sample.mask), {channels.size()},
                                   image + channels.begin);
          };
          c_.ForEachSample(pixels, point, slice, visit);
        }
      }
    });
  }

  Context& ctx_;
  const Convolution<T>& c_;
  const Widener<T> widener_;
  const Real* filters_;
  const T* grad_;
  T *offset_grad_, *mask_grad_;
  const Scratch<Real, 3> samples_grad_;  // [points, pixels of the run, channels]
};

}  // namespace tfops::deform_conv
