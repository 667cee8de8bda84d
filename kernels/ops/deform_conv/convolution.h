// Where a deformable convolution samples its input, and the matrices that its passes multiply.
//
// A "pixel" is one of the output's, counted through the whole batch. A "point" is one of the
// kernel's rows x columns places. Each pixel samples the input once for each point and offset
// group.

#pragma once

#include <tfops/matmul.h>
#include <tfops/op.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "../common/sampling.h"
#include "../common/span.h"

namespace tfops::deform_conv {

// The op's attributes. Each list has the value for the rows, then the value for the columns.
struct Settings {
  std::vector<int64_t> strides, padding, dilations;
  bool same_padding;
  std::vector<int64_t> derivative;
};

template <class T, int Rank>
T* DataOrNull(const std::optional<View<T, Rank>>& tensor) {
  return tensor ? tensor->data() : nullptr;
}

// Calls visit(group, the channels in it) for each group of `group_size` that `channels` meets.
template <class Visit>
void ForEachGroup(Span channels, int64_t group_size, Visit visit) {
  for (int64_t group = channels.begin / group_size; group * group_size < channels.end; ++group) {
    visit(group, channels.Within({group * group_size, (group + 1) * group_size}));
  }
}

// The two rows or columns around a position, leaving out any that is off the map.
template <class Real>
class Neighbours {
 public:
  // `order` 0 interpolates, and 1 gives the slope. Between pixels, higher orders are zero.
  Neighbours(Real position, int64_t size, int64_t stride, int64_t order, Real factor) {
    // The test is negated so that a NaN position has no neighbours.
    if (order > 1 || !(position >= -1 && position < static_cast<double>(size))) return;
    const int64_t low = position < 0 ? -1 : static_cast<int64_t>(position);
    const Real fraction = position - low;
    if (low >= 0) taps_[count_++] = {low * stride, factor * (order == 0 ? 1 - fraction : -1)};
    if (low + 1 < size && (order == 1 || fraction > 0)) {
      taps_[count_++] = {(low + 1) * stride, factor * (order == 0 ? fraction : 1)};
    }
  }

  operator sampling::Taps<Real>() const { return {taps_, taps_ + count_}; }

 private:
  sampling::Tap<Real> taps_[2];
  int count_ = 0;
};

template <class Real>
struct Sample {
  int64_t index;  // Its place in the mask. Its two offsets start at 2 * index.
  int64_t image;
  Real y, x, mask;
};

template <class Real>
struct Stencil {
  Neighbours<Real> rows, columns;

  operator sampling::Footprint<Real>() const { return {rows, columns}; }
};

// The signature has already checked the sizes. `offset` must not be empty.
template <class T>
class Convolution {
 public:
  using Real = Wide<T>;

  Convolution(In<T, 4> input, In<T, 4> offset, In<T, 4> filters, std::optional<In<T, 4>> mask,
              const Settings& settings)
      : channels(input.dim(3)),
        out_channels(filters.dim(3)),
        points(filters.dim(0) * filters.dim(1)),
        image_pixels(offset.dim(1) * offset.dim(2)),
        pixels(offset.dim(0) * image_pixels),
        image_size(input.dim(1) * input.dim(2) * channels),
        group_channels(filters.dim(2)),
        group_out_channels(out_channels / (channels / group_channels)),
        offset_groups(offset.dim(3) / (2 * points)),
        offset_group_channels(channels / offset_groups),
        input_(input.data()),
        offset_(offset.data()),
        mask_(DataOrNull(mask)),
        out_width_(offset.dim(2)),
        kernel_width_(filters.dim(1)) {
    for (int i = 0; i < 2; ++i) {
      Axis& axis = axes_[i];
      axis = {image_size ? input.dim(1 + i) : 0, settings.strides[i], settings.dilations[i],
              settings.padding[i], settings.derivative[i]};
      if (!settings.same_padding) continue;
      // As in TensorFlow, the odd pixel of padding comes after.
      const int64_t last =
          (offset.dim(1 + i) - 1) * axis.stride + (filters.dim(i) - 1) * axis.dilation;
      axis.padding += std::max<int64_t>(last + 1 - (input.dim(1 + i) + 2 * axis.padding), 0) / 2;
    }
  }

  // Calls visit(pixel, sample, channels) for `some` pixels, and each offset group in `part`.
  template <class Visit>
  void ForEachSample(Span some, int64_t point, Span part, Visit visit) const {
    const int64_t down = point / kernel_width_ * axes_[0].dilation - axes_[0].padding;
    const int64_t across = point % kernel_width_ * axes_[1].dilation - axes_[1].padding;
    ForEachGroup(part, offset_group_channels, [&](int64_t group, Span its_channels) {
      for (int64_t pixel = some.begin; pixel < some.end; ++pixel) {
        const int64_t index = (pixel * offset_groups + group) * points + point;
        const int64_t image = pixel / image_pixels, place = pixel - image * image_pixels;
        const Real y = Real(place / out_width_ * axes_[0].stride + down) + offset_[2 * index];
        const Real x = Real(place % out_width_ * axes_[1].stride + across) + offset_[2 * index + 1];
        visit(pixel, Sample<Real>{index, image, y, x, mask_ ? Real(mask_[index]) : 1},
              its_channels);
      }
    });
  }

  // A sample's weights times `factor`, or with `by_y` or `by_x`, their derivative.
  Stencil<Real> Weigh(const Sample<Real>& sample, Real factor, int by_y = 0, int by_x = 0) const {
    return {{sample.y, axes_[0].size, axes_[1].size * channels, axes_[0].derivative + by_y, factor},
            {sample.x, axes_[1].size, channels, axes_[1].derivative + by_x, 1}};
  }

  void Gather(int64_t image, const Stencil<Real>& stencil, Span part, Real* to) const {
    const T* first = image_size ? input_ + image * image_size + part.begin : input_;
    sampling::Sampling<T>::GatherWide(first, stencil, {part.size()}, to);
  }

  // Writes what `some` pixels sample at `point`, as a matrix of [pixels, `part` of the channels].
  void SampleMatrix(Span some, int64_t point, Span part, Real* matrix) const {
    ForEachSample(some, point, part, [&](int64_t pixel, const Sample<Real>& sample, Span group) {
      Real* row = matrix + (pixel - some.begin) * part.size();
      Gather(sample.image, Weigh(sample, sample.mask), group, row + group.begin - part.begin);
    });
  }

  const int64_t channels, out_channels, points, image_pixels, pixels, image_size;
  const int64_t group_channels, group_out_channels, offset_groups, offset_group_channels;

 private:
  struct Axis {
    int64_t size, stride, dilation, padding, derivative;
  };

  const T *input_, *offset_, *mask_;
  int64_t out_width_, kernel_width_;
  Axis axes_[2];
};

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
