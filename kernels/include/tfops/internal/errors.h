// Converts between C++ exceptions and the status codes of abi.h. The code is in core/errors.cc,
// which knows no host, because including <stdexcept> here would double an op's compile time.

#ifndef TFOPS_INTERNAL_ERRORS_H_
#define TFOPS_INTERNAL_ERRORS_H_

#include "../abi.h"
#include "attributes.h"

#pragma GCC visibility push(hidden)
extern "C" {
// Call this inside a catch block.
TfOpsStatus tfops_status_of_exception() noexcept;
[[noreturn]] void tfops_throw_status(TfOpsStatus status);
[[noreturn]] void tfops_throw_invalid(const TfOpsItem* message_parts, int part_count);
// `access` is how the index was written: "()", "[]" or ".dim()".
[[noreturn]] void tfops_throw_out_of_bounds(const char* name, const int64_t* dims, int rank,
                                            const char* access, const int64_t* index, int count);
}

namespace tfops::internal {

TFOPS_INLINE void ThrowIfError(TfOpsStatus status) {
  if (__builtin_expect(status.code != kTfOpsOk, false)) tfops_throw_status(status);
}

}  // namespace tfops::internal
#pragma GCC visibility pop

// Runs the statements, and returns from the enclosing function with their TfOpsStatus.
#ifdef __cpp_exceptions
#define TFOPS_RETURN_STATUS_OF(...)     \
  try {                                 \
    __VA_ARGS__;                        \
    return {};                          \
  } catch (...) {                       \
    return tfops_status_of_exception(); \
  }
#else
#define TFOPS_RETURN_STATUS_OF(...) \
  __VA_ARGS__;                      \
  return {}
#endif

#endif  // TFOPS_INTERNAL_ERRORS_H_
