// A tensor's actual dimensions, and how they line up with those in its signature.

#pragma once

#include <functional>
#include <numeric>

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

inline std::string Describe(const Dims& dims) {
  std::vector<std::string> parts;
  for (const int64_t dim : dims) parts.push_back(dim == kUnknown ? "?" : Cat(dim));
  return Cat("[", Join(parts), "]");
}

// Throws std::invalid_argument if a view of this shape could overflow its offsets.
inline void CheckSize(const std::string& name, const Dims& dims) {
  constexpr size_t kMaxTensorRank = 253;  // TensorFlow's limit.
  // Starting at the widest element keeps the size in bytes in range. Zeros are skipped because
  // the product of the other dimensions is worked out too.
  int64_t bytes = 16;
  for (const int64_t dim : dims) {
    if (dim > 0 && __builtin_mul_overflow(bytes, dim, &bytes)) {
      ThrowInvalid("the shape of ", name, " is too large: ", Describe(dims));
    }
  }
  if (dims.size() > kMaxTensorRank) {
    ThrowInvalid(name, " has more than ", kMaxTensorRank, " dimensions");
  }
}

// The argument for a tensor of this shape, with no data. The function sees "..." as one dimension.
inline Argument ArgumentFor(const TensorSpec& spec, const Dims& dims) {
  Argument argument = {spec.name.c_str(), nullptr, {}, nullptr, -1};
  for (int axis = 0; axis < static_cast<int>(spec.dims.size()); ++axis) {
    const auto start = dims.begin() + RealAxis(spec, dims, axis);
    const int count = axis == spec.batch_axis ? BatchRank(spec, dims) : 1;
    argument.dims[axis] = std::accumulate(start, start + count, int64_t{1}, std::multiplies());
  }
  return argument;
}

}  // namespace tfops::internal
#pragma GCC visibility pop
