// Subnormal numbers, treated as the CPU kernels treat them.
//
// RoIAlign reads and writes them as zero. Compiling with --ftz=true does that for float arithmetic,
// but no flag does it for double. ROI pooling keeps them, since they decide its maxima, so its
// float instructions are written out, where the flag does not reach them.

#pragma once

#include <tfops/elements.h>

#include <cfloat>
#include <cmath>

namespace tfops::gpu {

TFOPS_ANYWHERE float Flush(float x) { return std::abs(x) < FLT_MIN ? std::copysign(0.f, x) : x; }
TFOPS_ANYWHERE double Flush(double x) { return std::abs(x) < DBL_MIN ? std::copysign(0., x) : x; }

// Apply this to each operand and result of arithmetic. The compiler flag covers float.
TFOPS_ANYWHERE float FlushIfDouble(float x) { return x; }
TFOPS_ANYWHERE double FlushIfDouble(double x) { return Flush(x); }

TFOPS_ANYWHERE bool IsGreaterUnflushed(double a, double b) { return a > b; }
TFOPS_ANYWHERE bool IsGreaterUnflushed(float a, float b) {
#ifdef __CUDA_ARCH__
  unsigned is_greater;
  asm("set.gt.u32.f32 %0, %1, %2;" : "=r"(is_greater) : "f"(a), "f"(b));
  return is_greater;
#else
  return a > b;
#endif
}

TFOPS_ANYWHERE double AddUnflushed(double a, double b) { return a + b; }
TFOPS_ANYWHERE float AddUnflushed(float a, float b) {
#ifdef __CUDA_ARCH__
  float sum;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(sum) : "f"(a), "f"(b));
  return sum;
#else
  return a + b;
#endif
}

}  // namespace tfops::gpu
