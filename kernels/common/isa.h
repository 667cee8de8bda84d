// The instruction set that vectorised loops use, chosen when the program runs.

#ifndef TFOPS_COMMON_ISA_H_
#define TFOPS_COMMON_ISA_H_

#include <string>

namespace tfops {

// The baseline is SSE2 on x86-64 and NEON on Arm.
enum class Isa { kBaseline, kAvx2, kAvx512 };

struct IsaChoice {
  Isa isa;
  std::string error;  // Set if TFOPS_ISA names something that this processor cannot run.
};

// The widest set that the processor has, or the one that the variable TFOPS_ISA names.
// Decided on the first call.
const IsaChoice& ChosenIsa();

}  // namespace tfops

// For tests, which also call it through ctypes.
extern "C" const char* tfops_chosen_isa_name();

// Picks one of the copies of `function` that for_each_isa.h compiled.
#if defined(__x86_64__)
#define TFOPS_DISPATCH(function)                                         \
  (::tfops::ChosenIsa().isa == ::tfops::Isa::kAvx512 ? &avx512::function \
   : ::tfops::ChosenIsa().isa == ::tfops::Isa::kAvx2 ? &avx2::function   \
                                                     : &baseline::function)
#else
#define TFOPS_DISPATCH(function) (&baseline::function)
#endif

#endif  // TFOPS_COMMON_ISA_H_
