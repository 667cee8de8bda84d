// Expands the lists of tensors in a signature.

#include <utility>

#include "core.h"

namespace tfops::internal {
namespace {

std::string WithIndex(std::string name, int64_t index) {
  return name.replace(name.find(kEach), kEach.size(), Cat("[", index, "]"));
}

// The tensor at `index` of a list. Its own dimensions are added to the signature's.
TensorSpec ElementOf(TensorSpec spec, int64_t index, Signature& signature) {
  if (!signature.IsOptional(spec)) spec.name += Cat("[", index, "]");
  spec.length_attr = -1;
  std::vector<std::string>& dims = signature.dims;
  for (Expression& dim : spec.dims) {
    if (IsGroup(dim) && IsForEach(dim.text)) dim.text = WithIndex(dim.text, index);
    for (Node& node : dim.nodes) {
      if (node.kind != Node::kDim || !IsForEach(dims[node.value])) continue;
      node.value = NumberOfDim(WithIndex(dims[node.value], index), dims);
    }
  }
  return spec;
}

}  // namespace

std::optional<Signature> ExpandLists(const Signature& signature,
                                     const std::vector<AttrValue>& attrs) {
  bool has_list = false;
  for (size_t attr = 0; attr < attrs.size(); ++attr) has_list |= signature.CountsTensors(attr);
  if (!has_list) return std::nullopt;
  Signature expanded = signature;
  for (std::vector<TensorSpec>* specs : {&expanded.inputs, &expanded.outputs}) {
    for (const TensorSpec& spec : std::exchange(*specs, {})) {
      for (int64_t i = 0; i < CountTensors(spec, attrs); ++i) {
        specs->push_back(spec.length_attr < 0 ? spec : ElementOf(spec, i, expanded));
      }
    }
  }
  return expanded;
}

}  // namespace tfops::internal
