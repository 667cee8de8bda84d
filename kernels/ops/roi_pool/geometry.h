// Fast R-CNN's rules for which pixels belong to a bin.

#pragma once

#include <cstdint>

#include "../common/boxes.h"

namespace tfops::roi_pool {

// How argmax stores the pixel y * width + x. A value with every bit set stands for no pixel.
enum class ArgmaxFormat {
  kPixel16,    // As a uint16. Training is bound by memory, so small maps use this one.
  kPixel32,    // As an int32.
  kElement32,  // As the int32 pixel * channels + channel.
};
constexpr int32_t kNoArgmax = -1;
constexpr int32_t kNoArgmax16 = 0xffff;

struct Point {
  int64_t y, x;
};

struct Bin {
  Span rows, columns;

  int64_t area() const { return rows.size() * columns.size(); }
  bool Contains(Point pixel) const { return rows.Contains(pixel.y) && columns.Contains(pixel.x); }
};

// A strip is one row of one box's bins.
template <class Real>
struct Strip {
  int64_t image_offset;  // Where its image starts in the features.
  int64_t offset;        // Where its first bin starts in the pooled output.
  Span rows;
  BoxSide<Real> columns;

  Bin operator[](int64_t column) const { return {rows, columns[column]}; }
};

// Everything about a call except the features. The arithmetic trusts it, so run checks.h first.
template <class Real>
struct Geometry : RoiCall<Real> {
  using Call = RoiCall<Real>;
  using Call::boxes, Call::channels, Call::height, Call::width, Call::pooled_height,
      Call::pooled_width, Call::rois, Call::scale, Call::Image, Call::image_size;

  ArgmaxFormat argmax_format;

  TFOPS_HOST_DEVICE BoxSide<Real> Rows(int64_t box) const {
    const Real* roi = rois + box * kRoiColumns;
    return {roi[2], roi[4], scale, FarCorner::kInside, pooled_height, height};
  }
  TFOPS_HOST_DEVICE BoxSide<Real> Columns(int64_t box) const {
    const Real* roi = rois + box * kRoiColumns;
    return {roi[1], roi[3], scale, FarCorner::kInside, pooled_width, width};
  }

  int64_t strips() const { return boxes * pooled_height; }
  int64_t strip_size() const { return pooled_width * channels; }

  Strip<Real> StripAt(int64_t box, int64_t row) const {
    return {Image(box) * image_size(), (box * pooled_height + row) * strip_size(), Rows(box)[row],
            Columns(box)};
  }
  Strip<Real> StripAt(int64_t number) const {
    return StripAt(number / pooled_height, number % pooled_height);
  }

  TFOPS_HOST_DEVICE bool short_argmax() const { return argmax_format == ArgmaxFormat::kPixel16; }
  bool argmax_counts_channels() const { return argmax_format == ArgmaxFormat::kElement32; }
  int64_t argmax_per_pixel() const { return argmax_counts_channels() ? channels : 1; }

  TFOPS_HOST_DEVICE int32_t ReadArgmax(const void* argmax, int64_t offset) const {
    if (!short_argmax()) return static_cast<const int32_t*>(argmax)[offset];
    const int32_t value = static_cast<const uint16_t*>(argmax)[offset];
    return value == kNoArgmax16 ? kNoArgmax : value;
  }

  // A pixel above the map stands for an argmax that is negative or names another channel.
  Point PixelOf(int32_t argmax, int64_t channel) const {
    constexpr Point kNowhere = {-1, -1};
    if (argmax < 0 || height == 0 || width == 0) return kNowhere;
    uint32_t pixel = argmax;  // 32-bit division is much faster than 64-bit.
    if (argmax_counts_channels()) {
      if (pixel % static_cast<uint32_t>(channels) != channel) return kNowhere;
      pixel /= static_cast<uint32_t>(channels);
    }
    return {pixel / static_cast<uint32_t>(width), pixel % static_cast<uint32_t>(width)};
  }
};

}  // namespace tfops::roi_pool
