// Compiles the file named by TFOPS_LOOPS once for each instruction set, in the namespaces
// tfops::baseline, tfops::avx2 and tfops::avx512, with the vectors of vectors.inc in scope.
// Call the result through TFOPS_DISPATCH. No compiler flag is needed.
//
// That file must include no header: an inline function compiled for AVX-512 could be the copy
// that the linker keeps for everyone. Include what it needs before this one.

#include <cstdint>
#include <cstring>

#include "elements.h"
#include "isa.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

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
#include "vectors.inc"
#include TFOPS_LOOPS
}  // namespace
}  // namespace tfops::baseline
#undef TFOPS_VECTOR_BYTES

#if defined(__x86_64__)

#define TFOPS_VECTOR_BYTES 32
TFOPS_BEGIN_TARGET("avx2,f16c")
namespace tfops::avx2 {
namespace {
#include "vectors.inc"
#include TFOPS_LOOPS
}  // namespace
}  // namespace tfops::avx2
TFOPS_END_TARGET
#undef TFOPS_VECTOR_BYTES

#define TFOPS_VECTOR_BYTES 64
TFOPS_BEGIN_TARGET("avx2,f16c,avx512f,avx512vl,avx512bw,avx512dq")
namespace tfops::avx512 {
namespace {
#include "vectors.inc"
#include TFOPS_LOOPS
}  // namespace
}  // namespace tfops::avx512
TFOPS_END_TARGET
#undef TFOPS_VECTOR_BYTES

#endif
// clang-format on
