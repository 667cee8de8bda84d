// The linker's --wrap sends REGISTER_OP and REGISTER_KERNEL_BUILDER through here. The calls
// go straight on to TensorFlow, unless the reloader is opening this library or the library is a
// renamed copy.
//
// This includes none of TensorFlow's headers, so it adds nothing to a first build. The builder
// defines the two mangled names.

#include <cstring>
#include <string>

#include "reloader.h"

namespace tfops::reload {

// These are weak, so that a TensorFlow with other names for them loses only reloading.
__attribute__((weak, visibility("default"))) void RealRegisterOp(void*) __asm__(
    "__real_" TFOPS_OP_SYMBOL);
__attribute__((weak, visibility("default"))) void RealRegisterKernel(
    void*, const void*, Text, void*) __asm__("__real_" TFOPS_KERNEL_SYMBOL);

// Methods of protobuf's MessageLite, which TensorFlow exports.
__attribute__((weak, visibility("default"))) std::string Serialize(const void* message) __asm__(
    "_ZNK6google8protobuf11MessageLite17SerializeAsStringB5cxx11Ev");
__attribute__((weak, visibility("default"))) bool Parse(void* message, const void*, int) __asm__(
    "_ZN6google8protobuf11MessageLite14ParseFromArrayEPKvi");

#pragma GCC visibility push(hidden)

// To load a second version of an op beside the first, runtime/renaming.py copies the library and
// writes after this mark: a prefix, and the names that must not get it, each followed by a NUL.
char renaming[4096] = "tfops renames ops:";

void AddPrefix(void* definition) {
  const char* prefix = std::strchr(renaming, ':') + 1;
  if (!*prefix || !Serialize || !Parse) return;

  // The name is the first field of both an OpDef and a KernelDef, after its tag and its length.
  std::string bytes = Serialize(definition);
  size_t length = 0, start = 1;
  for (int shift = 0; start < bytes.size(); shift += 7) {
    length |= static_cast<size_t>(bytes[start] & 0x7f) << shift;
    if (!(bytes[start++] & 0x80)) break;
  }
  if (bytes.empty() || bytes[0] != '\x0a') return;
  const std::string name = bytes.substr(start, length);
  for (const char* kept = std::strchr(prefix, 0) + 1; *kept; kept = std::strchr(kept, 0) + 1) {
    if (name == kept) return;
  }

  // When a field occurs twice, the parser keeps the later value.
  bytes += '\x0a';
  for (length += std::strlen(prefix); length >= 0x80; length >>= 7) bytes += char(length | 0x80);
  bytes += char(length) + (prefix + name);
  Parse(definition, bytes.data(), bytes.size());
}

void WrapRegisterOp(void* builder) __asm__("__wrap_" TFOPS_OP_SYMBOL);
void WrapRegisterOp(void* builder) {
  AddPrefix(builder);  // The builder's first member is its OpDef.
  const auto hold = FromReloader<decltype(HoldOpBuilder)>("tfops_hold_op_builder");
  if (!(hold && hold(builder))) RealRegisterOp(builder);
}

void WrapRegisterKernel(void*, const void*, Text, void*) __asm__("__wrap_" TFOPS_KERNEL_SYMBOL);
void WrapRegisterKernel(void* registrar, const void* definition, Text class_name, void* factory) {
  AddPrefix(const_cast<void*>(definition));
  const auto hold = FromReloader<decltype(HoldKernel)>("tfops_hold_kernel");
  if (!(hold && hold(definition, class_name, factory))) {
    RealRegisterKernel(registrar, definition, class_name, factory);
  }
}

#pragma GCC visibility pop

}  // namespace tfops::reload
