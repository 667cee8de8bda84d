#include "lists.h"

#include <map>

namespace tfops::internal {
namespace {

int64_t LengthOf(const TensorSpec& list, const std::vector<AttrValue>& attrs) {
  return attrs[list.length_attr][0].integer;
}

class Writer {
 public:
  Writer(std::vector<std::string>& dims, const std::vector<AttrValue>& attrs)
      : dims_(dims), attrs_(attrs) {}

  std::vector<TensorSpec> WriteOut(const std::vector<TensorSpec>& specs) {
    std::vector<TensorSpec> tensors;
    for (const TensorSpec& spec : specs) {
      if (spec.length_attr < 0) {
        tensors.push_back(spec);
        continue;
      }
      for (int64_t i = 0; i < LengthOf(spec, attrs_); ++i) tensors.push_back(ElementOf(spec, i));
    }
    return tensors;
  }

 private:
  TensorSpec ElementOf(TensorSpec spec, int64_t index) {
    spec.name += Cat("[", index, "]");
    spec.length_attr = -1;
    for (DimSpec& dim : spec.dims) {
      for (Expression::Node& node : dim.size.nodes) {
        if (node.operation == Expression::Operation::kDim && IsForEach(dims_[node.value])) {
          node.value = DimOf(dims_[node.value], index);
        }
      }
    }
    return spec;
  }

  int DimOf(std::string name, int64_t index) {
    name.replace(name.size() - kEach.size(), kEach.size(), Cat("[", index, "]"));
    const auto [entry, is_new] = numbers_.emplace(name, dims_.size());
    if (is_new) dims_.push_back(name);
    return entry->second;
  }

  std::vector<std::string>& dims_;
  const std::vector<AttrValue>& attrs_;
  std::map<std::string, int> numbers_;
};

}  // namespace

std::optional<Signature> WriteOutLists(const Signature& signature,
                                       const std::vector<AttrValue>& attrs) {
  bool has_list = false;
  for (size_t attr = 0; attr < attrs.size(); ++attr) has_list |= signature.CountsTensors(attr);
  if (!has_list) return std::nullopt;
  Signature written = signature;
  Writer writer(written.dims, attrs);
  written.inputs = writer.WriteOut(signature.inputs);
  written.outputs = writer.WriteOut(signature.outputs);
  return written;
}

Argument* GroupLists(const Signature& signature, const std::vector<AttrValue>& attrs,
                     Argument* tensors, Argument* grouped) {
  for (const auto* specs : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& spec : *specs) {
      if (spec.length_attr < 0) {
        *grouped++ = *tensors++;
      } else {
        *grouped++ = {nullptr, tensors, {LengthOf(spec, attrs)}, nullptr, -1};
        tensors += LengthOf(spec, attrs);
      }
    }
  }
  return grouped;
}

}  // namespace tfops::internal
