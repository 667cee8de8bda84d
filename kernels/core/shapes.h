// From the shapes of the inputs to those of the outputs. The shape function and the kernel both
// use this, so they cannot disagree.

#ifndef TFOPS_RUNTIME_SHAPES_H_
#define TFOPS_RUNTIME_SHAPES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

using Dims = std::vector<int64_t>;  // kUnknown marks a size that is not known.
using Shape = std::optional<Dims>;  // Empty if the rank is not known.

// Throws std::invalid_argument if what is known contradicts the signature.
std::vector<Shape> InferOutputs(const Signature& signature, const std::vector<AttrValue>& attrs,
                                const std::vector<Shape>& inputs);

// Throws std::invalid_argument if a view of this shape could overflow its offsets.
void CheckSize(const std::string& name, const Dims& dims);

// Writes the dimensions that the function sees, in which "..." is one.
void FlattenBatch(const TensorSpec& spec, const Dims& dims, int64_t* flattened);

std::string Describe(const Dims& dims);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_RUNTIME_SHAPES_H_
