// The instruction sets that code is compiled for, without the headers that isa.h needs.

#ifndef TFOPS_INTERNAL_INSTRUCTION_SETS_H_
#define TFOPS_INTERNAL_INSTRUCTION_SETS_H_

#include "attributes.h"

// toolchain/instructions.py lists these features too.
#define TFOPS_AVX2_FEATURES "avx2,f16c"
#define TFOPS_AVX512_FEATURES TFOPS_AVX2_FEATURES ",avx512f,avx512vl,avx512bw,avx512dq"

namespace tfops {

// The baseline is SSE2 on x86-64 and NEON on Arm.
enum class Isa { kBaseline, kAvx2, kAvx512 };

}  // namespace tfops

// ChosenIsa().isa, from the core.
extern "C" TFOPS_HIDDEN __attribute__((const)) tfops::Isa tfops_chosen_isa() noexcept;

#endif  // TFOPS_INTERNAL_INSTRUCTION_SETS_H_
