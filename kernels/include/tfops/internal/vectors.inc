// Vector types for one instruction set; vectors.h includes this once for each.
// They are the compiler's own, so +, >, == and `mask ? a : b` work lane by lane.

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
using LaneInt = std::conditional_t<sizeof(Wide<T>) == 8, int64_t, int32_t>;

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

template <class T, int N, class Values>
TFOPS_INLINE Vector<T, N> Convert(Values values) {
#if TFOPS_VECTOR_BYTES >= 64
  // g++ 12 would widen each half by itself.
  if constexpr (std::is_same_v<Values, Vector<uint16_t, 16>> && std::is_integral_v<T> &&
                sizeof(T) == 4) {
    return BitCast<Vector<T, N>>(_mm512_maskz_cvtepu16_epi32(0xffff, BitCast<__m256i>(values)));
  }
#endif
  using Result = Vector<T, N>;
  return __builtin_convertvector(values, Result);
}

template <class T, int N>
TFOPS_INLINE Vector<T, N> Iota() {
  Vector<T, N> lanes = {};
  TFOPS_UNROLL
  for (int lane = 0; lane < N; ++lane) lanes[lane] = lane;
  return lanes;
}

template <class Values>
TFOPS_INLINE Values Min(Values a, Values b) {
  return a < b ? a : b;
}

template <class Values>
TFOPS_INLINE Values Max(Values a, Values b) {
  return a > b ? a : b;
}

// A loop over std::sqrt is not vectorised, since that function sets errno.
template <class Values>
TFOPS_INLINE Values Sqrt(Values values) {
  constexpr bool kIsFloat = sizeof values[0] == sizeof(float);
#if TFOPS_VECTOR_BYTES >= 64
  if constexpr (sizeof values == 64 && kIsFloat) return _mm512_maskz_sqrt_ps(0xffff, values);
  if constexpr (sizeof values == 64 && !kIsFloat) return _mm512_maskz_sqrt_pd(0xff, values);
#endif
#if TFOPS_VECTOR_BYTES >= 32
  if constexpr (sizeof values == 32 && kIsFloat) return _mm256_sqrt_ps(values);
  if constexpr (sizeof values == 32 && !kIsFloat) return _mm256_sqrt_pd(values);
#endif
#if defined(__x86_64__)
  if constexpr (sizeof values == 16 && kIsFloat) return _mm_sqrt_ps(values);
  if constexpr (sizeof values == 16 && !kIsFloat) return _mm_sqrt_pd(values);
#endif
  for (size_t lane = 0; lane < sizeof values / sizeof values[0]; ++lane) {
    values[lane] = kIsFloat ? __builtin_sqrtf(values[lane]) : __builtin_sqrt(values[lane]);
  }
  return values;
}

template <class Values>
TFOPS_INLINE bool AllZero(Values values) {
#if TFOPS_VECTOR_BYTES >= 64
  if constexpr (sizeof values == 64) {
    return !_mm512_test_epi32_mask(BitCast<__m512i>(values), BitCast<__m512i>(values));
  }
#endif
#if TFOPS_VECTOR_BYTES >= 32
  if constexpr (sizeof values == 32) {
    return _mm256_testz_si256(BitCast<__m256i>(values), BitCast<__m256i>(values));
  }
#endif
  uint64_t words[(sizeof values + 7) / 8] = {}, any = 0;
  std::memcpy(words, &values, sizeof values);
  for (uint64_t word : words) any |= word;
  return any == 0;
}

// Asks for the kCount elements that start `ahead` elements after `data`; they need not exist.
template <int kCount, class T>
TFOPS_INLINE void Prefetch(const T* data, int64_t ahead) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + ahead * sizeof(T);
  TFOPS_UNROLL
  for (size_t byte = 0; byte < kCount * sizeof(T); byte += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + byte), 0, 2);
  }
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
  const Bits bits = Convert<uint32_t, N>(halves);
  const auto magnitude = BitCast<Vector<int32_t, N>>(bits & 0x7fff);
  const Bits rebiased = BitCast<Bits>(magnitude << 13) + ((127u - 15) << 23);
  const Bits subnormal = BitCast<Bits>(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Bits finite = magnitude < 0x400 ? subnormal : rebiased;
  return BitCast<Floats>((magnitude < 0x7c00 ? finite : rebiased | 0x7f800000) | (bits & 0x8000)
                                                                                     << 16);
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
    return BitCast<Vector<float, N>>(Convert<uint32_t, N>(raw) << 16);
  } else {
    return raw;
  }
}

// Returns false if this processor cannot write such a vector past the caches.
template <class Values>
TFOPS_INLINE bool TryStream([[maybe_unused]] void* to, [[maybe_unused]] Values values) {
#if TFOPS_VECTOR_BYTES >= 64
  if constexpr (sizeof values == 64) {
    _mm512_stream_si512(static_cast<__m512i*>(to), BitCast<__m512i>(values));
    return true;
  }
#endif
#if TFOPS_VECTOR_BYTES >= 32
  if constexpr (sizeof values == 32) {
    _mm256_stream_si256(static_cast<__m256i*>(to), BitCast<__m256i>(values));
    return true;
  }
#endif
#if defined(__x86_64__)
  if constexpr (sizeof values == 16) {
    _mm_stream_si128(static_cast<__m128i*>(to), BitCast<__m128i>(values));
    return true;
  }
#endif
  return false;
}

// Makes streamed stores visible to other threads.
TFOPS_INLINE void FinishStreaming() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// The inverse of Load. It rounds to nearest, ties to even. `stream` bypasses the caches, for
// outputs too large for them: `to` must then be aligned, and FinishStreaming must follow.
template <int N, class T, class Values>
TFOPS_INLINE void Store(T* to, Values values, bool stream = false) {
  if constexpr (std::is_same_v<T, Float16>) {
    Store<N>(reinterpret_cast<uint16_t*>(to), NarrowToFloat16<N>(values), stream);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = BitCast<Vector<uint32_t, N>>(values);
    const auto rounded = values == values ? RoundOff<16>(bits) : bits >> 16 | 0x40;
    Store<N>(reinterpret_cast<uint16_t*>(to), rounded, stream);
  } else {
    const auto elements = Convert<T, N>(values);
    if (!(stream && TryStream(to, elements))) std::memcpy(to, &elements, sizeof elements);
  }
}
