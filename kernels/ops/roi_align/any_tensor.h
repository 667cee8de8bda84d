// A tensor of rank 4, of any type that is summed in Real. Only the innermost loops need to know the
// type, so float and both 16-bit types share one compiled copy of each pass.

#pragma once

#include <tfops/op.h>

#include <cstdint>
#include <type_traits>

#include "../common/sampling.h"

namespace tfops::roi_align {

// The methods that take a place are those of sampling.h, with that place for the pointer.
template <class Real>
class AnyTensor {
 public:
  using Footprint = sampling::Footprint<Real>;

  template <class T, class Element = std::remove_const_t<T>>
  AnyTensor(View<T, 4> view)
      : data_(const_cast<Element*>(view.data())),
        dims_{view.dim(0), view.dim(1), view.dim(2), view.dim(3)},
        size_(view.size()),
        element_bytes_(sizeof(T)),
        is_bfloat16_(std::is_same_v<Element, BFloat16>) {
    static_assert(std::is_same_v<Wide<Element>, Real>);
  }

  int64_t dim(int axis) const { return dims_[axis]; }
  int64_t size() const { return size_; }
  int64_t element_bytes() const { return element_bytes_; }

  int64_t Place(int64_t image, int64_t y, int64_t x) const {
    return ((image * dims_[1] + y) * dims_[2] + x) * dims_[3];
  }

  bool IsLargerThanCaches() const { return size_ * element_bytes_ > 16 << 20; }

  // Whether Gather should write this tensor's pixels past the caches.
  bool SuitsStreaming() const {
    return IsLargerThanCaches() &&
           (dims_[3] * element_bytes_ | reinterpret_cast<uintptr_t>(data_)) % 64 == 0;
  }

  // Asks for every cache line that holds one of these elements.
  TFOPS_INLINE void Prefetch(int64_t place, int64_t count) const {
    const uintptr_t begin = reinterpret_cast<uintptr_t>(data_) + place * element_bytes_;
    for (uintptr_t line = begin / 64 * 64; line < begin + count * element_bytes_; line += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
    }
  }

  // `to` must have this tensor's type.
  void Gather(int64_t place, const Footprint& pixels, sampling::Channels channels,
              const AnyTensor& to, int64_t to_place, sampling::Hints hints,
              const Real* earlier = nullptr) const {
    At(place, [&](auto* from, auto loops) {
      loops.Gather(from, pixels, channels, static_cast<decltype(from)>(to.data_) + to_place, hints,
                   earlier);
    });
  }

  void GatherWide(int64_t place, const Footprint& pixels, sampling::Channels channels, Real* to,
                  const Real* earlier = nullptr) const {
    At(place,
       [&](auto* from, auto loops) { loops.GatherWide(from, pixels, channels, to, {}, earlier); });
  }

  Real Dot(int64_t place, const Real* other, int64_t count) const {
    return At(place, [&](auto* values, auto loops) { return loops.Dot(values, other, count); });
  }

  const Real* Widened(int64_t place, int64_t count, Real* room) const {
    return At(place, [&](auto* values, auto) { return sampling::Widened(values, count, room); });
  }

  // It streams if the tensor is large, so FinishStreaming must follow.
  void Narrow(const Real* from, int64_t count, int64_t place) const {
    At(place, [&](auto* to, auto loops) { loops.Narrow(from, count, to, IsLargerThanCaches()); });
  }

 private:
  // Calls use(pointer, loops) with the elements' true type.
  template <class Use>
  TFOPS_INLINE auto At(int64_t place, Use use) const {
    using sampling::Sampling;
    if constexpr (std::is_same_v<Real, float>) {
      if (is_bfloat16_) return use(static_cast<BFloat16*>(data_) + place, Sampling<BFloat16>());
      if (element_bytes_ == 2)
        return use(static_cast<Float16*>(data_) + place, Sampling<Float16>());
    }
    return use(static_cast<Real*>(data_) + place, Sampling<Real>());
  }

  void* data_;
  int64_t dims_[4], size_, element_bytes_;
  bool is_bfloat16_;
};

}  // namespace tfops::roi_align
