// XLA assigns memory while it compiles, so it needs every output's shape then. This file gets
// those shapes from the op's shape function.

#pragma once

#include <optional>

#include "hosted_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tfops::xla_bridge {
namespace {

using tf::shape_inference::InferenceContext;

template <class... Parts>
absl::Status Refusal(const std::string& op, const Parts&... reason) {
  return absl::InvalidArgumentError(absl::StrCat(op, " cannot run under XLA: ", reason...));
}

// The name in the op's definition of the input or output with this number.
std::string NameOf(const tf::XlaOpKernelContext& context, const tf::OpDef& op, bool is_input,
                   int index) {
  tf::NameRangeMap inputs, outputs;
  tf::NameRangesForNode(context.op_kernel().def(), op, &inputs, &outputs).IgnoreError();
  for (const auto& [name, range] : is_input ? inputs : outputs) {
    if (range.first <= index && index < range.second) return std::string(name);
  }
  return absl::StrCat(index);
}

absl::StatusOr<Shapes> KnownOutputs(InferenceContext& inference) {
  Shapes shapes(inference.num_outputs());
  for (int i = 0; i < inference.num_outputs(); ++i) {
    tf::TensorShapeProto shape;
    inference.ShapeHandleToProto(inference.output(i), &shape);
    TF_RETURN_IF_ERROR(tf::TensorShape::BuildTensorShape(shape, &shapes[i]));
  }
  return shapes;
}

absl::StatusOr<Shapes> OutputShapes(tf::XlaOpKernelContext& context,
                                    const tf::OpRegistrationData& op, const Shapes& inputs) {
  const std::string& name = op.op_def.name();
  const std::vector<tf::PartialTensorShape> shapes(inputs.begin(), inputs.end());
  std::vector<tf::Tensor> constants(inputs.size());
  std::vector<const tf::Tensor*> values(inputs.size());
  // Each round gives the shape function the values that it asked for in the previous round.
  while (true) {
    InferenceContext inference(TF_GRAPH_DEF_VERSION, context.op_kernel().def(), op.op_def, shapes,
                               values, {}, {});
    TF_RETURN_IF_ERROR(inference.construction_status());
    TF_RETURN_IF_ERROR(inference.Run(op.shape_inference_fn));
    const int count = inference.num_outputs();
    int unknown = 0;  // The first output whose shape is not fully known.
    while (unknown < count && inference.FullyDefined(inference.output(unknown))) ++unknown;
    if (unknown == count) return KnownOutputs(inference);

    bool has_learned = false;
    std::optional<int> varying;
    for (int i = 0; i < inference.num_inputs(); ++i) {
      const bool is_wanted = inference.requested_input_tensor(i) ||
                             inference.requested_input_tensor_as_partial_shape(i);
      if (values[i] || !is_wanted) continue;
      if (const absl::StatusOr<tf::Tensor> constant = context.ConstantInputTensor(i);
          constant.ok()) {
        values[i] = &(constants[i] = *constant);
        has_learned = true;
      } else {
        varying = i;
      }
    }
    if (has_learned) continue;

    const std::string output = NameOf(context, op.op_def, /*is_input=*/false, unknown);
    if (varying) {
      return Refusal(name, "the shape of ", output, " depends on the data in ",
                     NameOf(context, op.op_def, /*is_input=*/true, *varying),
                     ", which is not constant. Pass a Python value there.");
    }
    return Refusal(name, "its shape function gives ", output, " the shape ",
                   inference.DebugString(inference.output(unknown)),
                   ", and XLA needs every size. If that depends on the data, call the op outside "
                   "the compiled function. If not, its author must complete the shape function.");
  }
}

}  // namespace
}  // namespace tfops::xla_bridge
