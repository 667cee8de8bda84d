// The linker's --wrap sends REGISTER_OP and REGISTER_KERNEL_BUILDER through here. They go straight
// on to TensorFlow unless the reloader is opening this library.
//
// This includes none of TensorFlow's headers, so it adds nothing to a first build. The builder
// defines the two mangled names.

#include "reloader.h"

namespace tfops::reload {

// Weak, so that a TensorFlow which names these otherwise loses only reloading.
__attribute__((weak, visibility("default"))) void RealRegisterOp(void*) __asm__(
    "__real_" TFOPS_OP_SYMBOL);
__attribute__((weak, visibility("default"))) void RealRegisterKernel(
    void*, const void*, Text, void*) __asm__("__real_" TFOPS_KERNEL_SYMBOL);

#pragma GCC visibility push(hidden)

void WrapRegisterOp(void* builder) __asm__("__wrap_" TFOPS_OP_SYMBOL);
void WrapRegisterOp(void* builder) {
  const auto hold = FromReloader<decltype(HoldOpBuilder)>("tfops_hold_op_builder");
  if (!(hold && hold(builder))) RealRegisterOp(builder);
}

void WrapRegisterKernel(void*, const void*, Text, void*) __asm__("__wrap_" TFOPS_KERNEL_SYMBOL);
void WrapRegisterKernel(void* registrar, const void* definition, Text class_name, void* factory) {
  const auto hold = FromReloader<decltype(HoldKernel)>("tfops_hold_kernel");
  if (!(hold && hold(definition, class_name, factory))) {
    RealRegisterKernel(registrar, definition, class_name, factory);
  }
}

#pragma GCC visibility pop

}  // namespace tfops::reload
