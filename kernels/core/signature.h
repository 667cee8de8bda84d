// What the clauses of a TFOPS_OP mean.

#pragma once

#include "expression.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

constexpr size_t kMaxClauses = 100, kMaxArguments = kMaxClauses;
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

struct TensorSpec {
  struct Value {  // An element of this input that is a size.
    int64_t index;
    int dim;
  };

  const TfOpsClause* clause;
  std::string name, shape_text;
  DType dtype = kTfOpsNoDType;  // Or else it has a type variable.
  int type_variable = -1;
  int length_attr = -1;  // For a list or an optional input, the attribute that counts the tensors.
  std::vector<Expression> dims;  // "..." and "?" have their text, but no nodes.
  int batch_axis = -1;
  int dynamic_count = 0;
  std::vector<Value> values;
  std::optional<Expression> only_if;  // The "if" after an output's shape.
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

  bool IsOptional(const TensorSpec& tensor) const {
    return tensor.length_attr >= 0 && attrs[tensor.length_attr].is_presence;
  }

  bool CountsTensors(int attr) const {
    const auto is_counted = [&](const TensorSpec& spec) { return spec.length_attr == attr; };
    return std::any_of(inputs.begin(), inputs.end(), is_counted) ||
           std::any_of(outputs.begin(), outputs.end(), is_counted);
  }
};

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
