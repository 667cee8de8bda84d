// The forward pass. A tile of pixels takes the kernel's points one by one: it samples the input,
// and multiplies that by the point's filters. So the samples of a whole image never exist at once.

#pragma once

#include <algorithm>
#include <cstdint>

#include "convolution.h"

namespace tfops::deform_conv {

// `bias` may be null.
template <class T>
void Forward(Context& ctx, const Convolution<T>& c, In<T, 4> filters, const T* bias,
             Out<T, 4> output) {
  using Real = Wide<T>;
  using Sampling = sampling::Sampling<T>;
  const Widener<T> widener(ctx, filters.size());
  const Real* weights = widener.Read(filters.data(), filters.size());

  ctx.Shard(DivideUp(c.pixels, kTilePixels), [&](int64_t start, int64_t limit) {
    const auto samples = ctx.Scratch<Real>(std::min(c.pixels, kTilePixels), c.channels);
    const auto sums = ctx.Scratch<Real>(samples.dim(0), c.out_channels);
    for (int64_t index = start; index < limit; ++index) {
      const Span tile = PartOf({0, c.pixels}, kTilePixels, index);
      const int64_t rows = tile.size();
      for (int64_t row = 0; bias && row < rows; ++row) {
        Sampling::Widen(bias, c.out_channels, &sums(row, 0));
      }
      for (int64_t point = 0; point < c.points; ++point) {
        c.SampleMatrix(tile, point, {0, c.channels}, samples.data());
        ForEachGroup({0, c.channels}, c.group_channels, [&](int64_t group, Span channels) {
          MatMul(ColumnsOf(samples.data(), rows, c.channels, channels),
                 FiltersOf(c, weights, point, group),
                 ColumnsOf(sums.data(), rows, c.out_channels, OutChannelsOf(c, group)),
                 /*accumulate=*/bias || point > 0);
        });
      }
      Sampling::Narrow(sums.data(), rows * c.out_channels, &output[tile.begin * c.out_channels]);
    }
  });
}

}  // namespace tfops::deform_conv
