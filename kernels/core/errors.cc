// Converts between exceptions and the status codes of abi.h, for ops and hosts alike.

#include <cxxabi.h>

#include <cstring>
#include <memory>
#include <mutex>

#include "core.h"

namespace tfops::internal {

struct TFOPS_HIDDEN KeptException {
  int64_t start;
  std::exception_ptr exception;
};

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

// A function with C linkage is the same function in any namespace.
extern "C" {

TfOpsStatus tfops_status_of_exception() noexcept try {
  const StatusError error = CurrentError();
  return {error.code, strdup(error.what())};
} catch (const std::bad_alloc&) {
  return {kTfOpsResourceExhausted, nullptr};
}

TfOpsStatus tfops_keep_exception(void** kept, int64_t start) noexcept {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!*kept) *kept = new (std::nothrow) KeptException{start, nullptr};
  auto* lowest = static_cast<KeptException*>(*kept);
  if (lowest && start <= lowest->start) *lowest = {start, std::current_exception()};
  return tfops_status_of_exception();
}

void tfops_throw_status(TfOpsStatus status, void* kept) {
  const std::unique_ptr<KeptException> lowest(static_cast<KeptException*>(kept));
  const std::string message = status.message ? status.message : "the kernel gave no reason";
  std::free(status.message);
  if (lowest) std::rethrow_exception(lowest->exception);
  if (status.code == kTfOpsInvalidArgument) throw std::invalid_argument(message);
  throw StatusError(status.code, message);
}

void tfops_throw_invalid(const TfOpsItem* message_parts, int part_count) {
  throw std::invalid_argument(Concatenate(message_parts, part_count));
}

void tfops_throw_out_of_bounds(const char* name, const int64_t* dims, int rank, const char* access,
                               const int64_t* index, int count) {
  std::string written = access;
  for (int i = 0; i < count; ++i) written.insert(written.size() - 1, Cat(i ? ", " : "", index[i]));
  throw std::out_of_range(
      Cat(name, written, " is out of bounds: ", name, " is ", Describe(Dims(dims, dims + rank))));
}

}  // extern "C"
}  // namespace tfops::internal
