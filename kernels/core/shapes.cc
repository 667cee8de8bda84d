// Solves a signature for the shapes of a call's inputs, or explains why they do not fit.

#include "core.h"
#include "groups.h"

namespace tfops::internal {
namespace {

class Solver {
 public:
  Solver(const Signature& signature, const std::vector<AttrValue>& attrs,
         const std::vector<Shape>& inputs)
      : signature_(signature),
        attrs_(attrs),
        inputs_(inputs),
        sizes_(signature.dims.size(), kUnknown),
        origins_(signature.dims.size()) {}

  Solution Solve(const ValueReader& read_value) {
    for (size_t input = 0; input < inputs_.size(); ++input) ReadValues(input, read_value);
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input]) CheckRank(input);
    }
    groups_ = GroupSolver(signature_, attrs_, inputs_).Solve();
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (IsLinedUp(input)) ReadNames(input);
    }
    // Rules come before any other arithmetic, since a condition may be there to guard it.
    for (const Rule& rule : signature_.rules) rule.dim < 0 ? CheckCondition(rule) : Compute(rule);
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (IsLinedUp(input)) CheckArithmetic(input);
    }
    std::vector<Shape> outputs;
    outputs.reserve(signature_.outputs.size());
    for (const TensorSpec& output : signature_.outputs) outputs.push_back(ShapeOf(output));
    return {std::move(outputs), std::move(groups_)};
  }

 private:
  // Where a dimension got its size: from an input's shape, an input's value, or a .Dim.
  struct Origin {
    int input = -1;
    bool is_value = false;
    const Rule* rule = nullptr;
  };

  void ReadValues(int input, const ValueReader& read_value) {
    const TensorSpec& spec = signature_.inputs[input];
    const Shape& shape = inputs_[input];
    // An input of the wrong shape is refused later.
    if (!shape || shape->size() != spec.dims.size()) return;
    for (const auto& [index, dim] : spec.values) {
      const bool exists = shape->empty() || index < shape->front();
      const std::optional<int64_t> value = exists ? read_value(input, index) : std::nullopt;
      if (!value) continue;
      if (*value < 0) {
        ThrowInvalid(signature_.dims[dim], " is ", *value, ", but a size cannot be negative");
      }
      sizes_[dim] = *value;
      origins_[dim] = {input, /*is_value=*/true};
    }
  }

  void CheckRank(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    const Dims& dims = *inputs_[input];
    const size_t rank = spec.dims.size() - spec.group_count;
    if (spec.group_count ? dims.size() < rank : dims.size() != rank) {
      ThrowInvalid(Stated(input), ", but must have rank ", rank + (spec.kind == Kind::kRagged),
                   spec.group_count ? " or more" : "", ": ", spec.shape_text);
    }
    if (spec.kind == Kind::kRowSplits && dims[0] == 0) {
      ThrowInvalid(spec.name, " is empty, but row splits start with 0");
    }
    CheckSize(spec.name, dims);
  }

  // Whether it is known which of the input's dimensions belong to which of the signature's.
  bool IsLinedUp(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    return inputs_[input] && (spec.group_count < 2 || HasAllGroups(spec, groups_));
  }

  // The size of each of the signature's dimensions that is no group, with its axis in the input.
  std::pair<int64_t, int> SizeAt(int input, size_t dim) const {
    const TensorSpec& spec = signature_.inputs[input];
    const int axis = StartsOf(spec, *inputs_[input], groups_)[dim];
    const int64_t size = (*inputs_[input])[axis];
    return {size == kUnknown ? size : size - (spec.kind == Kind::kRowSplits), axis};
  }

  void ReadNames(int input) {
    const TensorSpec& spec = signature_.inputs[input];
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      const int dim = spec.dims[axis].LoneDim();
      if (dim < 0 || sizes_[dim] != kUnknown) continue;
      sizes_[dim] = SizeAt(input, axis).first;
      if (sizes_[dim] != kUnknown) origins_[dim].input = input;
    }
  }

  void CheckCondition(const Rule& rule) const {
    const Expression& condition = rule.expression;
    if (Evaluate(condition) != 0) return;
    if (!rule.words.empty()) throw std::invalid_argument(rule.words + Given(", but ", condition));
    const auto sides = condition.Sides(sizes_, attrs_);
    Refuse(condition, sides ? Cat("is ", sides->first, " == ", sides->second) : "fails");
  }

  // The computed size replaces any that an input gave. CheckArithmetic then compares the two.
  void Compute(const Rule& rule) {
    const std::optional<int64_t> size = Evaluate(rule.expression);
    if (!size) return;
    if (*size < 0) {
      ThrowInvalid(Meaning(rule), " would be ", *size, Given(", given that ", rule.expression));
    }
    sizes_[rule.dim] = *size;
    origins_[rule.dim] = {-1, false, &rule};
  }

  void CheckArithmetic(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    for (size_t axis = 0; axis < spec.dims.size(); ++axis) {
      const Expression& size = spec.dims[axis];
      if (size.nodes.empty()) continue;
      const int64_t wanted = SizeOf(size);
      const auto [given, real_axis] = SizeAt(input, axis);
      if (wanted == kUnknown || given == kUnknown || wanted == given) continue;
      if (const Rule* rule = size.LoneDim() < 0 ? nullptr : origins_[size.LoneDim()].rule) {
        ThrowInvalid(Stated(input), ", but its axis ", real_axis, " must have the size ", wanted,
                     ": ", Meaning(*rule), Given(", given that ", rule->expression));
      }
      const bool plain = size.LoneDim() >= 0 || size.text == Cat(wanted) ||
                         FindNamed(signature_.attrs, size.text) >= 0;
      ThrowInvalid(Premises(size), Mismatch(input),
                   plain ? "" : Cat(", in which \"", size.text, "\" is ", wanted), AttrsOf(size));
    }
  }

  Shape ShapeOf(const TensorSpec& spec) const {
    if (spec.only_if && Evaluate(*spec.only_if) == 0) return Dims{0};
    Dims dims;
    dims.reserve(spec.dims.size());
    for (const Expression& dim : spec.dims) {
      if (!IsGroup(dim)) {
        dims.push_back(IsChosen(dim) ? kUnknown : SizeOf(dim));
      } else if (const auto group = groups_.find(dim.text); group != groups_.end()) {
        dims.insert(dims.end(), group->second.begin(), group->second.end());
      }
    }
    CheckSize(spec.name, dims);
    if (spec.kind == Kind::kRowSplits && dims[0] != kUnknown) ++dims[0];
    return HasAllGroups(spec, groups_) ? Shape(std::move(dims)) : std::nullopt;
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

  // The remaining methods only write messages.

  [[noreturn]] void Refuse(const Expression& expression, const std::string& verb) const {
    ThrowInvalid(Premises(expression), "\"", expression.text, "\" ", verb, AttrsOf(expression));
  }

  std::string Stated(int input) const {
    return internal::Stated(signature_.inputs[input], *inputs_[input]);
  }

  std::string Mismatch(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    if (spec.kind == Kind::kRowSplits) return Stated(input);  // That counts rows, and not splits.
    return Cat(Stated(input), " and must be ", spec.shape_text);
  }

  static std::string Meaning(const Rule& rule) {
    return rule.words.empty() ? Cat('"', rule.expression.text, '"') : rule.words;
  }

  // What the expression's dimensions are and why, as in "x is [8, 10], so cols = 10".
  std::vector<std::string> DimFacts(const Expression& expression) const {
    std::vector<std::vector<std::string>> by_input(inputs_.size());
    std::vector<std::string> facts, others;
    for (const Node& node : expression.nodes) {
      if (node.kind != Node::kDim || sizes_[node.value] == kUnknown) continue;
      const Origin& origin = origins_[node.value];
      auto& list = origin.is_value || origin.rule ? others : by_input[origin.input];
      const std::string size = Cat(signature_.dims[node.value], " = ", sizes_[node.value]);
      if (!Contains(list, size)) list.push_back(size);
    }
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (by_input[input].empty()) continue;
      facts.push_back(Cat(Stated(input), ", so ", Join(by_input[input], " and ")));
    }
    facts.insert(facts.end(), others.begin(), others.end());
    return facts;
  }

  // The expression's attributes, as in "width = 4".
  std::vector<std::string> AttrFacts(const Expression& expression) const {
    std::vector<std::string> facts;
    for (const Node& node : expression.nodes) {
      if (!node.NamesAttr()) continue;
      const AttrSpec& spec = signature_.attrs[node.value];
      const std::string fact = Cat(spec.name, " = ", DescribeValue(spec, attrs_[node.value]));
      if (!Contains(facts, fact)) facts.push_back(fact);
    }
    return facts;
  }

  // As in "x is [8, 10], so cols = 10, but ".
  std::string Premises(const Expression& expression) const {
    const std::vector<std::string> facts = DimFacts(expression);
    return facts.empty() ? "" : Cat(Join(facts, ", and "), ", but ");
  }

  // As in " for width = 4".
  std::string AttrsOf(const Expression& expression) const {
    const std::vector<std::string> facts = AttrFacts(expression);
    return facts.empty() ? "" : Cat(" for ", Join(facts, " and "));
  }

  // All the facts after `lead`, as in ", but x is [8, 10], so cols = 10; width = 4".
  std::string Given(const char* lead, const Expression& expression) const {
    std::vector<std::string> facts = DimFacts(expression);
    if (const auto attrs = AttrFacts(expression); !attrs.empty()) facts.push_back(Join(attrs));
    return facts.empty() ? "" : Cat(lead, Join(facts, "; "));
  }

  const Signature& signature_;
  const std::vector<AttrValue>& attrs_;
  const std::vector<Shape>& inputs_;
  Dims sizes_;  // Of the signature's named dimensions.
  std::vector<Origin> origins_;
  Groups groups_;
};

}  // namespace

Solution SolveShapes(const Signature& signature, const std::vector<AttrValue>& attrs,
                     const std::vector<Shape>& inputs, const ValueReader& read_value) {
  return Solver(signature, attrs, inputs).Solve(read_value);
}

}  // namespace tfops::internal
