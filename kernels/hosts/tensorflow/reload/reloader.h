// Reloading has three parts. hooks.cc is in every library, between it and TensorFlow's registries.
// The reloader is a library of its own, made of exports.cc and reloader.inc, which takes
// an edited library's registrations from the hooks. reloading.py decides what becomes of them.

#ifndef TFOPS_RELOAD_RELOADER_H_
#define TFOPS_RELOAD_RELOADER_H_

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

// One of the reloader's exports, or null if this process has not needed it. Looking it up by name
// keeps the reloader, and so TensorFlow, out of the global symbol scope.
template <class Function>
Function* FromReloader(const char* name) {
  static void* const reloader = dlopen("libtfops_reloader.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reloader ? reinterpret_cast<Function*>(dlsym(reloader, name)) : nullptr;
}

// Renames an OpDef, or the op of a KernelDef, if this library is a renamed copy. It is null in a
// library that was built by hand, without hooks.cc.
__attribute__((weak)) void AddPrefix(void* definition);

// These return false unless this thread is in Open. The pointers are to an OpRegistrationData, an
// OpDefBuilderWrapper, a KernelDef and a std::unique_ptr<OpKernelFactory>.
bool HoldOp(const void* op);
bool HoldOpBuilder(void* builder);
bool HoldKernel(const void* definition, Text class_name, void* factory);

// Returns an error, or null.
const char* Open(const char* path);

// A serialized OpDef or KernelDef of the last library opened. Null after the last one.
Bytes HeldOp(size_t index);
Bytes HeldKernelDef(size_t index);

// An op that has this name already gets the held op's shape function.
void RegisterOp(size_t index, const char* name);
void RegisterKernel(size_t index, Bytes definition);
// A kernel that only fails, to cover one that the edit removed.
void RegisterRefusal(Bytes definition, const char* message);

}  // namespace tfops::reload
#pragma GCC visibility pop

#endif  // TFOPS_RELOAD_RELOADER_H_
