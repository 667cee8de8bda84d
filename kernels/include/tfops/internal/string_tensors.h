// Gives a kernel function a string tensor as an array of its own string class. Each framework
// stores strings in its own way, so the array is a copy of views or of strings.

#ifndef TFOPS_INTERNAL_STRING_TENSORS_H_
#define TFOPS_INTERNAL_STRING_TENSORS_H_

#include <type_traits>

#include "dtypes.h"
#include "errors.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

template <class String>
String ReadString(TfOpsCall* call, const void* data, int64_t index) {
  const TfOpsText text = call->host->read_text(call, data, index);
  return String(text.data, text.length);
}

template <class T>
class StringArray {
  using String = std::remove_const_t<T>;
  static_assert(std::is_const_v<T> || !std::is_trivially_destructible_v<String>,
                "an output holds std::string, since a view could outlive its text");

 public:
  // The array lasts until the function has returned. An output's is then copied to its tensor.
  static String* For(TfOpsCall* call, void* tensor, int64_t size) {
    auto* array = new StringArray(tensor, size);
    ThrowIfError(call->host->defer(call, &Finish, array));
    if constexpr (std::is_const_v<T>) {
      for (int64_t i = 0; i < size; ++i) array->strings_[i] = ReadString<String>(call, tensor, i);
    }
    return array->strings_;
  }

 private:
  StringArray(void* tensor, int64_t size)
      : tensor_(tensor), size_(size), strings_(new String[size]) {}
  ~StringArray() { delete[] strings_; }

  static TfOpsStatus Finish(TfOpsCall* call, void* data, int are_outputs_wanted) {
    const auto* array = static_cast<StringArray*>(data);
    const int64_t count = !std::is_const_v<T> && are_outputs_wanted ? array->size_ : 0;
    TfOpsStatus status = {};
    for (int64_t i = 0; i < count && status.code == kTfOpsOk; ++i) {
      const String& text = array->strings_[i];
      status = call->host->write_text(call, array->tensor_, i, {text.data(), text.size()});
    }
    delete array;
    return status;
  }

  void* const tensor_;
  const int64_t size_;
  String* const strings_;
};

// The elements of a tensor of any dtype. T is const for an input.
template <class T, int Rank>
TFOPS_INLINE T* ElementsOf([[maybe_unused]] TfOpsCall* call, const Argument& tensor) {
  if constexpr (IsString<std::remove_const_t<T>>::value) {
    int64_t size = 1;
    for (int axis = 0; axis < Rank; ++axis) size *= tensor.dims[axis];
    return StringArray<T>::For(call, tensor.data, size);
  } else {
    return static_cast<T*>(tensor.data);
  }
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_STRING_TENSORS_H_
