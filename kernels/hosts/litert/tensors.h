// The dtypes and shapes of LiteRT's tensors.

#pragma once

#include <climits>
#include <cstring>

#include "../../core/core.h"
#include "interface.h"

namespace tfops::internal::litert {
namespace {

constexpr std::pair<Type, DType> kDTypes[] = {
    {Type::kFloat32, kTfOpsFloat},       {Type::kFloat64, kTfOpsDouble},
    {Type::kFloat16, kTfOpsHalf},        {Type::kBFloat16, kTfOpsBFloat16},
    {Type::kInt8, kTfOpsInt8},           {Type::kUInt8, kTfOpsUInt8},
    {Type::kInt16, kTfOpsInt16},         {Type::kUInt16, kTfOpsUInt16},
    {Type::kInt32, kTfOpsInt32},         {Type::kUInt32, kTfOpsUInt32},
    {Type::kInt64, kTfOpsInt64},         {Type::kUInt64, kTfOpsUInt64},
    {Type::kComplex64, kTfOpsComplex64}, {Type::kComplex128, kTfOpsComplex128},
    {Type::kBool, kTfOpsBool},           {Type::kString, kTfOpsString}};

DType DTypeOf(const Tensor& tensor) {
  for (const auto& [type, dtype] : kDTypes) {
    if (type == tensor.type) return dtype;
  }
  return kTfOpsNoDType;
}

Dims DimsOf(const Tensor& tensor) { return Dims(tensor.dims->begin(), tensor.dims->end()); }

int64_t CountElements(const Dims& dims) { return Product(dims.begin(), dims.end()); }

bool HasDims(const Tensor& tensor, const Dims& dims) {
  return std::equal(dims.begin(), dims.end(), tensor.dims->begin(), tensor.dims->end());
}

// Whether its values are there before the model runs.
bool IsConstant(const Tensor& tensor) {
  return tensor.data && (tensor.allocation == Allocation::kInModel ||
                         tensor.allocation == Allocation::kSetWhenPrepared);
}

template <class T>
T UnalignedAt(const void* data, int64_t index) {
  T element;
  std::memcpy(&element, static_cast<const char*>(data) + sizeof(T) * index, sizeof(T));
  return element;
}

void MakeDynamic(Tensor& tensor) {
  if (tensor.allocation == Allocation::kDynamic) return;
  tensor.allocation = Allocation::kDynamic;
  tensor.data = nullptr;  // It pointed into LiteRT's arena.
}

// A dynamic tensor gets its memory at once, and any other when LiteRT next plans its arena.
void Resize(Context& context, Tensor& tensor, const Dims& dims) {
  if (std::any_of(dims.begin(), dims.end(), [](int64_t dim) { return dim > INT_MAX; })) {
    ThrowInvalid("an output of shape ", Describe(dims), " is too large for LiteRT, where no ",
                 "dimension may exceed ", INT_MAX);
  }
  auto* array = static_cast<IntArray*>(malloc(sizeof(int) * (1 + dims.size())));
  if (!array) throw std::bad_alloc();
  array->size = dims.size();
  std::copy(dims.begin(), dims.end(), array->begin());
  const bool is_resized = context.ResizeTensor(&context, &tensor, array) == Status::kOk;
  if (!is_resized || (tensor.allocation == Allocation::kDynamic && tensor.bytes && !tensor.data)) {
    throw StatusError(kTfOpsResourceExhausted,
                      Cat("cannot allocate an output of shape ", Describe(dims)));
  }
}

// LiteRT gives even an empty dynamic tensor a buffer, but its Python binding refuses to read an
// empty tensor that has one. Only LiteRT knows how to free it, so it is set aside between calls.
class SpareBuffer {
 public:
  void TakeIfEmpty(Tensor& tensor) {
    if (tensor.bytes == 0 && !data_) std::swap(tensor.data, data_);
  }
  void GiveBack(Tensor& tensor) {
    if (!tensor.data) std::swap(tensor.data, data_);
  }

 private:
  void* data_ = nullptr;
};

}  // namespace
}  // namespace tfops::internal::litert
