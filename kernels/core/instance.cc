#include "instance.h"

#include <tfops/isa.h>

#include "groups.h"
#include "parameters.h"
#include "row_splits.h"

tfops::Isa tfops_chosen_isa() noexcept { return tfops::ChosenIsa().isa; }

namespace tfops::internal {
namespace {

[[noreturn]] void RefuseUnknownShape(const TensorSpec& spec) {
  ThrowInvalid(spec.name, " is ", spec.shape_text,
               ", but the list that would give its size is empty, or the optional input is None");
}

}  // namespace

Instance::Instance(const Signature& signature, const TypedKernel& kernel,
                   std::vector<AttrValue> attrs)
    : signature_(signature),
      kernel_(kernel),
      attrs_(std::move(attrs)),
      expanded_(ExpandLists(signature, attrs_)) {
  if (ChosenIsa().error) throw std::invalid_argument(ChosenIsa().error);
  const TfOpsParameter* parameter = kernel.steps->parameters;
  for (const TensorSpec& input : signature.inputs) {
    has_ragged_ |= input.kind == Kind::kRagged;
    input_parameters_.insert(input_parameters_.end(), CountTensors(input, attrs_), parameter++);
  }
  for (const TensorSpec& output : signature.outputs) {
    has_ragged_ |= output.kind == Kind::kRagged;
    is_skippable_.insert(is_skippable_.end(), CountTensors(output, attrs_),
                         parameter++->count == kTfOpsOptional);
  }
  for (size_t i = 0; i < attrs_.size(); ++i) {
    const AttrSpec& spec = signature.attrs[i];
    if (spec.is_presence) continue;
    CheckNotNarrowed(spec, attrs_[i], parameter++->dtype);
    std::vector<Item>& items = items_.emplace_back();
    for (const auto& [integer, real, text] : attrs_[i]) {
      items.push_back({spec.dtype, integer, real, text.data(), text.size()});
    }
    attr_arguments_.push_back(
        {nullptr, nullptr, {static_cast<int64_t>(items.size())}, items.data(), -1, nullptr});
  }
  if (!kernel.steps->create) return;
  Argument arguments[kMaxArguments];
  std::vector<Argument> blank(expanded().inputs.size() + expanded().outputs.size());
  Arrange(blank.data(), arguments);
  ThrowIfError(kernel.steps->create(arguments, &state_));
}

Instance::~Instance() {
  if (kernel_.steps->destroy) kernel_.steps->destroy(state_);
}

void Instance::Run(Call& call, const TfOpsDerivative* derivative) {
  const std::shared_ptr<const Layout> layout = Prepare(call);
  const std::vector<TensorSpec>& outputs = expanded().outputs;
  call.signature = &expanded();
  call.layout = layout.get();
  call.timings = &timings_;

  // Without lists, each tensor is an argument as it stands, and the call allocates no memory.
  Argument arguments[kMaxArguments];
  std::vector<Argument> listed(expanded_ ? layout->tensors.size() : 0);
  Argument* const tensors = expanded_ ? listed.data() : arguments;
  const Argument* known = layout->tensors.data();
  Argument* next = tensors;
  for (size_t i = 0; i < layout->inputs.size(); ++i, ++next) {
    *next = *known++;
    next->data = call.InputData(i);
  }
  for (size_t i = 0; i < outputs.size(); ++i, ++next) {
    *next = *known++;
    if (is_skippable_[i] && !call.IsOutputWanted(i)) {
      next->name = nullptr;
    } else if (!outputs[i].dynamic_count) {
      next->data = call.AllocateOutput(i, *layout->outputs[i]);
    }
  }
  if (has_ragged_) PrepareRowSplits(expanded(), tensors);
  if (expanded_) {
    Arrange(tensors, arguments);
  } else {
    for (const Argument& attr : attr_arguments_) *next++ = attr;
  }

  const TfOpsKernel* steps = kernel_.steps;
  const TfOpsStatus status = derivative ? steps->derive(steps, &call, arguments, derivative)
                                        : steps->run(steps, state_, &call, arguments);
  const TfOpsStatus finished = call.Finish(status.code == kTfOpsOk && !derivative);
  ThrowIfError(status);
  ThrowIfError(finished);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].dynamic_count || call.IsOutputAllocated(i)) continue;
    throw std::runtime_error(Cat("the function did not call ", outputs[i].name, ".Allocate"));
  }
  if (has_ragged_ && !derivative) CheckChosenRowSplits(outputs, tensors + layout->inputs.size());
}

// Makes one argument of each list's tensors, and appends the attributes.
void Instance::Arrange(Argument* tensors, Argument* arguments) const {
  const TfOpsParameter* parameter = kernel_.steps->parameters;
  for (const auto* specs : {&signature_.inputs, &signature_.outputs}) {
    for (const TensorSpec& spec : *specs) {
      const int64_t count = CountTensors(spec, attrs_);
      if (parameter++->count == kTfOpsList) {
        *arguments = {nullptr, tensors, {count}, nullptr, -1, nullptr};
      } else {
        *arguments = count ? *tensors : Argument{};
      }
      ++arguments;
      tensors += count;
    }
  }
  std::copy(attr_arguments_.begin(), attr_arguments_.end(), arguments);
}

std::shared_ptr<const Layout> Instance::Prepare(const Call& call) {
  const std::lock_guard lock(mutex_);
  if (layout_ && Fits(*layout_, call)) return layout_;
  const auto layout = std::make_shared<Layout>(Solve(call));
  if (kernel_.steps->prepare) {
    Argument arguments[kMaxArguments];
    Arrange(layout->tensors.data(), arguments);
    ThrowIfError(kernel_.steps->prepare(state_, arguments));
  }
  return layout_ = layout;
}

Layout Instance::Solve(const Call& call) const {
  const Signature& signature = expanded();
  Layout layout;
  const auto count_elements = [&](const Dims& dims) {
    layout.elements += std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies());
  };
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    Dims dims = call.InputDims(i);
    count_elements(dims);
    layout.inputs.push_back(std::move(dims));
  }
  Solution solution = SolveShapes(signature, attrs_, layout.inputs, [&](int input, int64_t index) {
    layout.values.push_back({input, index, ReadValue(call, input, index)});
    return layout.values.back().size;
  });
  layout.outputs = std::move(solution.outputs);
  layout.groups = std::move(solution.groups);

  layout.broadcasts.resize(layout.inputs.size());
  for (size_t i = 0; i < layout.inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    if (spec.group_count > 1 && !HasAllGroups(spec, layout.groups)) RefuseUnknownShape(spec);
    layout.tensors.push_back(ArgumentFor(spec, *layout.inputs[i], layout.groups));
    if (spec.kind != Kind::kBroadcast) continue;
    layout.broadcasts[i] = MapBroadcast(spec, *layout.inputs[i], layout.groups);
    layout.tensors.back().broadcast = &layout.broadcasts[i];
  }
  for (size_t i = 0; i < layout.outputs.size(); ++i) {
    const TensorSpec& spec = signature.outputs[i];
    const Shape& shape = layout.outputs[i];
    if (!shape || std::count(shape->begin(), shape->end(), kUnknown) > spec.dynamic_count) {
      RefuseUnknownShape(spec);
    }
    const bool is_switched_off = spec.only_if && spec.only_if->Evaluate({}, attrs_) == 0;
    if (spec.dynamic_count || is_switched_off) {
      const char* name = spec.kind == Kind::kRagged ? spec.name.c_str() : nullptr;
      layout.tensors.push_back({name, nullptr, {}, nullptr, static_cast<int>(i), nullptr});
    } else {
      layout.tensors.push_back(ArgumentFor(spec, *shape, layout.groups));
      layout.tensors.back().output = i;
      count_elements(*shape);
    }
  }
  return layout;
}

bool Instance::Fits(const Layout& layout, const Call& call) const {
  for (size_t i = 0; i < layout.inputs.size(); ++i) {
    const Dims& dims = *layout.inputs[i];
    if (call.InputRank(i) != static_cast<int>(dims.size())) return false;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (call.InputDim(i, axis) != dims[axis]) return false;
    }
  }
  for (const auto& [input, index, size] : layout.values) {
    if (ReadValue(call, input, index) != size) return false;
  }
  return true;
}

int64_t Instance::ReadValue(const Call& call, int input, int64_t index) const {
  return IntegerAt(call.InputData(input), expanded().inputs[input].dtype, index);
}

}  // namespace tfops::internal
