// Errors inside the core and the hosts are exceptions. These helpers carry them across abi.h.

#ifndef TFOPS_CORE_ERRORS_H_
#define TFOPS_CORE_ERRORS_H_

#include <tfops/internal/errors.h>

#include <stdexcept>
#include <string>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// An error with a status code of its own.
struct StatusError : std::runtime_error {
  StatusError(TfOpsCode code, const std::string& message) : runtime_error(message), code(code) {}
  TfOpsCode code;
};

// Call this inside a catch block. Returns the code and the message that the exception stands for.
StatusError CurrentError();

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_ERRORS_H_
