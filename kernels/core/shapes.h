// Checks the shapes of the inputs, and works out those of the outputs. The shape function and the
// kernel both use this code, so they cannot disagree.

#ifndef TFOPS_CORE_SHAPES_H_
#define TFOPS_CORE_SHAPES_H_

#include <functional>

#include "dims.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Returns an element of an integer input, if it is known. It is only asked for one that exists.
using ValueReader = std::function<std::optional<int64_t>(int input, int64_t index)>;

// Throws std::invalid_argument if what is known contradicts the signature.
std::vector<Shape> InferOutputs(const Signature& signature, const std::vector<AttrValue>& attrs,
                                const std::vector<Shape>& inputs, const ValueReader& read_value);

// Whether the "if" of an output fails. The output then has the shape [0].
inline bool IsSwitchedOff(const TensorSpec& output, const std::vector<AttrValue>& attrs) {
  return output.only_if && output.only_if->Evaluate({}, attrs) == 0;
}

inline int64_t IntegerAt(const void* data, DType dtype, int64_t index) {
  return dtype == kTfOpsInt32 ? static_cast<const int32_t*>(data)[index]
                              : static_cast<const int64_t*>(data)[index];
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_SHAPES_H_
