// What the clauses of a TFOPS_OP mean.

#pragma once

#include "expression.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

constexpr size_t kMaxClauses = 100, kMaxArguments = 2 * kMaxClauses;
constexpr size_t kMaxClauseLength = 1000;

struct TypedKernel {
  const TfOpsKernel* steps;
  std::vector<DType> types;  // Its dtype for each of the signature's type variables.
  bool derives;
};

struct TypeVariable {
  std::string name;
  DType default_dtype = kTfOpsNoDType;
};

// A ragged tensor is two tensors to a host: its values, and then its row splits.
enum class Kind { kPlain, kRagged, kRowSplits, kBroadcast, kRandom, kVariable, kState };

// The word before the dtype, or in its place.
inline constexpr struct KindName {
  const char* name;
  Kind kind;
} kKindNames[] = {{"ragged", Kind::kRagged},
                  {"broadcast", Kind::kBroadcast},
                  {"random", Kind::kRandom},
                  {"variable", Kind::kVariable},
                  {"state", Kind::kState}};

inline const char* NameOf(Kind kind) {
  for (const KindName& entry : kKindNames) {
    if (entry.kind == kind) return entry.name;
  }
  return nullptr;
}

// A group, such as "..." or "outer...", stands for any number of dimensions.
inline bool IsGroup(const Expression& dim) { return dim.text.back() == '.'; }
// Whether it is "?" or "?name".
inline bool IsChosen(const Expression& dim) { return dim.text.front() == '?'; }

struct TensorSpec {
  struct Value {  // An element of this input that is a size.
    int64_t index;
    int dim;
  };

  const TfOpsClause* clause;
  std::string name, shape_text;
  Kind kind = Kind::kPlain;
  std::string state_label;
  DType dtype = kTfOpsNoDType;  // Or else it has a type variable.
  int type_variable = -1;
  int length_attr = -1;  // For a list or an optional input, the attribute that counts the tensors.
  std::vector<Expression> dims;  // A group and a "?" have their text, but no nodes.
  int group_count = 0, dynamic_count = 0;
  int placed_dim = -1, axis_attr = -1;  // For "n @ axis", the dimension and the attribute.
  std::vector<Value> values;
  std::optional<Expression> only_if;  // The "if" after an output's shape.

  bool IsResource() const { return kind == Kind::kVariable || kind == Kind::kState; }
  bool Has(const std::string& dim_text) const {
    return std::any_of(dims.begin(), dims.end(), [&](auto& dim) { return dim.text == dim_text; });
  }
};

// A .Require, or a .Dim, which gives the dimension `dim` its size.
struct Rule {
  Expression expression;
  std::string words;
  int dim = -1;
};

struct Signature {
  std::string name, doc;
  std::string gradient;  // The op that .Gradient names.
  std::vector<TensorSpec> inputs, outputs;
  std::vector<AttrSpec> attrs;
  std::vector<Rule> rules;
  std::vector<std::string> dims;
  std::vector<TypeVariable> type_variables;
  bool is_batched = false, keeps_subnormals = false;
  std::vector<TypedKernel> kernels;  // From MatchKernels.

  bool IsDerived() const {
    return std::any_of(kernels.begin(), kernels.end(), [](auto& kernel) { return kernel.derives; });
  }

  bool HasResources() const {
    return std::any_of(inputs.begin(), inputs.end(), [](auto& spec) { return spec.IsResource(); });
  }

  // The first ragged input whose rows have the same lengths as this ragged tensor's, or -1.
  int SourceOfRows(const TensorSpec& ragged) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].kind == Kind::kRagged && inputs[i].dims[0].text == ragged.dims[0].text)
        return i;
    }
    return -1;
  }

  bool IsOptional(const TensorSpec& tensor) const {
    return tensor.length_attr >= 0 && attrs[tensor.length_attr].is_presence;
  }

  bool CountsTensors(int attr) const {
    const auto is_counted = [&](const TensorSpec& spec) { return spec.length_attr == attr; };
    return std::any_of(inputs.begin(), inputs.end(), is_counted) ||
           std::any_of(outputs.begin(), outputs.end(), is_counted);
  }
};

// Whether this input's own rank says how many dimensions each of its groups has.
inline bool SettlesGroups(const TensorSpec& input) {
  return input.kind != Kind::kBroadcast && (input.group_count == 1 || input.axis_attr >= 0);
}

// How many tensors an input or output stands for.
inline int64_t CountTensors(const TensorSpec& spec, const std::vector<AttrValue>& attrs) {
  return spec.length_attr < 0 ? 1 : attrs[spec.length_attr][0].integer;
}

// These three throw std::invalid_argument, with a message that starts with the file and the line.
Signature ParseClauses(const TfOpsOp& op);
[[noreturn]] void RefuseOp(const TfOpsOp& op, const std::string& message);
[[noreturn]] void RefuseClause(const TfOpsOp& op, const TfOpsClause& clause,
                               const SyntaxError& error);

}  // namespace tfops::internal
#pragma GCC visibility pop
