// Vector types for one instruction set; for_each_isa.h includes this once for each.
// They are the compiler's own, so +, >, == and `mask ? a : b` work lane by lane.

#define TFOPS_INLINE inline __attribute__((always_inline))
// Unrolling keeps an array of vectors in registers.
#define TFOPS_UNROLL _Pragma("GCC unroll 16")

constexpr int kVectorBytes = TFOPS_VECTOR_BYTES;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(Wide<T>);

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N>
using Vector = typename VectorOf<T, N>::Type;

// Integer lanes as wide as those of Wide<T>, so that one mask selects in both.
template <class T>
using LaneInt = std::conditional_t<std::is_same_v<T, double>, int64_t, int32_t>;

template <class To, class From>
TFOPS_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <int N, class T>
TFOPS_INLINE Vector<T, N> Broadcast(T value) {
  return value - Vector<T, N>{};  // Unlike adding zero, this keeps -0.
}

template <class T, int N>
TFOPS_INLINE Vector<T, N> Iota() {
  static constexpr T kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Vector<T, N> lanes;
  std::memcpy(&lanes, kNumbers, sizeof lanes);
  return lanes;
}

template <int N, class Mask>
TFOPS_INLINE bool AnyLane(Mask mask) {
  bool any = false;
  for (int lane = 0; lane < N; ++lane) any |= mask[lane] != 0;
  return any;
}

template <int N>
TFOPS_INLINE Vector<float, N> WidenFloat16(Vector<uint16_t, N> halves) {
  using Floats = Vector<float, N>;
  using Bits = Vector<uint32_t, N>;
#if TFOPS_VECTOR_BYTES >= 64
  if constexpr (N == 16) return _mm512_maskz_cvtph_ps(0xffff, BitCast<__m256i>(halves));
#endif
#if TFOPS_VECTOR_BYTES >= 32
  if constexpr (N == 8) return _mm256_cvtph_ps(BitCast<__m128i>(halves));
#endif
  const Bits bits = __builtin_convertvector(halves, Bits);
  const auto magnitude = BitCast<Vector<int32_t, N>>(bits & 0x7fff);
  const Bits rebiased = BitCast<Bits>(magnitude << 13) + ((127u - 15) << 23);
  const Bits subnormal = BitCast<Bits>(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Bits finite = magnitude < 0x400 ? subnormal : rebiased;
  return BitCast<Floats>((magnitude < 0x7c00 ? finite : rebiased | 0x7f800000) |
                         (bits & 0x8000) << 16);
}

// Drops the low `kDropped` bits, rounding to nearest and ties to even.
template <int kDropped, class Bits>
TFOPS_INLINE Bits RoundOff(Bits bits) {
  return (bits + ((1u << (kDropped - 1)) - 1) + (bits >> kDropped & 1)) >> kDropped;
}

template <int N>
TFOPS_INLINE Vector<uint16_t, N> NarrowToFloat16(Vector<float, N> values) {
  using Halves = Vector<uint16_t, N>;
  using Bits = Vector<uint32_t, N>;
#if TFOPS_VECTOR_BYTES >= 64
  if constexpr (N == 16) return BitCast<Halves>(_mm512_maskz_cvtps_ph(0xffff, values, 0));
#endif
#if TFOPS_VECTOR_BYTES >= 32
  if constexpr (N == 8) return BitCast<Halves>(_mm256_cvtps_ph(values, 0));
#endif
  const Bits bits = BitCast<Bits>(values);
  const auto magnitude = BitCast<Vector<float, N>>(bits & 0x7fffffff);
  const Bits normal = RoundOff<13>(BitCast<Bits>(magnitude) - ((127u - 15) << 23));
  // Floats from 0.5 to 1 are spaced like float16's subnormals, so the addition rounds.
  const Bits subnormal = BitCast<Bits>(magnitude + 0.5f) - 0x3f000000;
  const Bits finite = magnitude < 0x1p-14f ? subnormal : normal;
  const Bits special = magnitude == magnitude ? Broadcast<N>(0x7c00u) : Broadcast<N>(0x7e00u);
  return __builtin_convertvector((magnitude < 0x1p16f ? finite : special) | (bits >> 16 & 0x8000),
                                 Halves);
}

// Reads N unaligned elements, widening the 16-bit floating types to float.
template <int N, class T>
TFOPS_INLINE auto Load(const T* from) {
  Vector<std::conditional_t<std::is_class_v<T>, uint16_t, T>, N> raw;
  std::memcpy(&raw, from, sizeof raw);
  if constexpr (std::is_same_v<T, Float16>) {
    return WidenFloat16<N>(raw);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    using Bits = Vector<uint32_t, N>;
    return BitCast<Vector<float, N>>(__builtin_convertvector(raw, Bits) << 16);
  } else {
    return raw;
  }
}

// The inverse of Load. It rounds to nearest, ties to even.
template <int N, class T, class Values>
TFOPS_INLINE void Store(T* to, Values values) {
  if constexpr (std::is_same_v<T, Float16>) {
    Store<N>(reinterpret_cast<uint16_t*>(to), NarrowToFloat16<N>(values));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = BitCast<Vector<uint32_t, N>>(values);
    const auto rounded = values == values ? RoundOff<16>(bits) : bits >> 16 | 0x40;
    Store<N>(reinterpret_cast<uint16_t*>(to), rounded);
  } else {
    using Elements = Vector<T, N>;
    const Elements converted = __builtin_convertvector(values, Elements);
    std::memcpy(to, &converted, sizeof converted);
  }
}
