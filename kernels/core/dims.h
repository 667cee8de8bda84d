// A tensor's actual dimensions, and how they line up with those in its signature.

#ifndef TFOPS_CORE_DIMS_H_
#define TFOPS_CORE_DIMS_H_

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

using Dims = std::vector<int64_t>;  // kUnknown marks a size that is not known.
using Shape = std::optional<Dims>;  // Empty if the rank is not known.

// How many dimensions "..." stands for.
inline int BatchRank(const TensorSpec& spec, const Dims& dims) {
  return static_cast<int>(dims.size()) - static_cast<int>(spec.dims.size()) + 1;
}

// Where the dimension that the signature has at `axis` starts in `dims`.
inline int RealAxis(const TensorSpec& spec, const Dims& dims, int axis) {
  return spec.batch_axis >= 0 && axis > spec.batch_axis ? axis + BatchRank(spec, dims) - 1 : axis;
}

// Throws std::invalid_argument if a view of this shape could overflow its offsets.
void CheckSize(const std::string& name, const Dims& dims);

// Writes the dimensions that the function sees, in which "..." is one.
void FlattenBatch(const TensorSpec& spec, const Dims& dims, int64_t* flattened);

std::string Describe(const Dims& dims);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_DIMS_H_
