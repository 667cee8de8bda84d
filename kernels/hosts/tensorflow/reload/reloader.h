// Reloading has three parts:
// - hooks.cc is linked into every library, between the library and TensorFlow's registries.
// - The reloader is a separate library, made of exports.cc and reloader.inc. It opens an edited
//   library, and the hooks hand it that library's registrations.
// - runtime/reloading.py decides which of those to register, and under which names.

#pragma once

#include <dlfcn.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)
namespace tfops::reload {

// Passed as libstdc++ passes a std::string_view.
struct Text {
  size_t size;
  const char* data;
};

struct Bytes {
  const char* data;
  size_t size;
};

// Returns one of the reloader's exports, or null if the reloader is not loaded. A lookup by name
// keeps the reloader, and so TensorFlow, out of the global symbol scope.
template <class Function>
Function* FromReloader(const char* name) {
  static void* const reloader = dlopen("libtfops_reloader.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reloader ? reinterpret_cast<Function*>(dlsym(reloader, name)) : nullptr;
}

// Renames an OpDef, or the op of a KernelDef, if this library is a renamed copy.
void AddPrefix(void* definition);

// These keep a registration for later, and return false unless this thread is inside Open.
// The pointers are to an OpRegistrationData, an OpDefBuilderWrapper, a KernelDef and a
// std::unique_ptr<OpKernelFactory>.
bool HoldOp(const void* op);
bool HoldOpBuilder(void* builder);
bool HoldKernel(const void* definition, Text class_name, void* factory);

// Opens a library, holding back its registrations. Returns an error message, or null.
const char* Open(const char* path);

// These return a serialized OpDef or KernelDef of the last library opened, or null past the end.
Bytes HeldOp(size_t index);
Bytes HeldKernelDef(size_t index);

// If an op of this name is registered already, only its shape function is replaced.
void RegisterOp(size_t index, const char* name);
void RegisterKernel(size_t index, Bytes definition);
// Registers a kernel that always fails, to override one that the edit removed.
void RegisterRefusal(Bytes definition, const char* message);

}  // namespace tfops::reload
#pragma GCC visibility pop
