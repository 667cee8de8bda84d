// Converts errors, dtypes and attribute values to and from TensorFlow's.

#pragma once

#include "../../core/core.h"
#include "registry.h"
#include "tensorflow/core/framework/attr_value_util.h"

namespace tfops::internal {
namespace {

void ThrowIfError(const absl::Status& status) {
  if (status.ok()) return;
  throw StatusError(static_cast<TfOpsCode>(status.code()), std::string(status.message()));
}

// Call this inside a catch block. An exception that reached TensorFlow would end the process.
absl::Status StatusOfException(const std::string& op_name) {
  const StatusError error = CurrentError();
  return absl::Status(static_cast<absl::StatusCode>(error.code),
                      AsUtf8(Cat(op_name, ": ", error.what())));
}

tf::DataType ToTensorFlow(DType dtype) { return static_cast<tf::DataType>(dtype); }

std::string TypeOf(const AttrSpec& spec) {
  const char* element = spec.dtype == kTfOpsInt64 ? "int" : NameOf(spec.dtype);
  return spec.is_list ? Cat("list(", element, ")") : element;
}

void WriteValue(const AttrSpec& spec, const AttrValue& value, tf::AttrValue* to) {
  tf::AttrValue::ListValue* list = spec.is_list ? to->mutable_list() : nullptr;
  for (const auto& [integer, real, text] : value) {
    if (spec.dtype == kTfOpsInt64) list ? list->add_i(integer) : to->set_i(integer);
    if (spec.dtype == kTfOpsBool) list ? list->add_b(integer) : to->set_b(integer);
    if (spec.dtype == kTfOpsFloat) list ? list->add_f(real) : to->set_f(real);
    if (spec.dtype == kTfOpsString) list ? list->add_s(text) : to->set_s(text);
  }
}

// Only one member of a tf::AttrValue is set. The others read as zero or as empty.
AttrValue ReadValue(const tf::AttrValue& from) {
  if (!from.has_list()) return {{from.b() ? 1 : from.i(), from.f(), std::string(from.s())}};
  AttrValue value;
  for (const int64_t integer : from.list().i()) value.push_back({integer, 0, ""});
  for (const bool truth : from.list().b()) value.push_back({truth, 0, ""});
  for (const float real : from.list().f()) value.push_back({0, real, ""});
  for (const auto& text : from.list().s()) value.push_back({0, 0, std::string(text)});
  return value;
}

// find(name, &value) looks up one of a node's attributes. Throws if a value is out of bounds.
template <class Find>
std::vector<AttrValue> ReadAttrs(const Signature& signature, Find find) {
  std::vector<AttrValue> values;
  for (const AttrSpec& spec : signature.attrs) {
    const tf::AttrValue* given;
    ThrowIfError(find(spec.name, &given));
    ThrowIfError(tf::AttrValueHasType(*given, TypeOf(spec)));
    const std::string problem = WhyNotAllowed(spec, values.emplace_back(ReadValue(*given)));
    if (!problem.empty()) throw std::invalid_argument(problem);
  }
  return values;
}

}  // namespace
}  // namespace tfops::internal
