// What the three passes share around their matrix products.

#ifndef TFOPS_DEFORM_CONV_PRODUCTS_H_
#define TFOPS_DEFORM_CONV_PRODUCTS_H_

#include <tfops/matmul.h>
#include <tfops/op.h>

#include <cstdint>

#include "convolution.h"

namespace tfops::deform_conv {

using sampling::kIsWide;

// The pixels in one product, whose samples fit the processor's cache. The number does not depend on
// the threads, because a product's rounding depends on its sizes.
constexpr int64_t kTilePixels = 144;

// Reads up to `capacity` elements as Wide<T>, with a copy only for the 16-bit types.
template <class T>
class Widener {
 public:
  Widener(Context& ctx, int64_t capacity)
      : copy_(ctx.Scratch<Wide<T>>(kIsWide<T> ? 0 : capacity)) {}

  const Wide<T>* Read(const T* data, [[maybe_unused]] int64_t count) const {
    if constexpr (kIsWide<T>) {
      return data;
    } else {
      sampling::Sampling<T>::Widen(data, count, copy_.data());
      return copy_.data();
    }
  }

 private:
  Scratch<Wide<T>, 1> copy_;
};

// A view of some columns of a matrix that is `width` columns wide.
template <class Real>
Matrix<Real> ColumnsOf(Real* data, int64_t rows, int64_t width, Span columns) {
  return {data + columns.begin, rows, columns.size(), width};
}

template <class T>
Span OutChannelsOf(const Convolution<T>& c, int64_t group) {
  return PartOf({0, c.out_channels}, c.group_out_channels, group);
}

// The filters of one group at one point, as a matrix of [channels, out channels].
template <class T>
Matrix<const Wide<T>> FiltersOf(const Convolution<T>& c, const Wide<T>* filters, int64_t point,
                                int64_t group) {
  return ColumnsOf(filters + point * c.group_channels * c.out_channels, c.group_channels,
                   c.out_channels, OutChannelsOf(c, group));
}

}  // namespace tfops::deform_conv

#endif  // TFOPS_DEFORM_CONV_PRODUCTS_H_
