// From C++ types to TensorFlow's. Standard classes are told by their members, because including
// <string>, <vector> and <complex> would double the time that an op takes to compile.

#ifndef TFOPS_INTERNAL_DTYPES_H_
#define TFOPS_INTERNAL_DTYPES_H_

#include <type_traits>

#include "../elements.h"
#include "interface.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

template <class T, class = void>
struct IsString : std::false_type {};
template <class T>
struct IsString<T, std::void_t<typename T::traits_type, typename T::size_type>>
    : std::is_same<typename T::value_type, char> {};

template <class T, class = void>
struct IsComplex : std::false_type {};
template <class T>
struct IsComplex<T, std::void_t<decltype(T().imag()), typename T::value_type>>
    : std::is_floating_point<typename T::value_type> {};

template <class T, class = void>
struct IsList : std::false_type {};
template <class T>
struct IsList<T, std::void_t<decltype(T().push_back(typename T::value_type()))>>
    : std::bool_constant<!IsString<T>::value> {};

template <class T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr bool kSigned = std::is_signed_v<T>;
    return sizeof(T) == 1   ? (kSigned ? DType::kInt8 : DType::kUInt8)
           : sizeof(T) == 2 ? (kSigned ? DType::kInt16 : DType::kUInt16)
           : sizeof(T) == 4 ? (kSigned ? DType::kInt32 : DType::kUInt32)
           : sizeof(T) == 8 ? (kSigned ? DType::kInt64 : DType::kUInt64)
                            : DType::kNone;
  } else if constexpr (IsComplex<T>::value) {
    return sizeof(T) == 8 ? DType::kComplex64 : sizeof(T) == 16 ? DType::kComplex128 : DType::kNone;
  } else {
    return std::is_same_v<T, float>      ? DType::kFloat
           : std::is_same_v<T, double>   ? DType::kDouble
           : std::is_same_v<T, Float16>  ? DType::kHalf
           : std::is_same_v<T, BFloat16> ? DType::kBFloat16
           : IsString<T>::value          ? DType::kString
                                         : DType::kNone;
  }
}

template <class T>
Item ToItem(const T& value) {
  if constexpr (IsString<T>::value) {
    return {DType::kString, 0, 0, value.data(), value.size()};
  } else if constexpr (std::is_convertible_v<T, const char*>) {
    const char* text = value;
    return {DType::kString, 0, 0, text, text ? __builtin_strlen(text) : 0};
  } else if constexpr (std::is_same_v<T, char>) {
    return {DType::kString, 0, 0, &value, 1};
  } else if constexpr (std::is_integral_v<T>) {
    return {DTypeOf<T>(), static_cast<int64_t>(value), 0, nullptr, 0};
  } else {
    static_assert(std::is_convertible_v<T, double>, "a message is made of text and real numbers");
    return {DTypeOf<T>(), 0, static_cast<double>(value), nullptr, 0};
  }
}

template <class T>
T FromItem(const Item& item) {
  if constexpr (IsString<T>::value) {
    return T(item.text, item.length);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(item.integer);
  } else {
    return static_cast<T>(item.real);
  }
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_DTYPES_H_
