#include "parameters.h"

namespace tfops::internal {
namespace {

constexpr struct {
  DType dtype;
  int64_t least, most;
} kIntegerRanges[] = {
    {DType::kInt8, INT8_MIN, INT8_MAX},    {DType::kUInt8, 0, UINT8_MAX},
    {DType::kInt16, INT16_MIN, INT16_MAX}, {DType::kUInt16, 0, UINT16_MAX},
    {DType::kInt32, INT32_MIN, INT32_MAX}, {DType::kUInt32, 0, UINT32_MAX},
    {DType::kInt64, INT64_MIN, INT64_MAX}, {DType::kUInt64, 0, INT64_MAX},
};

// The kind of attribute that a parameter of this type can receive.
DType AttrTypeFor(DType dtype) {
  for (const auto& range : kIntegerRanges) {
    if (range.dtype == dtype) return DType::kInt64;
  }
  const bool real = dtype == DType::kDouble || dtype == DType::kHalf || dtype == DType::kBFloat16;
  return real ? DType::kFloat : dtype;
}

std::string CxxName(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::kHalf: return "tfops::Float16";
    case DType::kBFloat16: return "tfops::BFloat16";
    case DType::kString: return "std::string";
    case DType::kComplex64: return "std::complex<float>";
    case DType::kComplex128: return "std::complex<double>";
    default: return Cat(NameOf(dtype), AttrTypeFor(dtype) == DType::kInt64 ? "_t" : "");
  }
  // clang-format on
}

// Whether a kernel would see zero or infinity in the place of another number.
bool IsLost(float value, DType dtype) {
  const float seen = dtype == DType::kHalf       ? static_cast<float>(Float16(value))
                     : dtype == DType::kBFloat16 ? static_cast<float>(BFloat16(value))
                                                 : value;
  return IsSubnormal(value) || (seen == 0 && value != 0) ||
         (__builtin_isinf(seen) && !__builtin_isinf(value));
}

std::string Spell(Parameter parameter, const std::string& element) {
  const Parameter::Kind kind = parameter.kind;
  if (kind == Parameter::kValue) return element;
  if (kind == Parameter::kList) return Cat("std::vector<", element, ">");
  const char* view = kind == Parameter::kIn ? "In" : kind == Parameter::kOut ? "Out" : "DynamicOut";
  const std::string tensor = Cat("tfops::", view, "<", element, ", ", parameter.rank, ">");
  return parameter.is_tensor_list ? Cat("std::vector<", tensor, ">") : tensor;
}

// What the signature asks of one parameter.
struct Slot {
  const Clause* clause;
  std::string name;
  Parameter wanted;
  int type_variable;
};

std::vector<Slot> SlotsOf(const Signature& signature) {
  std::vector<Slot> slots;
  for (const auto* tensors : {&signature.inputs, &signature.outputs}) {
    for (const TensorSpec& tensor : *tensors) {
      const Parameter::Kind kind = tensors == &signature.inputs ? Parameter::kIn
                                   : tensor.dynamic_count       ? Parameter::kDynamicOut
                                                                : Parameter::kOut;
      const Parameter wanted = {kind, tensor.dtype, static_cast<int>(tensor.dims.size()),
                                tensor.length_attr >= 0};
      slots.push_back({&tensor.clause, tensor.name, wanted, tensor.type_variable});
    }
  }
  for (size_t i = 0; i < signature.attrs.size(); ++i) {
    const AttrSpec& attr = signature.attrs[i];
    const Parameter wanted = {attr.is_list ? Parameter::kList : Parameter::kValue, attr.dtype, 0};
    slots.push_back({&signature.attr_clauses[i], attr.name, wanted, -1});
  }
  return slots;
}

bool Fits(Parameter given, Parameter wanted) {
  if (wanted.kind == Parameter::kValue || wanted.kind == Parameter::kList) {
    return given.kind == wanted.kind && AttrTypeFor(given.dtype) == wanted.dtype;
  }
  const bool scalar_by_value = wanted.kind == Parameter::kIn && given.kind == Parameter::kValue;
  return (given.kind == wanted.kind || scalar_by_value) && given.rank == wanted.rank &&
         given.dtype == wanted.dtype && given.dtype != DType::kString &&
         given.is_tensor_list == wanted.is_tensor_list;
}

std::string Spell(const Slot& slot, const Signature& signature) {
  const std::string element = slot.type_variable < 0 ? CxxName(slot.wanted.dtype)
                                                     : signature.type_variables[slot.type_variable];
  return Spell(slot.wanted, element);
}

std::string Advice(const std::vector<Slot>& slots, const Signature& signature, Device device) {
  std::vector<std::string> parameters = {device == Device::kCpu ? "tfops::Context& ctx"
                                                                : "tfops::GpuContext& ctx"};
  for (const Slot& slot : slots) parameters.push_back(Cat(Spell(slot, signature), " ", slot.name));
  return Cat("The signature calls for (", Join(parameters), ")");
}

std::vector<DType> Match(const Declaration& op, const Signature& signature,
                         const std::vector<Slot>& slots, const TypedKernel& kernel) {
  const std::vector<Parameter>& given = kernel.parameters;
  const Device device = kernel.entry.device;
  const char* subject = device == Device::kCpu ? "the function" : "the launcher";
  if (given.size() != slots.size()) {
    RefuseOp(op, Cat(subject, " has ", given.size() + 1, " parameters, not ", slots.size() + 1,
                     ". ", Advice(slots, signature, device)));
  }
  std::vector<DType> types(signature.type_variables.size(), DType::kNone);
  for (size_t i = 0; i < slots.size(); ++i) {
    Parameter wanted = slots[i].wanted;
    std::string reason;
    if (const int variable = slots[i].type_variable; variable >= 0) {
      if (types[variable] == DType::kNone) types[variable] = given[i].dtype;
      wanted.dtype = types[variable];
      if (wanted.dtype != given[i].dtype) {
        reason = Cat(" with ", signature.type_variables[variable], " = ", CxxName(wanted.dtype));
      }
    }
    if (Fits(given[i], wanted)) continue;
    const std::string message =
        Cat("parameter ", i + 2, " of ", subject, " is ", Spell(given[i], CxxName(given[i].dtype)),
            ", but ", slots[i].name, " needs ", Spell(slots[i], signature), reason, ". ",
            Advice(slots, signature, device));
    RefuseClause(op, *slots[i].clause, {message, 0});
  }
  return types;
}

std::vector<TypedKernel> MatchOn(Device device, const Declaration& op, const Signature& signature,
                                 const std::vector<Slot>& slots) {
  const char* clause = device == Device::kCpu ? ".Cpu" : ".Gpu";
  std::vector<TypedKernel> kernels;
  for (TypedKernel kernel : op.kernels) {
    if (kernel.entry.device != device) continue;
    if (kernel.entry.invoke && !kernel.entry.function) {
      RefuseOp(op, Cat(clause, " was given a null function"));
    }
    kernel.types = Match(op, signature, slots, kernel);
    for (size_t earlier = 0; earlier < kernels.size(); ++earlier) {
      if (kernels[earlier].types != kernel.types) continue;
      RefuseOp(op, Cat("functions ", earlier + 1, " and ", kernels.size() + 1, " of ", clause,
                       " serve the same dtypes"));
    }
    kernels.push_back(kernel);
  }
  return kernels;
}

}  // namespace

std::vector<TypedKernel> MatchKernels(const Declaration& op, const Signature& signature) {
  const std::vector<Slot> slots = SlotsOf(signature);
  if (op.kernels.empty()) {
    RefuseOp(op, Cat("it has no .Cpu(function). ", Advice(slots, signature, Device::kCpu)));
  }
  std::vector<TypedKernel> kernels = MatchOn(Device::kCpu, op, signature, slots);
  const std::vector<TypedKernel> launchers = MatchOn(Device::kGpu, op, signature, slots);
  // Those that were left out give the op its dtypes only if nothing else does.
  if (kernels.empty() || (!launchers.empty() && launchers[0].entry.invoke)) {
    kernels.insert(kernels.end(), launchers.begin(), launchers.end());
  }
  return kernels;
}

std::string NarrowingObjection(const AttrSpec& spec, const AttrValue& value, Parameter parameter) {
  for (const auto& [dtype, least, most] : kIntegerRanges) {
    for (const Element& element : value) {
      if (dtype == parameter.dtype && (element.integer < least || element.integer > most)) {
        return Cat(spec.name, " is ", DescribeValue(spec, value), ", but the kernel takes it as ",
                   CxxName(dtype));
      }
    }
  }
  for (const Element& element : value) {
    if (!IsLost(element.real, parameter.dtype)) continue;
    const char* remedy = IsSubnormal(element.real)
                             ? "Pass 0, or a magnitude of at least 1.2e-38"
                             : "Declare the parameter as float or tfops::Wide<T>";
    return Cat(spec.name, " is ", DescribeValue(spec, value), ", but the kernel takes it as ",
               CxxName(parameter.dtype), " and would see ",
               __builtin_fabsf(element.real) < 1 ? "0" : "infinity", ". ", remedy);
  }
  return "";
}

}  // namespace tfops::internal
