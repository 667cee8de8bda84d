// A tensor's actual dimensions, and how they line up with those in its signature.

#pragma once

#include <functional>
#include <map>
#include <numeric>

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

using Dims = std::vector<int64_t>;  // kUnknown marks a size that is not known.
using Shape = std::optional<Dims>;  // Empty if the rank is not known.

using Groups = std::map<std::string, Dims>;  // The dimensions behind "..." and its like, by text.

inline int64_t Product(Dims::const_iterator first, Dims::const_iterator last) {
  return std::accumulate(first, last, int64_t{1}, std::multiplies());
}

// Where in `dims` each dimension of the signature starts, and lastly the rank. A tensor with
// several groups must have them all in `groups`.
inline std::vector<int> StartsOf(const TensorSpec& spec, const Dims& dims, const Groups& groups) {
  std::vector<int> starts = {0};
  for (const Expression& dim : spec.dims) {
    const size_t count = !IsGroup(dim)           ? 1
                         : spec.group_count == 1 ? dims.size() + 1 - spec.dims.size()
                                                 : groups.at(dim.text).size();
    starts.push_back(starts.back() + count);
  }
  return starts;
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

// The argument for a tensor of this shape, with no data. The function sees a group as one
// dimension.
inline Argument ArgumentFor(const TensorSpec& spec, const Dims& dims, const Groups& groups) {
  Argument argument = {spec.name.c_str(), nullptr, {}, nullptr, -1, nullptr};
  const std::vector<int> starts = StartsOf(spec, dims, groups);
  for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
    argument.dims[axis] = Product(dims.begin() + starts[axis], dims.begin() + starts[axis + 1]);
  }
  return argument;
}

}  // namespace tfops::internal
#pragma GCC visibility pop
