// The 16-bit floating types, without TensorFlow's or Eigen's headers.

#ifndef TFOPS_ELEMENTS_H_
#define TFOPS_ELEMENTS_H_

#include <cstdint>
#include <limits>
#include <type_traits>

#include "internal/attributes.h"

namespace tfops {
namespace internal {

template <class To, class From>
TFOPS_ANYWHERE To SameBits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

TFOPS_ANYWHERE int32_t Smaller(int32_t a, int32_t b) { return a < b ? a : b; }
TFOPS_ANYWHERE int32_t Larger(int32_t a, int32_t b) { return a > b ? a : b; }

// The conversions have no branch, so that the compiler can vectorise a loop around them. No step
// makes a subnormal float, which TensorFlow's threads would read as zero.
struct IeeeHalfFormat {
  static constexpr int kFractionBits = 10;

  static TFOPS_ANYWHERE float Widen(uint16_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t moved = static_cast<uint32_t>(static_cast<int16_t>(bits)) << 13;
    // The three top bits of the exponent are set, so that infinity and NaN stay what they are.
    const float as_normal = SameBits<float>((moved & 0x0fffe000) | 0x70000000) * 0x1p-112f;
    // A subnormal number has no leading one. For any other number, this is the larger value.
    const float as_subnormal = as_normal + (as_normal - 0x1p-14f);
    const float magnitude = as_subnormal < as_normal ? as_subnormal : as_normal;
    return __builtin_copysignf(magnitude, SameBits<float>(moved));
#endif
  }

  static TFOPS_ANYWHERE uint16_t Narrow(uint32_t bits) {
    constexpr int32_t kInfinity = 0x7f800000, kOverflow = (127 + 16) << 23;
    constexpr int32_t kSmallestNormal = (127 - 14) << 23;
    const int32_t magnitude = bits & 0x7fffffff, limited = Smaller(magnitude, kOverflow);
    const int32_t exponent = Larger(limited & kInfinity, kSmallestNormal);
    // Floats of this size are spaced like the result, so the addition rounds and leaves the
    // result's digits in the low 16 bits. Those start out with the change of the exponent's bias.
    const float grid = SameBits<float>(exponent + (13 << 23) + uint16_t(-(kSmallestNormal >> 13)));
    const uint32_t rounded = SameBits<uint32_t>(SameBits<float>(limited) + grid) + (exponent >> 13);
    const uint32_t nan = (kInfinity - magnitude) >> 22 & 0x200;
    return rounded | nan | (bits >> 16 & 0x8000);
  }
};

struct BrainFloatFormat {
  static constexpr int kFractionBits = 7;

  static TFOPS_ANYWHERE float Widen(uint32_t bits) { return SameBits<float>(bits << 16); }

  static TFOPS_ANYWHERE uint16_t Narrow(uint32_t bits) {
    const float value = SameBits<float>(bits), quiet_nan = SameBits<float>(bits | 0x400000);
    const float to_nearest_even = SameBits<float>(bits + 0x7fff + (bits >> 16 & 1));
    return SameBits<uint32_t>(value == value ? to_nearest_even : quiet_nan) >> 16;
  }
};

// Converts to and from float implicitly, so arithmetic is done in float and rounded when stored.
template <class Format>
struct ShortFloat {
  ShortFloat() = default;
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  TFOPS_ANYWHERE ShortFloat(Number value)
      : bits(Format::Narrow(SameBits<uint32_t>(static_cast<float>(value)))) {}

  TFOPS_ANYWHERE operator float() const { return Format::Widen(bits); }

  TFOPS_ANYWHERE void operator+=(float other) { *this = *this + other; }
  TFOPS_ANYWHERE void operator-=(float other) { *this = *this - other; }
  TFOPS_ANYWHERE void operator*=(float other) { *this = *this * other; }
  TFOPS_ANYWHERE void operator/=(float other) { *this = *this / other; }

  uint16_t bits;
};

template <class T>
struct Widened {
  using type = T;
};
template <class Format>
struct Widened<ShortFloat<Format>> {
  using type = float;
};

}  // namespace internal

// Laid out like Eigen::half and tensorflow::bfloat16.
using Float16 = internal::ShortFloat<internal::IeeeHalfFormat>;
using BFloat16 = internal::ShortFloat<internal::BrainFloatFormat>;

// The type in which to do arithmetic on T: float for Float16 and BFloat16, and otherwise T itself.
template <class T>
using Wide = typename internal::Widened<T>::type;

}  // namespace tfops

// Without this specialisation, every limit would silently be zero.
template <class Format>
struct std::numeric_limits<tfops::internal::ShortFloat<Format>> : std::numeric_limits<float> {
  using T = tfops::internal::ShortFloat<Format>;

  static constexpr bool is_iec559 = false;
  static constexpr int digits = Format::kFractionBits + 1;
  static constexpr int digits10 = (digits - 1) * 3 / 10, max_digits10 = 2 + digits * 3 / 10;
  static constexpr int max_exponent = 1 << (14 - Format::kFractionBits);
  static constexpr int min_exponent = 3 - max_exponent;
  static constexpr int max_exponent10 = max_exponent * 3 / 10;
  static constexpr int min_exponent10 = (min_exponent - 1) * 3 / 10;

  static TFOPS_ANYWHERE constexpr T denorm_min() { return WithBits(1); }
  static TFOPS_ANYWHERE constexpr T min() { return WithBits(kUnit); }
  static TFOPS_ANYWHERE constexpr T max() { return WithBits(kInfinity - 1); }
  static TFOPS_ANYWHERE constexpr T lowest() { return WithBits(0x8000 | (kInfinity - 1)); }
  static TFOPS_ANYWHERE constexpr T epsilon() { return WithBits((max_exponent - digits) * kUnit); }
  static TFOPS_ANYWHERE constexpr T round_error() { return WithBits((max_exponent - 2) * kUnit); }
  static TFOPS_ANYWHERE constexpr T infinity() { return WithBits(kInfinity); }
  static TFOPS_ANYWHERE constexpr T quiet_NaN() { return WithBits(kInfinity | kUnit / 2); }
  static TFOPS_ANYWHERE constexpr T signaling_NaN() { return WithBits(kInfinity | kUnit / 4); }

 private:
  static constexpr int kUnit = 1 << Format::kFractionBits;  // The exponent's lowest bit.
  static constexpr int kInfinity = 0x8000 - kUnit;

  static TFOPS_ANYWHERE constexpr T WithBits(int bits) {
    T value = {};
    value.bits = bits;
    return value;
  }
};

#endif  // TFOPS_ELEMENTS_H_
