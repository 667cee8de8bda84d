// The size of a tensor's elements.

#pragma once

#include <tfops/internal/dtypes.h>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// A string counts as a pointer to its text.
inline size_t BytesOf(DType dtype) {
  const auto is = [dtype](auto... others) { return ((dtype == others) || ...); };
  if (is(kTfOpsBool, kTfOpsInt8, kTfOpsUInt8)) return 1;
  if (is(kTfOpsInt16, kTfOpsUInt16, kTfOpsHalf, kTfOpsBFloat16)) return 2;
  if (is(kTfOpsInt32, kTfOpsUInt32, kTfOpsFloat)) return 4;
  return is(kTfOpsComplex128) ? 16 : 8;
}

}  // namespace tfops::internal
#pragma GCC visibility pop
