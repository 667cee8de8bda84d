#include "shapes.h"

#include <stdexcept>

namespace tfops::internal {
namespace {

constexpr size_t kMostTensorFlowDims = 253;

// How many dimensions "..." stands for.
int BatchRank(const TensorSpec& spec, const Dims& dims) {
  return static_cast<int>(dims.size()) - static_cast<int>(spec.dims.size()) + 1;
}

// Where the dimension that the signature has at `axis` starts in `dims`.
int RealAxis(const TensorSpec& spec, const Dims& dims, int axis) {
  return spec.batch_axis >= 0 && axis > spec.batch_axis ? axis + BatchRank(spec, dims) - 1 : axis;
}

class Solver {
 public:
  Solver(const Signature& signature, const std::vector<AttrValue>& attrs,
         const std::vector<Shape>& inputs)
      : signature_(signature),
        attrs_(attrs),
        inputs_(inputs),
        sizes_(signature.dims.size(), kUnknown) {}

  std::vector<Shape> Solve() {
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input]) ReadNames(input);
    }
    // Conditions come before any other arithmetic, since they may be there to guard it.
    for (const Expression& condition : signature_.conditions) {
      if (Evaluate(condition) != 0) continue;
      const auto sides = condition.Sides(sizes_, attrs_);
      Refuse(condition, sides ? Cat("is ", sides->first, " == ", sides->second) : "fails");
    }
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input]) CheckArithmetic(input);
    }
    std::vector<Shape> outputs;
    outputs.reserve(signature_.outputs.size());
    for (const TensorSpec& output : signature_.outputs) outputs.push_back(ShapeOf(output));
    return outputs;
  }

 private:
  void ReadNames(int input) {
    const TensorSpec& spec = signature_.inputs[input];
    const Dims& dims = *inputs_[input];
    if (spec.batch_axis < 0 ? dims.size() != spec.dims.size() : BatchRank(spec, dims) < 0) {
      const size_t rank = spec.dims.size() - (spec.batch_axis >= 0);
      throw std::invalid_argument(Cat(Stated(input), ", but must have rank ", rank,
                                      spec.batch_axis < 0 ? "" : " or more", ": ",
                                      spec.shape_text));
    }
    CheckSize(spec.name, dims);
    if (spec.batch_axis >= 0) ReadBatch(input);
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      const int dim = spec.dims[axis].size.LoneDim();
      if (dim >= 0 && sizes_[dim] == kUnknown) sizes_[dim] = dims[RealAxis(spec, dims, axis)];
    }
  }

  void ReadBatch(int input) {
    const TensorSpec& spec = signature_.inputs[input];
    const auto start = inputs_[input]->begin() + spec.batch_axis;
    Dims merged(start, start + BatchRank(spec, *inputs_[input]));
    bool agrees = !batch_ || batch_->size() == merged.size();
    for (size_t i = 0; batch_ && agrees && i < merged.size(); ++i) {
      if (merged[i] == kUnknown) merged[i] = (*batch_)[i];
      agrees = (*batch_)[i] == kUnknown || (*batch_)[i] == merged[i];
    }
    if (!agrees) {
      std::vector<std::string> earlier;
      for (int other = 0; other < input; ++other) {
        if (inputs_[other] && signature_.inputs[other].batch_axis >= 0)
          earlier.push_back(Stated(other));
      }
      throw std::invalid_argument(
          Cat(Join(earlier, " and "), ", so ... = ", Describe(*batch_), ", but ", Mismatch(input)));
    }
    batch_ = std::move(merged);
  }

  void CheckArithmetic(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      if (spec.dims[axis].kind != DimSpec::kSize) continue;
      const Expression& size = spec.dims[axis].size;
      const int64_t wanted = SizeOf(size);
      const int64_t given = (*inputs_[input])[RealAxis(spec, *inputs_[input], axis)];
      if (wanted == kUnknown || given == kUnknown || wanted == given) continue;
      const bool plain = size.LoneDim() >= 0 || size.text == Cat(wanted);
      throw std::invalid_argument(
          Cat(Premises(size), Mismatch(input),
              plain ? "" : Cat(", in which \"", size.text, "\" is ", wanted), AttrsOf(size)));
    }
  }

  Shape ShapeOf(const TensorSpec& spec) const {
    Dims dims;
    dims.reserve(spec.dims.size());
    for (const DimSpec& dim : spec.dims) {
      if (dim.kind != DimSpec::kBatch) {
        dims.push_back(dim.kind == DimSpec::kDynamic ? kUnknown : SizeOf(dim.size));
      } else if (batch_) {
        dims.insert(dims.end(), batch_->begin(), batch_->end());
      }
    }
    CheckSize(spec.name, dims);
    return spec.batch_axis >= 0 && !batch_ ? std::nullopt : Shape(std::move(dims));
  }

  std::optional<int64_t> Evaluate(const Expression& expression) const {
    try {
      return expression.Evaluate(sizes_, attrs_);
    } catch (const ArithmeticFault& fault) {
      Refuse(expression, fault.verb);
    }
  }

  int64_t SizeOf(const Expression& expression) const {
    const std::optional<int64_t> size = Evaluate(expression);
    if (size && *size < 0) Refuse(expression, Cat("gives the negative size ", *size));
    return size.value_or(kUnknown);
  }

  // The rest only writes messages.

  [[noreturn]] void Refuse(const Expression& expression, const std::string& verb) const {
    throw std::invalid_argument(
        Cat(Premises(expression), "\"", expression.text, "\" ", verb, AttrsOf(expression)));
  }

  std::string Stated(int input) const {
    return Cat(signature_.inputs[input].name, " is ", Describe(*inputs_[input]));
  }

  std::string Mismatch(int input) const {
    return Cat(Stated(input), " and must be ", signature_.inputs[input].shape_text);
  }

  // As in "x is [8, 10], so cols = 10, but ".
  std::string Premises(const Expression& expression) const {
    std::vector<bool> pending(sizes_.size());
    for (const Expression::Node& node : expression.nodes) {
      if (node.operation == Expression::Operation::kDim) pending[node.value] = true;
    }
    std::vector<std::string> premises;
    for (size_t input = 0; input < inputs_.size(); ++input) {
      const TensorSpec& spec = signature_.inputs[input];
      std::vector<std::string> sizes;
      for (size_t axis = 0; inputs_[input] && axis < spec.dims.size(); ++axis) {
        const int dim = spec.dims[axis].size.LoneDim();
        if (dim < 0 || !pending[dim]) continue;
        if ((*inputs_[input])[RealAxis(spec, *inputs_[input], axis)] == kUnknown) continue;
        pending[dim] = false;
        sizes.push_back(Cat(signature_.dims[dim], " = ", sizes_[dim]));
      }
      if (!sizes.empty()) premises.push_back(Cat(Stated(input), ", so ", Join(sizes, " and ")));
    }
    return premises.empty() ? "" : Cat(Join(premises, ", and "), ", but ");
  }

  // As in " for width = 4".
  std::string AttrsOf(const Expression& expression) const {
    std::vector<bool> named(attrs_.size());
    std::vector<std::string> values;
    for (const Expression::Node& node : expression.nodes) {
      if (!node.NamesAttr() || named[node.value]) continue;
      named[node.value] = true;
      const AttrSpec& spec = signature_.attrs[node.value];
      values.push_back(Cat(spec.name, " = ", DescribeValue(spec, attrs_[node.value])));
    }
    return values.empty() ? "" : Cat(" for ", Join(values, " and "));
  }

  const Signature& signature_;
  const std::vector<AttrValue>& attrs_;
  const std::vector<Shape>& inputs_;
  Dims sizes_;  // Of the signature's named dimensions.
  Shape batch_;
};

}  // namespace

std::vector<Shape> InferOutputs(const Signature& signature, const std::vector<AttrValue>& attrs,
                                const std::vector<Shape>& inputs) {
  return Solver(signature, attrs, inputs).Solve();
}

void CheckSize(const std::string& name, const Dims& dims) {
  // Starting at the widest element keeps the size in bytes in range. Zeros are skipped because
  // the product of the other dimensions is worked out too.
  int64_t bytes = 16;
  for (const int64_t dim : dims) {
    if (dim > 0 && __builtin_mul_overflow(bytes, dim, &bytes)) {
      throw std::invalid_argument(Cat("the shape of ", name, " is too large: ", Describe(dims)));
    }
  }
  if (dims.size() > kMostTensorFlowDims) {
    throw std::invalid_argument(Cat(name, " has more than ", kMostTensorFlowDims, " dimensions"));
  }
}

void FlattenBatch(const TensorSpec& spec, const Dims& dims, int64_t* flattened) {
  for (int axis = 0; axis < static_cast<int>(spec.dims.size()); ++axis) {
    const int start = RealAxis(spec, dims, axis);
    const int count = axis == spec.batch_axis ? BatchRank(spec, dims) : 1;
    flattened[axis] = 1;
    for (int i = start; i < start + count; ++i) flattened[axis] *= dims[i];
  }
}

std::string Describe(const Dims& dims) {
  std::vector<std::string> parts;
  for (const int64_t dim : dims) parts.push_back(dim == kUnknown ? "?" : Cat(dim));
  return Cat("[", Join(parts), "]");
}

}  // namespace tfops::internal
