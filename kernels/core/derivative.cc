#include "derivative.h"

namespace tfops::internal {
namespace {

// Shows a call of the second op as a call of the first.
class DerivativeCall final : public Call {
 public:
  DerivativeCall(const Signature& expanded, const DerivativeRequest& request, Call& outer)
      : outer_(outer),
        expanded_(expanded),
        outputs_(expanded.outputs.size()),
        weights_(outputs_.size()),
        weight_sizes_(outputs_.size()),
        gradients_(expanded.inputs.size()) {
    outer.signature = &expanded;
    const auto& roles = request.seed_roles;
    derivative_.struct_size = sizeof derivative_;
    derivative_.direction_count = *std::max_element(roles.begin(), roles.end());
    if (derivative_.direction_count + request.IsReverse() > 2) {
      ThrowInvalid(
          "a third derivative is needed, and only the first two are derived. Write the gradient "
          "as another differentiable op, and name it in .Gradient");
    }
    for (int i = 0; i < 2; ++i) {
      directions_[i].resize(gradients_.size());
      derivative_.directions[i] = directions_[i].data();
    }
    for (size_t i = 0; i < roles.size(); ++i) {
      AddSeed(gradients_.size() + i, roles[i], request.seed_tensors[i]);
    }
    for (size_t i = 0; i < request.wanted.size(); ++i) {
      if (outer.IsOutputWanted(i)) AddResult(i, request.wanted[i], request.IsReverse());
    }
    derivative_.weights = request.IsReverse() ? weights_.data() : nullptr;
    derivative_.weight_sizes = weight_sizes_.data();
    derivative_.gradients = gradients_.data();
  }

  const TfOpsDerivative& derivative() const { return derivative_; }

  int InputRank(int input) const override { return outer_.InputRank(input); }
  int64_t InputDim(int input, int axis) const override { return outer_.InputDim(input, axis); }
  void* InputData(int input) const override { return outer_.InputData(input); }

  bool IsOutputWanted(int) const override { return true; }
  bool IsOutputAllocated(int output) const override { return outputs_[output].is_allocated; }
  void* AllocateOutput(int number, const Dims& dims) override {
    Output& output = outputs_[number];
    if (output.seed >= 0) CheckSeed(output.seed, "gradient", expanded_.outputs[number], dims);
    output.is_allocated = true;
    return output.result < 0 ? nullptr : outer_.AllocateOutput(output.result, dims);
  }

  TfOpsText ReadText(const void* data, int64_t i) const override {
    return outer_.ReadText(data, i);
  }
  void WriteText(void*, int64_t, TfOpsText) override {}  // Strings have no derivative.

  void* AllocateScratch(int64_t bytes) override { return outer_.AllocateScratch(bytes); }
  void FreeScratch(void* data) override { outer_.FreeScratch(data); }
  int CountThreads() const override { return outer_.CountThreads(); }
  void Shard(int64_t total, int64_t cycles_per_unit,
             const std::function<void(int64_t, int64_t)>& block) override {
    outer_.Shard(total, cycles_per_unit, block);
  }

 private:
  struct Output {
    int seed = -1, result = -1;  // These are numbers of the outer call's tensors.
    bool is_allocated = false;
  };

  void AddSeed(int seed, int role, int tensor) {
    if (role > 0) {
      CheckSeed(seed, "direction", expanded_.inputs[tensor], outer_.InputDims(tensor));
      directions_[role - 1][tensor] = outer_.InputData(seed);
      return;
    }
    const Dims dims = outer_.InputDims(seed);
    outputs_[tensor].seed = seed;
    weights_[tensor] = outer_.InputData(seed);
    weight_sizes_[tensor] = Product(dims.begin(), dims.end());
  }

  void AddResult(int result, int tensor, bool is_reverse) {
    if (is_reverse) {
      gradients_[tensor] = outer_.AllocateOutput(result, outer_.InputDims(tensor));
    } else {
      outputs_[tensor].result = result;
    }
  }

  void CheckSeed(int seed, const char* kind, const TensorSpec& spec, const Dims& dims) const {
    const Dims given = outer_.InputDims(seed);
    if (given == dims) return;
    ThrowInvalid("the ", kind, " of ", spec.name, " is ", Describe(given), ", but ", spec.name,
                 " is ", Describe(dims));
  }

  Call& outer_;
  const Signature& expanded_;
  std::vector<Output> outputs_;
  std::vector<const void*> directions_[2], weights_;
  std::vector<int64_t> weight_sizes_;
  std::vector<void*> gradients_;
  TfOpsDerivative derivative_ = {};
};

}  // namespace

void CheckRequest(const DerivativeRequest& request, const Signature& expanded) {
  const auto& [roles, tensors, wanted] = request;
  const auto exists = [&](int64_t tensor, bool is_input) {
    return static_cast<size_t>(tensor) < (is_input ? expanded.inputs : expanded.outputs).size();
  };
  bool fits = !roles.empty() && roles.size() == tensors.size();
  for (size_t i = 0; fits && i < roles.size(); ++i) {
    fits = roles[i] >= 0 && roles[i] <= INT16_MAX && exists(tensors[i], roles[i] > 0);
  }
  for (size_t i = 0; fits && i < wanted.size(); ++i) {
    fits = exists(wanted[i], request.IsReverse()) && (i == 0 || wanted[i - 1] < wanted[i]);
  }
  if (!fits) ThrowInvalid("the derivative's attributes do not fit the op. Use tf.GradientTape");
}

void RunDerivative(Instance& instance, const DerivativeRequest& request, Call& outer) {
  DerivativeCall call(instance.expanded(), request, outer);
  instance.Run(call, &call.derivative());
}

}  // namespace tfops::internal
