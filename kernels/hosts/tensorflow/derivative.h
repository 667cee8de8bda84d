// The definition, shape function and kernel of the op that core/derivative.h describes.
// tf_custom_ops/runtime/derived_gradients.py calls it.

#pragma once

#include "../../core/derivative.h"
#include "definition.h"
#include "kernel.h"

namespace tfops::internal {
namespace {

constexpr const char* kRequestAttrs[] = {"tfops_seed_roles", "tfops_seed_tensors", "tfops_wanted"};

void DefineDerivative(const Signature& signature, tf::OpDef* op) {
  Define(signature, op);
  op->set_name(signature.name + kDerivativeSuffix);
  op->set_summary(Cat("The derivatives of ", signature.name, "."));
  op->clear_description();
  op->clear_output_arg();
  const auto add_attr = [op](const char* name, const char* type) {
    op->add_attr()->set_name(name);
    op->mutable_attr()->rbegin()->set_type(type);
  };
  const auto add_list = [&](tf::OpDef::ArgDef* arg, const char* name, const char* types) {
    arg->set_name(name);
    arg->set_type_list_attr(types);
    add_attr(types, "list(type)");
  };
  add_list(op->add_input_arg(), "tfops_seeds", "tfops_seed_types");
  add_list(op->add_output_arg(), "tfops_results", "tfops_result_types");
  for (const char* name : kRequestAttrs) add_attr(name, "list(int)");
}

template <class Find>
DerivativeRequest ReadRequest(const Signature& expanded, Find find, size_t inputs, size_t results) {
  DerivativeRequest request;
  std::vector<int64_t>* lists[] = {&request.seed_roles, &request.seed_tensors, &request.wanted};
  for (int i = 0; i < 3; ++i) {
    const tf::AttrValue* given;
    ThrowIfError(find(kRequestAttrs[i], &given));
    lists[i]->assign(given->list().i().begin(), given->list().i().end());
  }
  CheckRequest(request, expanded);
  if (expanded.inputs.size() + request.seed_roles.size() != inputs ||
      request.wanted.size() != results) {
    ThrowInvalid("the derivative's attributes do not fit its tensors. Use tf.GradientTape");
  }
  return request;
}

absl::Status InferDerivativeShapes(const Signature& signature,
                                   tf::shape_inference::InferenceContext* c) try {
  const auto find = [c](auto& name, auto value) { return c->GetAttr(name, value); };
  const std::vector<AttrValue> attrs = ReadAttrs(signature, find);
  const std::optional<Signature> with_lists = ExpandLists(signature, attrs);
  const Signature& expanded = with_lists ? *with_lists : signature;
  const DerivativeRequest request = ReadRequest(expanded, find, c->num_inputs(), c->num_outputs());
  const auto shapes = request.IsReverse() ? std::vector<tf::shape_inference::ShapeHandle>()
                                          : OutputShapes(expanded, attrs, c);
  for (size_t i = 0; i < request.wanted.size(); ++i) {
    c->set_output(i, request.IsReverse() ? c->input(request.wanted[i]) : shapes[request.wanted[i]]);
  }
  return absl::OkStatus();
} catch (...) {
  return StatusOfException(signature.name);
}

class DerivativeKernel : public DeclaredKernel {
 public:
  using DeclaredKernel::DeclaredKernel;

 private:
  void CheckNode(const Signature& expanded, const TypedKernel& kernel) override {
    const auto find = [&](auto& name, auto to) { return tf::AttrSlice(def()).Find(name, to); };
    request_ = ReadRequest(expanded, find, num_inputs(), num_outputs());
    const auto fits = [&](tf::DataType given, bool is_input, int64_t tensor) {
      return given == TypeIn(kernel, (is_input ? expanded.inputs : expanded.outputs)[tensor]);
    };
    const auto& [roles, tensors, wanted] = request_;
    bool all_fit = true;
    for (size_t i = 0; i < roles.size(); ++i) {
      all_fit &= fits(input_type(expanded.inputs.size() + i), roles[i] > 0, tensors[i]);
    }
    for (size_t i = 0; i < wanted.size(); ++i) {
      all_fit &= fits(output_type(i), request_.IsReverse(), wanted[i]);
    }
    if (!all_fit) throw std::invalid_argument("give each gradient the dtype of its tensor");
  }

  void Run(Instance& instance, Call& call) const override {
    RunDerivative(instance, request_, call);
  }

  DerivativeRequest request_;
};

}  // namespace
}  // namespace tfops::internal
