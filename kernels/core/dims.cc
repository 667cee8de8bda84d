#include "dims.h"

#include <stdexcept>

namespace tfops::internal {

void CheckSize(const std::string& name, const Dims& dims) {
  constexpr size_t kMaxTensorRank = 253;  // TensorFlow's limit.
  // Starting at the widest element keeps the size in bytes in range. Zeros are skipped because
  // the product of the other dimensions is worked out too.
  int64_t bytes = 16;
  for (const int64_t dim : dims) {
    if (dim > 0 && __builtin_mul_overflow(bytes, dim, &bytes)) {
      throw std::invalid_argument(Cat("the shape of ", name, " is too large: ", Describe(dims)));
    }
  }
  if (dims.size() > kMaxTensorRank) {
    throw std::invalid_argument(Cat(name, " has more than ", kMaxTensorRank, " dimensions"));
  }
}

void FlattenBatch(const TensorSpec& spec, const Dims& dims, int64_t* flattened) {
  for (int axis = 0; axis < static_cast<int>(spec.dims.size()); ++axis) {
    const int start = RealAxis(spec, dims, axis);
    const int count = axis == spec.batch_axis ? BatchRank(spec, dims) : 1;
    flattened[axis] = 1;
    for (int i = start; i < start + count; ++i) flattened[axis] *= dims[i];
  }
}

std::string Describe(const Dims& dims) {
  std::vector<std::string> parts;
  for (const int64_t dim : dims) parts.push_back(dim == kUnknown ? "?" : Cat(dim));
  return Cat("[", Join(parts), "]");
}

}  // namespace tfops::internal
