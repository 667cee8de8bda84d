// Element types for arithmetic that includes no TensorFlow header.

#ifndef TFOPS_COMMON_ELEMENTS_H_
#define TFOPS_COMMON_ELEMENTS_H_

#include <cstdint>
#include <type_traits>

namespace tfops {

// Storage only, laid out like Eigen::half and tensorflow::bfloat16.
struct __attribute__((may_alias)) Float16 {
  uint16_t bits;
};
struct __attribute__((may_alias)) BFloat16 {
  uint16_t bits;
};

// The type in which arithmetic on T is done.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;

}  // namespace tfops

#endif  // TFOPS_COMMON_ELEMENTS_H_
