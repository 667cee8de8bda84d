// Maps C++ types to dtypes. Standard classes are recognised by their members, because including
// <string>, <vector>, <optional> and <complex> would double the time that an op takes to compile.

#ifndef TFOPS_INTERNAL_DTYPES_H_
#define TFOPS_INTERNAL_DTYPES_H_

#include <type_traits>

#include "../abi.h"
#include "../elements.h"
#include "recorded.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

using Argument = TfOpsArgument;
using DType = TfOpsDType;
using Item = TfOpsItem;  // The parts of an error message are items too.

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
struct IsList<T, std::void_t<decltype(T().push_back(std::declval<typename T::value_type>()))>>
    : std::bool_constant<!IsString<T>::value> {};

template <class T, class = void>
struct IsOptional : std::false_type {};
template <class T>
struct IsOptional<T, std::void_t<decltype(T().has_value()), typename T::value_type>>
    : std::true_type {};

template <class T>
constexpr DType DTypeOf() {
  if constexpr (kIsRecorded<T>) {
    return DTypeOf<Plain<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return kTfOpsBool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr bool kSigned = std::is_signed_v<T>;
    return sizeof(T) == 1   ? (kSigned ? kTfOpsInt8 : kTfOpsUInt8)
           : sizeof(T) == 2 ? (kSigned ? kTfOpsInt16 : kTfOpsUInt16)
           : sizeof(T) == 4 ? (kSigned ? kTfOpsInt32 : kTfOpsUInt32)
           : sizeof(T) == 8 ? (kSigned ? kTfOpsInt64 : kTfOpsUInt64)
                            : kTfOpsNoDType;
  } else if constexpr (IsComplex<T>::value) {
    return sizeof(T) == 8 ? kTfOpsComplex64 : sizeof(T) == 16 ? kTfOpsComplex128 : kTfOpsNoDType;
  } else {
    return std::is_same_v<T, float>      ? kTfOpsFloat
           : std::is_same_v<T, double>   ? kTfOpsDouble
           : std::is_same_v<T, Float16>  ? kTfOpsHalf
           : std::is_same_v<T, BFloat16> ? kTfOpsBFloat16
           : IsString<T>::value          ? kTfOpsString
                                         : kTfOpsNoDType;
  }
}

template <class T>
Item ToItem(const T& value) {
  if constexpr (kIsRecorded<T>) {
    return ToItem(Value(value));
  } else if constexpr (IsString<T>::value) {
    return {kTfOpsString, 0, 0, value.data(), value.size()};
  } else if constexpr (std::is_convertible_v<T, const char*>) {
    const char* text = value;
    return {kTfOpsString, 0, 0, text, text ? __builtin_strlen(text) : 0};
  } else if constexpr (std::is_same_v<T, char>) {
    return {kTfOpsString, 0, 0, &value, 1};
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
