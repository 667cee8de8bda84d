// Checks the parameters of kernel functions against their signature.

#pragma once

#include "signature.h"

namespace tfops::internal {
namespace {

constexpr struct {
  DType dtype;
  int64_t least, most;
} kIntegerRanges[] = {
    {kTfOpsInt8, INT8_MIN, INT8_MAX},    {kTfOpsUInt8, 0, UINT8_MAX},
    {kTfOpsInt16, INT16_MIN, INT16_MAX}, {kTfOpsUInt16, 0, UINT16_MAX},
    {kTfOpsInt32, INT32_MIN, INT32_MAX}, {kTfOpsUInt32, 0, UINT32_MAX},
    {kTfOpsInt64, INT64_MIN, INT64_MAX}, {kTfOpsUInt64, 0, INT64_MAX},
};

// The kind of attribute that a parameter of this type can receive.
DType AttrTypeFor(DType dtype) {
  for (const auto& range : kIntegerRanges) {
    if (range.dtype == dtype) return kTfOpsInt64;
  }
  const bool real = dtype == kTfOpsDouble || dtype == kTfOpsHalf || dtype == kTfOpsBFloat16;
  return real ? kTfOpsFloat : dtype;
}

std::string CxxName(DType dtype) {
  if (dtype == kTfOpsHalf) return "tfops::Float16";
  if (dtype == kTfOpsBFloat16) return "tfops::BFloat16";
  if (dtype == kTfOpsString) return "std::string";
  if (dtype == kTfOpsComplex64) return "std::complex<float>";
  if (dtype == kTfOpsComplex128) return "std::complex<double>";
  return Cat(NameOf(dtype), AttrTypeFor(dtype) == kTfOpsInt64 ? "_t" : "");
}

// Whether a kernel would see zero or infinity in the place of another number.
bool IsLost(float value, DType dtype) {
  const float seen = dtype == kTfOpsHalf       ? static_cast<float>(Float16(value))
                     : dtype == kTfOpsBFloat16 ? static_cast<float>(BFloat16(value))
                                               : value;
  return IsSubnormal(value) || (seen == 0 && value != 0) ||
         (__builtin_isinf(seen) && !__builtin_isinf(value));
}

std::string Spell(TfOpsParameter parameter, std::string element, bool is_variable = false) {
  const TfOpsRole role = parameter.role;
  const bool is_ragged = parameter.count == kTfOpsRagged;
  if ((role == kTfOpsIn || role == kTfOpsBroadcastIn) && element == "std::string")
    element += "_view";
  const char* view = is_variable                 ? "InOut"
                     : role == kTfOpsBroadcastIn ? "Broadcast"
                     : role == kTfOpsIn          ? (is_ragged ? "RaggedIn" : "In")
                     : role == kTfOpsOut         ? (is_ragged ? "RaggedOut" : "Out")
                                                 : (is_ragged ? "DynamicRaggedOut" : "DynamicOut");
  const std::string one =
      role == kTfOpsValue  ? element
      : role == kTfOpsSeed ? "tfops::Random"
      : role == kTfOpsState || role == kTfOpsConstState
          ? Cat("tfops::State<", element, ">")
          : Cat("tfops::", view, "<", element, ", ", parameter.rank + is_ragged, ">");
  if (parameter.count == kTfOpsOne || is_ragged) return one;
  return Cat(parameter.count == kTfOpsList ? "std::vector<" : "std::optional<", one, ">");
}

// What the signature asks of one parameter.
struct Slot {
  const TfOpsClause* clause;
  std::string name;
  TfOpsParameter wanted;
  int type_variable;
  TfOpsCount other_count;  // The function may take the parameter in this way too.
  const TensorSpec* tensor;
};

TfOpsRole RoleOf(const TensorSpec& tensor) {
  if (tensor.kind == Kind::kBroadcast) return kTfOpsBroadcastIn;
  if (tensor.kind == Kind::kRandom) return kTfOpsSeed;
  if (tensor.kind == Kind::kState) return kTfOpsState;
  if (tensor.clause->kind == kTfOpsInput && tensor.kind != Kind::kVariable) return kTfOpsIn;
  return tensor.dynamic_count ? kTfOpsDynamicOut : kTfOpsOut;
}

Slot SlotOf(const Signature& signature, const TensorSpec& tensor) {
  const TfOpsRole role = RoleOf(tensor);
  const bool is_optional =
      tensor.only_if || (signature.IsOptional(tensor) && !tensor.dynamic_count);
  const TfOpsCount count = tensor.kind == Kind::kRagged ? kTfOpsRagged
                           : is_optional                ? kTfOpsOptional
                           : tensor.length_attr < 0     ? kTfOpsOne
                                                        : kTfOpsList;
  const bool is_skippable = role == kTfOpsOut && tensor.kind == Kind::kPlain;
  const TfOpsCount other = tensor.length_attr >= 0 ? kTfOpsList
                           : is_skippable          ? kTfOpsOptional
                                                   : count;
  const int rank = tensor.dims.size();
  const TfOpsParameter wanted = {role, count, tensor.dtype, rank, false, false, nullptr};
  return {tensor.clause, tensor.name, wanted, tensor.type_variable, other, &tensor};
}

// Row splits get no slot, since their author sees a ragged tensor as one parameter.
std::vector<Slot> SlotsOf(const Signature& signature) {
  std::vector<Slot> slots;
  for (const auto* specs : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& spec : *specs) {
      if (spec.kind != Kind::kRowSplits) slots.push_back(SlotOf(signature, spec));
    }
  }
  for (const AttrSpec& attr : signature.attrs) {
    if (attr.is_presence) continue;
    const TfOpsCount count = attr.is_list ? kTfOpsList : kTfOpsOne;
    const TfOpsParameter wanted = {kTfOpsValue, count, attr.dtype, 0, false, false, nullptr};
    slots.push_back({attr.clause, attr.name, wanted, -1, count, nullptr});
  }
  return slots;
}

bool Fits(TfOpsParameter given, const Slot& slot, DType dtype) {
  const TfOpsParameter& wanted = slot.wanted;
  if (given.count != wanted.count && given.count != slot.other_count) return false;
  if (wanted.role == kTfOpsValue) {
    return given.role == kTfOpsValue && AttrTypeFor(given.dtype) == dtype;
  }
  const bool is_scalar_by_value =
      wanted.role == kTfOpsIn && given.role == kTfOpsValue && given.count == kTfOpsOne;
  const bool only_reads_state = wanted.role == kTfOpsState && given.role == kTfOpsConstState;
  return (given.role == wanted.role || is_scalar_by_value || only_reads_state) &&
         given.rank == wanted.rank && given.dtype == dtype && !given.is_struct_member;
}

// Matches the kernels of one op.
class Matcher {
 public:
  Matcher(const TfOpsOp& op, const Signature& signature)
      : op_(op), signature_(signature), slots_(SlotsOf(signature)) {}

  std::vector<TypedKernel> MatchOn(TfOpsDevice device) const {
    const char* clause = device == kTfOpsCpu ? ".Cpu" : ".Gpu";
    std::vector<TypedKernel> kernels;
    for (const TfOpsKernel* kernel = op_.kernels; kernel; kernel = kernel->next) {
      if (kernel->device != device) continue;
      if (kernel->run && !kernel->function)
        RefuseOp(op_, Cat(clause, " was given a null function"));
      const std::vector<DType> types = Match(*kernel);
      for (size_t earlier = 0; earlier < kernels.size(); ++earlier) {
        if (kernels[earlier].types != types) continue;
        RefuseOp(op_, Cat("functions ", earlier + 1, " and ", kernels.size() + 1, " of ", clause,
                          " serve the same dtypes"));
      }
      const bool has_step = kernel->struct_size > offsetof(TfOpsKernel, derive);
      kernels.push_back({kernel, types, has_step && kernel->derive});
    }
    return kernels;
  }

  std::string Advice(TfOpsDevice device) const {
    std::string text = device == kTfOpsCpu ? "tfops::Context& ctx" : "tfops::GpuContext& ctx";
    for (const Slot& slot : slots_) text += Cat(", ", SpellSlot(slot), " ", slot.name);
    std::vector<std::string> headers;
    for (const Slot& slot : slots_) {
      const Kind kind = slot.tensor ? slot.tensor->kind : Kind::kPlain;
      if (kind == Kind::kPlain) continue;
      const std::string header =
          Cat("<tfops/", NameOf(kind == Kind::kVariable ? Kind::kState : kind), ".h>");
      if (!Contains(headers, header)) headers.push_back(header);
    }
    return Cat("The signature calls for (", text, ")", headers.empty() ? "" : ", from ",
               Join(headers, " and "));
  }

 private:
  std::vector<DType> Match(const TfOpsKernel& kernel) const {
    std::vector<TfOpsParameter> given;
    for (int i = 0; i < kernel.parameter_count; ++i) {
      if (kernel.parameters[i].count != kTfOpsRowSplits) given.push_back(kernel.parameters[i]);
    }
    const size_t count = given.size();
    const char* subject = kernel.device == kTfOpsCpu ? "the function" : "the launcher";
    const char* counting = "";
    for (size_t i = 0; i < count; ++i) {
      if (given[i].is_struct_member) counting = "counting each member of a struct, ";
    }
    if (count != slots_.size()) {
      RefuseOp(op_, Cat(counting, subject, " has ", count + 1, " parameters, not ",
                        slots_.size() + 1, ". ", Advice(kernel.device)));
    }
    std::vector<DType> types(signature_.type_variables.size(), kTfOpsNoDType);
    for (size_t i = 0; i < count; ++i) {
      const Slot& slot = slots_[i];
      const int variable = slot.type_variable;
      if (variable >= 0 && types[variable] == kTfOpsNoDType) types[variable] = given[i].dtype;
      const DType dtype = variable < 0 ? slot.wanted.dtype : types[variable];
      if (Fits(given[i], slot, dtype)) {
        if (slot.tensor) CheckSupported(*slot.tensor, dtype, kernel);
        continue;
      }
      std::string needs = SpellSlot(slot);
      if (variable >= 0 && dtype != given[i].dtype) {
        needs += Cat(" with ", signature_.type_variables[variable].name, " = ", CxxName(dtype));
      }
      if (given[i].is_struct_member && slot.wanted.role != kTfOpsValue)
        needs += ", outside any struct";
      RefuseClause(op_, *slot.clause,
                   {Cat(counting, "parameter ", i + 2, " of ", subject, " is ",
                        Spell(given[i], CxxName(given[i].dtype)), ", but ", slot.name, " needs ",
                        needs, ". ", Advice(kernel.device)),
                    0});
    }
    return types;
  }

  void CheckSupported(const TensorSpec& tensor, DType dtype, const TfOpsKernel& kernel) const {
    const auto refuse = [&](const char* message) {
      RefuseClause(op_, *tensor.clause, {message, 0});
    };
    if (tensor.kind == Kind::kVariable && dtype == kTfOpsString) {
      refuse("a variable holds numbers or bool. Keep strings in a state");
    }
    if (kernel.device == kTfOpsGpu &&
        (tensor.IsResource() || tensor.kind == Kind::kRagged || dtype == kTfOpsString)) {
      refuse("strings, ragged tensors, variables and state are for the CPU. Remove .Gpu");
    }
  }

  std::string SpellSlot(const Slot& slot) const {
    const Kind kind = slot.tensor ? slot.tensor->kind : Kind::kPlain;
    return Spell(slot.wanted,
                 kind == Kind::kState     ? slot.tensor->state_label
                 : slot.type_variable < 0 ? CxxName(slot.wanted.dtype)
                                          : signature_.type_variables[slot.type_variable].name,
                 kind == Kind::kVariable);
  }

  const TfOpsOp& op_;
  const Signature& signature_;
  const std::vector<Slot> slots_;
};

// Returns the op's kernels, each with its dtypes for the type variables. Refuses a mismatch.
std::vector<TypedKernel> MatchKernels(const TfOpsOp& op, const Signature& signature) {
  const Matcher matcher(op, signature);
  if (!op.kernels) RefuseOp(op, Cat("it has no .Cpu(function). ", matcher.Advice(kTfOpsCpu)));
  std::vector<TypedKernel> kernels = matcher.MatchOn(kTfOpsCpu);
  const std::vector<TypedKernel> launchers = matcher.MatchOn(kTfOpsGpu);
  // Launchers that a build without CUDA left out give the op its dtypes only if nothing else does.
  if (kernels.empty() || (!launchers.empty() && launchers[0].steps->run)) {
    kernels.insert(kernels.end(), launchers.begin(), launchers.end());
  }
  for (size_t i = 0; i < signature.type_variables.size(); ++i) {
    const auto& [name, dtype] = signature.type_variables[i];
    bool is_served = dtype == kTfOpsNoDType || op.is_defined_elsewhere;
    for (const TypedKernel& kernel : kernels) is_served |= kernel.types[i] == dtype;
    if (!is_served)
      RefuseOp(op, Cat("no function serves the default ", name, " = ", NameOf(dtype)));
  }
  return kernels;
}

// Throws if a parameter of this dtype would change the attribute's value by more than rounding.
void CheckNotNarrowed(const AttrSpec& spec, const AttrValue& value, DType parameter) {
  const auto refuse = [&](const std::string& consequence) {
    ThrowInvalid(spec.name, " is ", DescribeValue(spec, value), ", but the kernel takes it as ",
                 CxxName(parameter), consequence);
  };
  for (const Element& element : value) {
    for (const auto& [dtype, least, most] : kIntegerRanges) {
      if (dtype == parameter && (element.integer < least || element.integer > most)) refuse("");
    }
    if (!IsLost(element.real, parameter)) continue;
    refuse(Cat(" and would see ", __builtin_fabsf(element.real) < 1 ? "0. " : "infinity. ",
               IsSubnormal(element.real) ? "Pass 0, or a magnitude of at least 1.2e-38"
                                         : "Declare the parameter as float or tfops::Wide<T>"));
  }
}

}  // namespace
}  // namespace tfops::internal
