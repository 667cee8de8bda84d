// What the reloader's library offers to the hooks and to ctypes.

#include "reloader.h"

using namespace tfops::reload;

#define TFOPS_EXPORT extern "C" __attribute__((visibility("default")))

TFOPS_EXPORT bool tfops_hold_op(const void* op) { return HoldOp(op); }

TFOPS_EXPORT bool tfops_hold_op_builder(void* builder) { return HoldOpBuilder(builder); }

TFOPS_EXPORT bool tfops_hold_kernel(const void* definition, Text class_name, void* factory) {
  return HoldKernel(definition, class_name, factory);
}

TFOPS_EXPORT const char* tfops_open(const char* path) { return Open(path); }

TFOPS_EXPORT Bytes tfops_held_op(size_t index) { return HeldOp(index); }

TFOPS_EXPORT Bytes tfops_held_kernel(size_t index) { return HeldKernelDef(index); }

TFOPS_EXPORT void tfops_register_op(size_t index, const char* name) { RegisterOp(index, name); }

TFOPS_EXPORT void tfops_register_kernel(size_t index, Bytes definition) {
  RegisterKernel(index, definition);
}

TFOPS_EXPORT void tfops_register_refusal(Bytes definition, const char* message) {
  RegisterRefusal(definition, message);
}
