// All that follows from the shapes of a call's inputs. Solving a signature costs a tenth of a
// small eager call, so a kernel keeps the last one.

#ifndef TFOPS_RUNTIME_TF_LAYOUT_H_
#define TFOPS_RUNTIME_TF_LAYOUT_H_

#include <algorithm>
#include <optional>
#include <vector>

#include "../../core/shapes.h"
#include "status.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfops::internal {
namespace {

// All but its data.
Argument ArgumentFor(const TensorSpec& spec, const Dims& dims) {
  Argument argument = {spec.name.c_str(), nullptr, {}, nullptr, -1};
  FlattenBatch(spec, dims, argument.dims);
  return argument;
}

struct Layout {
  // Throws if the inputs contradict the signature.
  Layout(const Signature& signature, const std::vector<AttrValue>& attrs,
         tf::OpKernelContext* context) {
    std::vector<Shape> given;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const auto dims = inputs.emplace_back(context->input(i).shape()).dim_sizes();
      given.push_back(Dims(dims.begin(), dims.end()));
    }
    inferred = InferOutputs(signature, attrs, given);

    for (size_t i = 0; i < inputs.size(); ++i) {
      arguments.push_back(ArgumentFor(signature.inputs[i], *given[i]));
      elements += inputs[i].num_elements();
    }
    outputs.resize(inferred.size());
    for (int i = 0; i < context->num_outputs(); ++i) {
      const TensorSpec& spec = signature.outputs[i];
      if (!inferred[i] ||
          std::count(inferred[i]->begin(), inferred[i]->end(), kUnknown) > spec.dynamic_count) {
        throw std::invalid_argument(Cat(spec.name, " is ", spec.shape_text,
                                        ", but the list that would give its size is empty"));
      }
      if (spec.dynamic_count > 0) {
        arguments.push_back({nullptr, nullptr, {}, nullptr, i});
      } else {
        arguments.push_back(ArgumentFor(spec, *inferred[i]));
        outputs[i].emplace(*inferred[i]);
        elements += outputs[i]->num_elements();
      }
    }
  }

  bool Fits(tf::OpKernelContext* context) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].IsSameSize(context->input(i).shape())) return false;
    }
    return true;
  }

  std::vector<tf::TensorShape> inputs;
  std::vector<Shape> inferred;                          // With kUnknown for each "?".
  std::vector<std::optional<tf::TensorShape>> outputs;  // Empty for those with a "?".
  std::vector<Argument> arguments;                      // The inputs', then the outputs'.
  double elements = 0;                                  // Of the inputs and the sized outputs.
};

}  // namespace
}  // namespace tfops::internal

#endif  // TFOPS_RUNTIME_TF_LAYOUT_H_
