#include "errors.h"

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "text.h"

namespace tfops::internal {

StatusError CurrentError() {
  try {
    throw;
  } catch (const StatusError& error) {
    return error;
  } catch (const std::logic_error& error) {
    // Never TensorFlow's OutOfRange, which tf.data takes for the end of the data.
    return {kTfOpsInvalidArgument, error.what()};
  } catch (const std::bad_alloc&) {
    return {kTfOpsResourceExhausted, "out of memory"};
  } catch (const std::exception& error) {
    return {kTfOpsInternal, error.what()};
  } catch (const char* text) {
    return {kTfOpsInternal, Cat(text)};
  } catch (const std::string& text) {
    return {kTfOpsInternal, text};
  } catch (...) {
    const std::type_info* type = abi::__cxa_current_exception_type();
    char* name = type ? abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr) : nullptr;
    const std::string message = Cat("the kernel threw a value of type ", name);
    std::free(name);
    return {kTfOpsInternal, message};
  }
}

}  // namespace tfops::internal

TfOpsStatus tfops_status_of_exception() noexcept try {
  const tfops::internal::StatusError error = tfops::internal::CurrentError();
  return {error.code, strdup(error.what())};
} catch (const std::bad_alloc&) {
  return {kTfOpsResourceExhausted, nullptr};
}

void tfops_throw_status(TfOpsStatus status) {
  const std::string message = status.message ? status.message : "the kernel gave no reason";
  std::free(status.message);
  if (status.code == kTfOpsInvalidArgument) throw std::invalid_argument(message);
  throw tfops::internal::StatusError(status.code, message);
}

void tfops_throw_invalid(const TfOpsItem* message_parts, int part_count) {
  throw std::invalid_argument(tfops::internal::Concatenate(message_parts, part_count));
}

void tfops_throw_out_of_bounds(const char* name, const int64_t* dims, int rank, const char* access,
                               const int64_t* index, int count) {
  using tfops::internal::Cat;
  const auto listed = [](const int64_t* values, int length) {
    std::string text;
    for (int i = 0; i < length; ++i) text += Cat(i ? ", " : "", values[i]);
    return text;
  };
  std::string written = access;
  written.insert(written.size() - 1, listed(index, count));
  throw std::out_of_range(
      Cat(name, written, " is out of bounds: ", name, " is [", listed(dims, rank), "]"));
}
