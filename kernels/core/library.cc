// Finds the ops of the library that this core is linked into.

#include "core.h"
#include "parameters.h"

// The linker defines these around the section of TFOPS_ENTRY. Both are null if there is no op.
extern "C" {
extern TfOpsEntry __start_tfops_ops[] __attribute__((weak, visibility("hidden")));
extern TfOpsEntry __stop_tfops_ops[] __attribute__((weak, visibility("hidden")));
}

namespace tfops::internal {
namespace {

// Nothing that is quoted here can hold a quote or a backslash, since it has been parsed.
std::string JsonString(std::string text) {
  for (char& c : text) c = IsSpace(c) ? ' ' : c;
  return Cat('"', text, '"');
}

std::string JsonOfShapes(const Signature& signature, const std::vector<TensorSpec>& tensors) {
  std::vector<std::string> members;
  for (const TensorSpec& tensor : tensors) {
    std::vector<std::string> dims;
    for (const Expression& dim : tensor.dims) dims.push_back(JsonString(dim.text));
    if (tensor.axis_attr >= 0) {
      const std::string& axis = signature.attrs[tensor.axis_attr].name;
      dims[tensor.placed_dim] = JsonString(Cat(tensor.dims[tensor.placed_dim].text, " @ ", axis));
    }
    members.push_back(Cat(JsonString(tensor.name), ": [", Join(dims), "]"));
  }
  return Cat("{", Join(members), "}");
}

// The kind of each tensor that is not plain, and the type variable of each variable.
std::string JsonOfKinds(const Signature& signature) {
  std::vector<std::string> kinds, types;
  for (const auto* specs : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& spec : *specs) {
      const std::string key = JsonString(spec.name) + ": ";
      if (NameOf(spec.kind)) kinds.push_back(key + JsonString(NameOf(spec.kind)));
      if (spec.kind != Kind::kVariable || spec.type_variable < 0) continue;
      types.push_back(key + JsonString(signature.type_variables[spec.type_variable].name));
    }
  }
  return Cat("\"kinds\": {", Join(kinds), "}, \"variable_types\": {", Join(types), "}");
}

std::string JsonOf(const Signature& signature) {
  std::vector<std::string> optional, derived;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorSpec& input = signature.inputs[i];
    const auto records = [i](const TypedKernel& kernel) {
      return kernel.derives && kernel.steps->parameters[i].is_recorded;
    };
    if (std::any_of(signature.kernels.begin(), signature.kernels.end(), records)) {
      derived.push_back(JsonString(input.name));
    }
    if (signature.IsOptional(input)) optional.push_back(JsonString(input.name));
  }
  return Cat(
      JsonString(signature.name), ": {\"inputs\": ", JsonOfShapes(signature, signature.inputs),
      ", \"outputs\": ", JsonOfShapes(signature, signature.outputs), ", \"optional\": [",
      Join(optional), "], \"is_batched\": ", signature.is_batched,
      ", \"is_derived\": ", signature.IsDerived(), ", \"derived_inputs\": [", Join(derived), "]",
      ", \"gradient\": ", JsonString(signature.gradient), ", ", JsonOfKinds(signature), "}");
}

std::string JsonOfLibrary() {
  std::vector<std::string> members;
  for (const TfOpsEntry* entry = __start_tfops_ops; entry != __stop_tfops_ops; ++entry) {
    try {
      const Signature signature = ReadOp(*entry->op);
      if (!entry->op->is_defined_elsewhere) members.push_back(JsonOf(signature));
    } catch (const std::invalid_argument&) {
      // The host has reported this mistake already.
    }
  }
  return Cat("{", Join(members), "}");
}

}  // namespace

void VisitOps(void (*visit)(const TfOpsOp* op)) {
  for (TfOpsEntry* entry = __start_tfops_ops; entry != __stop_tfops_ops; ++entry) {
    entry->op ? visit(entry->op) : void(entry->when_ready = visit);
  }
}

Signature ReadOp(const TfOpsOp& op) {
  if (op.abi_version != TFOPS_ABI_VERSION) {
    ThrowInvalid("tfops/abi.h: an op was compiled for version ", op.abi_version,
                 " of this interface, but is linked to a host for version ", TFOPS_ABI_VERSION,
                 ". Compile all of the library's files again, with one release of tf_custom_ops");
  }
  Signature signature = ParseClauses(op);
  signature.kernels = MatchKernels(op, signature);
  if (op.is_defined_elsewhere && (signature.IsDerived() || !signature.gradient.empty())) {
    RefuseOp(op, "TFOPS_KERNELS cannot give an op its gradient. Do that in the op's TFOPS_OP");
  }
  if (signature.IsDerived() && signature.HasResources()) {
    RefuseOp(op,
             "a gradient is derived by running the function again, which a variable or a state "
             "rules out. Use TFOPS_TYPES, and .Gradient or @tfops.gradient");
  }
  if (signature.IsDerived() && !signature.gradient.empty()) {
    RefuseOp(op, "it has two gradients. Remove .Gradient, or use TFOPS_TYPES");
  }
  return signature;
}

}  // namespace tfops::internal

// The signatures of the library's ops, as a JSON object. runtime/signatures.py has the fields.
extern "C" __attribute__((visibility("default"))) const char* tfops_signatures() {
  static const std::string* const json = new std::string(tfops::internal::JsonOfLibrary());
  return json->c_str();
}
