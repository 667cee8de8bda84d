// The instruction set that vectorised loops use, chosen when the program runs.

#ifndef TFOPS_ISA_H_
#define TFOPS_ISA_H_

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "internal/instruction_sets.h"

namespace tfops {

struct IsaChoice {
  Isa isa;
  const char* name;
  const char* error;  // Null, unless TFOPS_ISA names something that this processor cannot run.
};

namespace internal {

TFOPS_HIDDEN inline IsaChoice ChooseIsa() {
  IsaChoice offered[3] = {{Isa::kBaseline, "baseline", nullptr}};  // Narrowest first.
  int count = 1;
#if defined(__x86_64__)
  // Every processor with AVX2 also has F16C, which older compilers cannot ask about.
  if (__builtin_cpu_supports("avx2")) offered[count++] = {Isa::kAvx2, "avx2", nullptr};
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    offered[count++] = {Isa::kAvx512, "avx512", nullptr};
  }
#elif defined(__aarch64__)
  offered[count++] = {Isa::kBaseline, "neon", nullptr};
#endif
  const char* wanted = std::getenv("TFOPS_ISA");
  if (!wanted || !*wanted) return offered[count - 1];

  static char error[160];
  std::snprintf(error, sizeof error, "TFOPS_ISA is \"%.40s\", but this processor offers ", wanted);
  for (int i = 0; i < count; ++i) {
    if (std::strcmp(wanted, offered[i].name) == 0) return offered[i];
    std::strcat(std::strcat(error, i == 0 ? "" : ", "), offered[i].name);
  }
  return {Isa::kBaseline, "baseline", error};
}

}  // namespace internal

// The widest set that the processor has, or the one that the variable TFOPS_ISA names.
// Each library decides on its first call.
TFOPS_HIDDEN inline const IsaChoice& ChosenIsa() {
  static const IsaChoice choice = internal::ChooseIsa();
  return choice;
}

}  // namespace tfops

#endif  // TFOPS_ISA_H_
