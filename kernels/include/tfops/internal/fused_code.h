// Finds the multiplications that g++ 12 fuses with additions in spite of -ffp-contract=off.
//
// It does that in AVX-512 code where sums and differences alternate, as in a complex product (GCC
// bug 107647), and no flag prevents it. An element's last bits would then depend on the processor
// and on where its block ends. So a library with such an instruction uses AVX2 at most.

#ifndef TFOPS_INTERNAL_FUSED_CODE_H_
#define TFOPS_INTERNAL_FUSED_CODE_H_

#include "attributes.h"

namespace tfops::internal {

TFOPS_HIDDEN inline bool has_fused_code = false;

#if defined(TFOPS_WIDEST) && defined(__x86_64__) && __GNUC__ == 12 && !defined(__clang__) && \
    !defined(__CUDACC__)

extern "C" TFOPS_HIDDEN __attribute__((used)) inline void tfops_note_fused_code() {
  has_fused_code = true;
}

// Only the assembler sees the instructions. Each gets a macro of its own name, which removes
// itself, emits the instruction, and has the function above called when the library is loaded.
asm(R"(
.ifndef .Ltfops_watches_fusing
.set .Ltfops_watches_fusing, 1
.irp operation, vfmaddsub, vfmsubadd
.irp form, 132ps, 213ps, 231ps, 132pd, 213pd, 231pd
.macro \operation\form operands:vararg
  .purgem \operation\form
  \operation\form \operands
  .pushsection .init_array, "aw"
  .balign 8
  .quad tfops_note_fused_code
  .popsection
.endm
.endr
.endr
.endif
)");

#endif

}  // namespace tfops::internal

#endif  // TFOPS_INTERNAL_FUSED_CODE_H_
