// Compiles the file named by TFOPS_LOOPS once for each instruction set, with the vector types of
// internal/vectors.inc in scope. No compiler flag is needed. Include it once in a source:
//
//   #define TFOPS_LOOPS "my_loops.inc"
//   #include <tfops/vectors.h>
//   ...
//   TFOPS_DISPATCH(MyLoop<float>)(x, y, count);
//
// The loops' file must include no header: an inline function compiled for AVX-512 could be the copy
// that the linker keeps for everyone. Include what the loops need before vectors.h.

#ifndef TFOPS_LOOPS
#error "Define TFOPS_LOOPS as the name of the file with your loops, then include <tfops/vectors.h>"
#endif

#include <cstdint>
#include <cstring>

#include "elements.h"
#include "isa.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

// The builder sets this for a built-in library that stays on the machine that compiles it. The
// other copies of the loops are then never used, so the compiler only parses them.
#ifndef TFOPS_ONLY_VECTOR_BYTES
#define TFOPS_ONLY_VECTOR_BYTES 0
#endif

// Picks the copy of a function that suits this processor.
#if !defined(__x86_64__) || TFOPS_ONLY_VECTOR_BYTES == 16
#define TFOPS_DISPATCH(...) (&::tfops::baseline::__VA_ARGS__)
#elif TFOPS_ONLY_VECTOR_BYTES == 32
#define TFOPS_DISPATCH(...) (&::tfops::avx2::__VA_ARGS__)
#elif TFOPS_ONLY_VECTOR_BYTES == 64
#define TFOPS_DISPATCH(...) (&::tfops::avx512::__VA_ARGS__)
#else
#define TFOPS_DISPATCH(...)                                                          \
  (::tfops::ChosenIsa().isa == ::tfops::Isa::kAvx512 ? &::tfops::avx512::__VA_ARGS__ \
   : ::tfops::ChosenIsa().isa == ::tfops::Isa::kAvx2 ? &::tfops::avx2::__VA_ARGS__   \
                                                     : &::tfops::baseline::__VA_ARGS__)
#endif

// Unrolling keeps an array of vectors in registers.
#define TFOPS_UNROLL _Pragma("GCC unroll 32")

#define TFOPS_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define TFOPS_BEGIN_TARGET(features) \
  TFOPS_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define TFOPS_END_TARGET TFOPS_PRAGMA(clang attribute pop)
#else
#define TFOPS_BEGIN_TARGET(features) \
  TFOPS_PRAGMA(GCC push_options) TFOPS_PRAGMA(GCC target(features))
#define TFOPS_END_TARGET TFOPS_PRAGMA(GCC pop_options)
#endif

// clang-format off
#define TFOPS_VECTOR_BYTES 16
namespace tfops::baseline {
namespace {
#include "internal/vectors.inc"
#include TFOPS_LOOPS
}  // namespace
}  // namespace tfops::baseline
#undef TFOPS_VECTOR_BYTES

#if defined(__x86_64__)

#define TFOPS_VECTOR_BYTES 32
TFOPS_BEGIN_TARGET(TFOPS_AVX2_FEATURES)
namespace tfops::avx2 {
namespace {
#include "internal/vectors.inc"
#include TFOPS_LOOPS
}  // namespace
}  // namespace tfops::avx2
TFOPS_END_TARGET
#undef TFOPS_VECTOR_BYTES

#define TFOPS_VECTOR_BYTES 64
TFOPS_BEGIN_TARGET(TFOPS_AVX512_FEATURES)
namespace tfops::avx512 {
namespace {
#include "internal/vectors.inc"
#include TFOPS_LOOPS
}  // namespace
}  // namespace tfops::avx512
TFOPS_END_TARGET
#undef TFOPS_VECTOR_BYTES

#endif
// clang-format on
