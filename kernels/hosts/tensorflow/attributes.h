// Converts dtypes and attribute values to and from TensorFlow's.

#ifndef TFOPS_TENSORFLOW_ATTRIBUTES_H_
#define TFOPS_TENSORFLOW_ATTRIBUTES_H_

#include <string>
#include <vector>

#include "../../core/signature.h"
#include "status.h"
#include "tensorflow/core/framework/attr_value.pb.h"

namespace tfops::internal {
namespace {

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

Element ToElement(int64_t integer) { return {integer, 0, ""}; }
Element ToElement(bool truth) { return {truth, 0, ""}; }
Element ToElement(float real) { return {0, real, ""}; }
Element ToElement(const std::string& text) { return {0, 0, text}; }

template <class T, class Node>
AttrValue ReadAs(const AttrSpec& spec, const Node* node) {
  std::vector<T> values;
  if (spec.is_list) {
    ThrowIfError(node->GetAttr(spec.name, &values));
  } else {
    T only;
    ThrowIfError(node->GetAttr(spec.name, &only));
    values.push_back(only);
  }
  AttrValue value;
  for (size_t i = 0; i < values.size(); ++i) value.push_back(ToElement(T(values[i])));
  return value;
}

// `node` is an OpKernelConstruction or an InferenceContext. Throws if a value is out of bounds.
template <class Node>
std::vector<AttrValue> ReadAttrs(const Signature& signature, const Node* node) {
  std::vector<AttrValue> values;
  for (const AttrSpec& spec : signature.attrs) {
    values.push_back(spec.dtype == kTfOpsInt64   ? ReadAs<int64_t>(spec, node)
                     : spec.dtype == kTfOpsFloat ? ReadAs<float>(spec, node)
                     : spec.dtype == kTfOpsBool  ? ReadAs<bool>(spec, node)
                                                 : ReadAs<std::string>(spec, node));
    const std::string problem = WhyNotAllowed(spec, values.back());
    if (!problem.empty()) throw std::invalid_argument(problem);
  }
  return values;
}

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_TENSORFLOW_ATTRIBUTES_H_
