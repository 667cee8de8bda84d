// A TFOPS_OP as it was written, and as it is understood.

#ifndef TFOPS_RUNTIME_SIGNATURE_H_
#define TFOPS_RUNTIME_SIGNATURE_H_

#include <string>
#include <vector>

#include "attribute.h"
#include "expression.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

constexpr size_t kMostClauses = 100;
constexpr size_t kLongestClause = 1000;

struct Clause {
  ClauseKind kind;
  std::string text, doc;
  int line;
};

struct TypedKernel {
  Kernel entry;
  std::vector<Parameter> parameters;
  std::vector<DType> types;  // Its value for each of the signature's type variables.
};

struct Declaration {
  std::string name, file;
  int line;
  std::vector<Clause> clauses;
  std::vector<TypedKernel> kernels;
};

struct DimSpec {
  enum Kind { kSize, kBatch, kDynamic };  // An expression, "..." and "?".
  Kind kind;
  Expression size;
};

struct TensorSpec {
  std::string name, doc;
  std::string shape_text;
  DType dtype = DType::kNone;  // Or else it has a type variable.
  int type_variable = -1;
  int length_attr = -1;  // If it is a list of tensors, the attribute that counts them.
  std::vector<DimSpec> dims;
  int batch_axis = -1;
  int dynamic_count = 0;
  Clause clause;
};

struct Signature {
  std::string name, doc;
  std::vector<TensorSpec> inputs, outputs;
  std::vector<AttrSpec> attrs;
  std::vector<Clause> attr_clauses;
  std::vector<Expression> conditions;
  std::vector<std::string> dims, type_variables;
  bool is_batched = false;
  std::vector<TypedKernel> kernels;  // From MatchKernels.

  bool CountsTensors(int attr) const {
    for (const auto* specs : {&inputs, &outputs}) {
      for (const TensorSpec& spec : *specs) {
        if (spec.length_attr == attr) return true;
      }
    }
    return false;
  }
};

// Throws std::invalid_argument, with a message that starts at the file and line.
Signature ParseClauses(const Declaration& op);

[[noreturn]] void RefuseOp(const Declaration& op, const std::string& message);
[[noreturn]] void RefuseClause(const Declaration& op, const Clause& clause,
                               const SyntaxError& error);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_RUNTIME_SIGNATURE_H_
