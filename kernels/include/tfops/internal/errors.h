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
// The same, for the block of a Shard at `start`. It also keeps the lowest block's exception in
// `*kept`, which starts null, so that the exception has its own type again when it leaves Shard.
TfOpsStatus tfops_keep_exception(void** kept, int64_t start) noexcept;
// Throws the `kept` exception if there is one, and otherwise one that stands for the status.
[[noreturn]] void tfops_throw_status(TfOpsStatus status, void* kept = nullptr);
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

// Runs the statements, and returns from the enclosing function: with success, or else `on_error`.
#ifdef __cpp_exceptions
#define TFOPS_RETURN_OK_OR(on_error, ...) \
  try {                                   \
    __VA_ARGS__;                          \
    return {};                            \
  } catch (...) {                         \
    return on_error;                      \
  }
#else
#define TFOPS_RETURN_OK_OR(on_error, ...) \
  __VA_ARGS__;                            \
  return {}
#endif
#define TFOPS_RETURN_STATUS_OF(...) TFOPS_RETURN_OK_OR(tfops_status_of_exception(), __VA_ARGS__)

#endif  // TFOPS_INTERNAL_ERRORS_H_
