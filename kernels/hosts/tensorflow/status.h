#ifndef TFOPS_RUNTIME_TF_STATUS_H_
#define TFOPS_RUNTIME_TF_STATUS_H_

#include <cxxabi.h>

#include <cstdlib>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>

#include "../../core/text.h"
#include "absl/status/status.h"
#include "tensorflow/core/platform/status.h"

namespace tfops::internal {
namespace {

namespace tf = ::tensorflow;

// Carries one of TensorFlow's errors through a kernel function.
struct StatusError : std::runtime_error {
  explicit StatusError(const absl::Status& status)
      : runtime_error(std::string(status.message())), code(status.code()) {}
  absl::StatusCode code;
};

void ThrowIfError(const absl::Status& status) {
  if (!status.ok()) throw StatusError(status);
}

// Call this in a handler. An exception that reached TensorFlow would end the process.
absl::Status StatusOfException(const std::string& op_name) {
  const auto status = [&](absl::StatusCode code, const std::string& message) {
    return absl::Status(code, AsUtf8(Cat(op_name, ": ", message)));
  };
  try {
    throw;
  } catch (const StatusError& error) {
    return status(error.code, error.what());
  } catch (const std::logic_error& error) {
    // Never OutOfRange, which tf.data takes for the end of the data.
    return status(absl::StatusCode::kInvalidArgument, error.what());
  } catch (const std::bad_alloc&) {
    return status(absl::StatusCode::kResourceExhausted, "out of memory");
  } catch (const std::exception& error) {
    return status(absl::StatusCode::kInternal, error.what());
  } catch (const char* text) {
    return status(absl::StatusCode::kInternal, Cat(text));
  } catch (const std::string& text) {
    return status(absl::StatusCode::kInternal, text);
  } catch (...) {
    const std::type_info* type = abi::__cxa_current_exception_type();
    char* name = type ? abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr) : nullptr;
    const std::string message = Cat("the kernel threw a value of type ", name);
    std::free(name);
    return status(absl::StatusCode::kInternal, message);
  }
}

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_RUNTIME_TF_STATUS_H_
