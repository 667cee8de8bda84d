// A signature's OpDef and shape function.

#pragma once

#include "conversions.h"
#include "tensorflow/core/framework/op_def.pb.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tfops::internal {
namespace {

void DefineTensor(const Signature& signature, const TensorSpec& spec, tf::OpDef::ArgDef* arg) {
  arg->set_name(spec.name);
  arg->set_description(HelpFor(signature, spec));
  if (spec.length_attr >= 0) arg->set_number_attr(signature.attrs[spec.length_attr].name);
  if (spec.IsResource()) return arg->set_type(tf::DT_RESOURCE);
  if (spec.type_variable < 0) return arg->set_type(ToTensorFlow(spec.dtype));
  arg->set_type_attr(signature.type_variables[spec.type_variable].name);
}

void DefineTypeVariable(const Signature& signature, int variable, tf::OpDef::AttrDef* attr) {
  attr->set_name(signature.type_variables[variable].name);
  attr->set_type("type");
  auto* allowed = attr->mutable_allowed_values()->mutable_list();
  for (const TypedKernel& kernel : signature.kernels) {
    const tf::DataType type = ToTensorFlow(kernel.types[variable]);
    if (!std::count(allowed->type().begin(), allowed->type().end(), type)) allowed->add_type(type);
  }
  // A graph takes the dtype from the first input that has it, and a list may be empty.
  const auto has_it = [&](const TensorSpec& input) {
    return input.type_variable == variable && !input.IsResource();
  };
  const auto first = std::find_if(signature.inputs.begin(), signature.inputs.end(), has_it);
  if (const DType stated = signature.type_variables[variable].default_dtype) {
    attr->mutable_default_value()->set_type(ToTensorFlow(stated));
  } else if (first == signature.inputs.end() || first->length_attr >= 0) {
    attr->mutable_default_value()->set_type(allowed->type(0));
  }
}

// Numeric bounds stay out of the OpDef, which can hold only some of them. So every bound fails
// in the same words, and changing one does not change the op's interface.
void DefineAttr(const AttrSpec& spec, tf::OpDef::AttrDef* attr) {
  attr->set_name(spec.name);
  attr->set_type(TypeOf(spec));
  attr->set_description(HelpFor(spec));
  if (spec.default_value) WriteValue(spec, *spec.default_value, attr->mutable_default_value());
  for (const std::string& choice : spec.choices) {
    attr->mutable_allowed_values()->mutable_list()->add_s(choice);
  }
}

void Define(const Signature& signature, tf::OpDef* op) {
  const Help help = HelpFor(signature);
  op->set_name(signature.name);
  op->set_is_stateful(signature.HasResources());
  op->set_summary(help.summary);
  op->set_description(help.description);
  for (const TensorSpec& spec : signature.inputs)
    DefineTensor(signature, spec, op->add_input_arg());
  for (const TensorSpec& spec : signature.outputs)
    DefineTensor(signature, spec, op->add_output_arg());
  for (size_t i = 0; i < signature.attrs.size(); ++i) {
    DefineAttr(signature.attrs[i], op->add_attr());
    if (!signature.CountsTensors(i)) continue;
    // TensorFlow demands a minimum on a list's length. It skips a call that has no outputs, so the
    // kernel could not refuse a length of 0.
    op->mutable_attr(i)->set_has_minimum(true);
    op->mutable_attr(i)->set_minimum(!WhyNotAllowed(signature.attrs[i], AttrValue(1)).empty());
  }
  for (size_t i = 0; i < signature.type_variables.size(); ++i) {
    DefineTypeVariable(signature, i, op->add_attr());
  }
}

// Asking for an input's value makes TensorFlow work it out if it can, and infer shapes again.
std::optional<int64_t> KnownValue(tf::shape_inference::InferenceContext* c, int input,
                                  int64_t index) {
  if (const tf::Tensor* tensor = c->input_tensor(input)) {
    return IntegerAt(tensor->data(), static_cast<DType>(tensor->dtype()), index);
  }
  // Some elements of a vector may be known, as in the tf.shape of a partly known tensor.
  tf::shape_inference::ShapeHandle sizes;
  const bool is_known = c->Rank(c->input(input)) == 1 &&
                        c->MakeShapeFromShapeTensor(input, &sizes).ok() && index < c->Rank(sizes) &&
                        c->ValueKnown(c->Dim(sizes, index));
  return is_known ? std::optional(c->Value(c->Dim(sizes, index))) : std::nullopt;
}

Shape InputShape(const TensorSpec& spec, tf::shape_inference::InferenceContext* c, int input) {
  tf::shape_inference::ShapeHandle shape = c->input(input);
  if (spec.kind == Kind::kVariable) {
    const auto* held = c->input_handle_shapes_and_types(input);
    shape = held && !held->empty() ? held->front().shape : c->UnknownShape();
  }
  if (!c->RankKnown(shape)) return std::nullopt;
  Dims dims;
  for (int axis = 0; axis < c->Rank(shape); ++axis) {
    dims.push_back(std::max(kUnknown, c->Value(c->Dim(shape, axis))));
  }
  return dims;
}

std::vector<tf::shape_inference::ShapeHandle> OutputShapes(
    const Signature& expanded, const std::vector<AttrValue>& attrs,
    tf::shape_inference::InferenceContext* c) {
  std::vector<Shape> inputs;
  for (const TensorSpec& spec : expanded.inputs)
    inputs.push_back(InputShape(spec, c, inputs.size()));
  const auto read_value = [c](int input, int64_t index) { return KnownValue(c, input, index); };
  std::vector<tf::shape_inference::ShapeHandle> shapes;
  for (const Shape& output : SolveShapes(expanded, attrs, inputs, read_value).outputs) {
    std::vector<tf::shape_inference::DimensionHandle> dims;
    for (const int64_t dim : output.value_or(Dims())) dims.push_back(c->MakeDim(dim));
    shapes.push_back(output ? c->MakeShape(dims) : c->UnknownShape());
  }
  return shapes;
}

absl::Status InferShapes(const Signature& signature, tf::shape_inference::InferenceContext* c) try {
  const auto find = [c](auto& name, auto value) { return c->GetAttr(name, value); };
  const std::vector<AttrValue> attrs = ReadAttrs(signature, find);
  const std::optional<Signature> expanded = ExpandLists(signature, attrs);
  const auto shapes = OutputShapes(expanded ? *expanded : signature, attrs, c);
  for (size_t i = 0; i < shapes.size(); ++i) c->set_output(i, shapes[i]);
  return absl::OkStatus();
} catch (...) {
  return StatusOfException(signature.name);
}

}  // namespace
}  // namespace tfops::internal
