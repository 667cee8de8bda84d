// The gradients with respect to the filters and the bias. Both are sums over all pixels, so threads
// divide the result among them, and each thread goes through the pixels in order.

#pragma once

#include <algorithm>
#include <cstdint>

#include "convolution.h"

namespace tfops::deform_conv {

template <class T>
void FilterGradient(Context& ctx, const Convolution<T>& c, const T* grad, Out<T, 4> filters_grad) {
  using Real = Wide<T>;
  constexpr int64_t kSliceChannels = 128;
  const int64_t slices = DivideUp(c.channels, kSliceChannels), width = c.group_out_channels;

  ctx.Shard(c.points * slices, [&](int64_t start, int64_t limit) {
    const int64_t most_rows = std::min(c.pixels, kTilePixels);
    const auto sums = ctx.Scratch<Real>(std::min(c.channels, kSliceChannels), width);
    const auto samples = ctx.Scratch<Real>(most_rows * sums.dim(0));
    const Widener<T> widener(ctx, most_rows * c.out_channels);
    for (int64_t unit = start; unit < limit; ++unit) {
      const int64_t point = unit / slices;
      const Span slice = PartOf({0, c.channels}, kSliceChannels, unit % slices);
      for (int64_t index = 0; index < DivideUp(c.pixels, kTilePixels); ++index) {
        const Span tile = PartOf({0, c.pixels}, kTilePixels, index);
        const int64_t rows = tile.size();
        const Real* wide = widener.Read(grad + tile.begin * c.out_channels, rows * c.out_channels);
        c.SampleMatrix(tile, point, slice, samples.data());
        ForEachGroup(slice, c.group_channels, [&](int64_t group, Span channels) {
          const Span part = {channels.begin - slice.begin, channels.end - slice.begin};
          MatMul(ColumnsOf(samples.data(), rows, slice.size(), part).Transposed(),
                 ColumnsOf(wide, rows, c.out_channels, OutChannelsOf(c, group)),
                 Matrix<Real>{&sums(part.begin, 0), part.size(), width, width},
                 /*accumulate=*/index > 0);
        });
      }
      for (int64_t channel = slice.begin; channel < slice.end; ++channel) {
        const int64_t row = point * c.group_channels + channel % c.group_channels;
        const Span columns = OutChannelsOf(c, channel / c.group_channels);
        sampling::Sampling<T>::Narrow(&sums(channel - slice.begin, 0), width,
                                      &filters_grad[row * c.out_channels + columns.begin]);
      }
    }
  });
}

template <class T>
void BiasGradient(Context& ctx, In<T, 4> grad, Out<T, 1> bias_grad) {
  constexpr int64_t kSliceChannels = 32;
  const int64_t channels = bias_grad.size();
  ctx.Shard(DivideUp(channels, kSliceChannels), [&](int64_t start, int64_t limit) {
    for (int64_t unit = start; unit < limit; ++unit) {
      const Span slice = PartOf({0, channels}, kSliceChannels, unit);
      double sums[kSliceChannels] = {};
      for (int64_t first = slice.begin; first < grad.size(); first += channels) {
        for (int64_t i = 0; i < slice.size(); ++i) sums[i] += Wide<T>(grad[first + i]);
      }
      for (int64_t i = 0; i < slice.size(); ++i) bias_grad(slice.begin + i) = sums[i];
    }
  });
}

}  // namespace tfops::deform_conv
