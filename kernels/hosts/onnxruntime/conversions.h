// Converts errors, dtypes and shapes to and from ONNX Runtime's.

#pragma once

#include "../common/node.h"
#include "c_api.h"

namespace tfops::internal {
namespace {

void ThrowIfError(const ort::Api& api, ort::Status* status) {
  if (!status) return;
  const auto release = [&](ort::Status* done) { api.ReleaseStatus(done); };
  const std::unique_ptr<ort::Status, decltype(release)> owned(status, release);
  throw std::runtime_error(api.GetErrorMessage(status));
}

// Call this inside a catch block. No exception may cross the runtime's C API.
ort::Status* StatusOfException(const ort::Api& api, std::string_view op_name) noexcept try {
  const bool is_invalid = CurrentError().code == kTfOpsInvalidArgument;
  return api.CreateStatus(is_invalid ? ort::kInvalidArgument : ort::kFail,
                          MessageOfException(op_name).c_str());
} catch (...) {
  return api.CreateStatus(ort::kFail, "out of memory");
}

// Returns kTfOpsNoDType for a type that no op can take.
DType ToDType(ort::ElementType type) {
  static constexpr std::pair<ort::ElementType, DType> kPairs[] = {
      {ort::kFloat, kTfOpsFloat},       {ort::kDouble, kTfOpsDouble}, {ort::kFloat16, kTfOpsHalf},
      {ort::kBFloat16, kTfOpsBFloat16}, {ort::kInt8, kTfOpsInt8},     {ort::kInt16, kTfOpsInt16},
      {ort::kInt32, kTfOpsInt32},       {ort::kInt64, kTfOpsInt64},   {ort::kUInt8, kTfOpsUInt8},
      {ort::kUInt16, kTfOpsUInt16},     {ort::kUInt32, kTfOpsUInt32}, {ort::kUInt64, kTfOpsUInt64},
      {ort::kBool, kTfOpsBool},         {ort::kString, kTfOpsString}};
  for (const auto& [theirs, ours] : kPairs) {
    if (theirs == type) return ours;
  }
  return kTfOpsNoDType;
}

// The runtime lets an operator have tensors of any type, so an edited model could give a kernel
// elements of another size. Throws unless the tensor has `dtype`.
Dims CheckedDims(const ort::Api& api, const ort::Value* tensor, const std::string& name,
                 DType dtype) {
  ort::TensorInfo* info;
  ThrowIfError(api, api.GetTensorTypeAndShape(tensor, &info));
  const auto release = [&](ort::TensorInfo* done) { api.ReleaseTensorTypeAndShapeInfo(done); };
  const std::unique_ptr<ort::TensorInfo, decltype(release)> owned(info, release);
  ort::ElementType type = ort::kAnyType;
  ThrowIfError(api, api.GetTensorElementType(info, &type));
  if (const DType actual = ToDType(type); actual != dtype) {
    ThrowInvalid(name, " must be ", NameOf(dtype), ", but the model gives it ",
                 actual == kTfOpsNoDType ? "another dtype" : NameOf(actual));
  }
  size_t rank = 0;
  ThrowIfError(api, api.GetDimensionsCount(info, &rank));
  Dims dims(rank);
  ThrowIfError(api, api.GetDimensions(info, dims.data(), rank));
  return dims;
}

}  // namespace
}  // namespace tfops::internal
