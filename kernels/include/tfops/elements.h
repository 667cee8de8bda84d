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

// Drops the low `dropped` bits, rounding to nearest and ties to even.
TFOPS_ANYWHERE uint32_t DropBits(uint32_t bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

// No step makes a subnormal float, which TensorFlow's threads would read as zero.
struct IeeeHalfFormat {
  static constexpr int kFractionBits = 10;

  static TFOPS_ANYWHERE float Widen(uint32_t bits) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(bits)));
    return value;
#else
    const uint32_t magnitude = bits & 0x7fff;
    const uint32_t wide = magnitude < 0x400    ? SameBits<uint32_t>(magnitude * 0x1p-24f)
                          : magnitude < 0x7c00 ? (magnitude << 13) + ((127u - 15) << 23)
                                               : magnitude << 13 | 0x7f800000;
    return SameBits<float>(wide | (bits & 0x8000) << 16);
#endif
  }

  static TFOPS_ANYWHERE uint16_t Narrow(uint32_t bits) {
    const uint32_t magnitude = bits & 0x7fffffff, sign = bits >> 16 & 0x8000;
    if (magnitude >= (127u + 16) << 23) return sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00);
    if (magnitude >= (127u - 14) << 23) return sign | DropBits(magnitude - ((127u - 15) << 23), 13);
    // Floats from 0.5 to 1 are spaced like float16's subnormals, so the addition rounds.
    return sign | (SameBits<uint32_t>(SameBits<float>(magnitude) + 0.5f) - 0x3f000000);
  }
};

struct BrainFloatFormat {
  static constexpr int kFractionBits = 7;

  static TFOPS_ANYWHERE float Widen(uint32_t bits) { return SameBits<float>(bits << 16); }

  static TFOPS_ANYWHERE uint16_t Narrow(uint32_t bits) {
    return (bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40 : DropBits(bits, 16);
  }
};

// Converts to and from float implicitly, so arithmetic is done in float and rounded when stored.
template <class Format>
struct __attribute__((may_alias)) ShortFloat {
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
