// Parses one .Input or .Output. These functions throw SyntaxError.

#pragma once

#include "signature.h"

namespace tfops::internal {
namespace {

// Python's keywords, and names that TensorFlow's generated function uses for something else.
constexpr std::string_view kReservedNames =
    " and as assert async await break class continue def del elif else except exec finally for "
    " from global if import in is lambda nonlocal not or pass print raise return try while with "
    " yield None True False ctx dict float isinstance list name pywrap_tfe tld tuple ";

void CheckNotReserved(const std::string& name, size_t column) {
  if (kReservedNames.find(Cat(" ", name, " ")) != kReservedNames.npos) {
    throw SyntaxError{Cat("TensorFlow's Python wrapper cannot use the name ", name), column};
  }
}

// Refuses a name that a new input, output or attribute cannot have.
void CheckNewName(const Signature& signature, const std::string& name, size_t column) {
  for (const char c : name) {
    if (IsUpper(c)) throw SyntaxError{"write the name in lower case", column};
  }
  CheckNotReserved(name, column);
  if (FindNamed(signature.inputs, name) >= 0 || FindNamed(signature.outputs, name) >= 0 ||
      FindNamed(signature.attrs, name) >= 0) {
    throw SyntaxError{Cat("the name ", name, " is used twice"), column};
  }
}

Expression ParseExpression(Scanner& scanner, Signature& signature) {
  return ExpressionParser(scanner, signature.attrs, signature.dims).Parse();
}

DType ParseDType(Scanner& scanner) {
  const size_t column = scanner.Column();
  const int found = FindNamed(kDTypeNames, scanner.Word("a dtype, such as float or T"));
  if (found >= 0 && kDTypeNames[found].dtype != kTfOpsString) return kDTypeNames[found].dtype;
  throw SyntaxError{
      "a dtype is float, double, half, bfloat16, bool, int8 to int64, uint8 to uint64, "
      "complex64, complex128, or a variable that starts with a capital, such as T",
      column};
}

// The "optional" or "optional(name)" of an input. TensorFlow sees a list of at most one tensor.
void ParseOptional(Scanner& scanner, size_t column, Signature& signature, TensorSpec& tensor) {
  if (tensor.clause->kind != kTfOpsInput) {
    throw SyntaxError{
        "only an input is optional. To skip an output that nothing reads, take it "
        "as a std::optional in the function",
        column};
  }
  AttrSpec attr;
  attr.name = "has_" + tensor.name;
  if (scanner.Take("(")) {
    attr.name = scanner.Word("a name for the attribute that says whether the input is given");
    scanner.Expect(")");
  }
  CheckNewName(signature, attr.name, column);
  attr.dtype = kTfOpsInt64;
  attr.bounds = {{">=", {0, 0, ""}}, {"<=", {1, 0, ""}}};
  attr.is_presence = true;
  tensor.length_attr = signature.attrs.size();
  signature.attrs.push_back(attr);
}

// What may come before the dtype: "optional", or the "levels *" of a list of tensors.
void ParseCount(Scanner& scanner, Signature& signature, TensorSpec& tensor) {
  const size_t column = scanner.Column();
  Scanner ahead = scanner;
  const std::string name = ahead.TakeWhile(IsWordCharacter);
  const bool is_list = ahead.Take("*");
  if (!is_list && name != "optional") return;
  scanner = ahead;
  if (!is_list) return ParseOptional(scanner, column, signature, tensor);
  const int attr = tensor.length_attr = FindNamed(signature.attrs, name);
  if (attr < 0 || signature.attrs[attr].dtype != kTfOpsInt64 || signature.attrs[attr].is_list) {
    throw SyntaxError{"a list's length is an int attribute, as in .Attr(\"count: int >= 1\")",
                      column};
  }
}

void ParseTypeVariable(Scanner& scanner, Signature& signature, TensorSpec& tensor) {
  const size_t column = scanner.Column();
  const std::string name = scanner.TakeWhile(IsWordCharacter);
  CheckNotReserved(name, column);
  if (FindNamed(signature.type_variables, name) < 0) signature.type_variables.push_back({name});
  tensor.type_variable = FindNamed(signature.type_variables, name);
}

void ParseDim(Scanner& scanner, Signature& signature, TensorSpec& tensor) {
  const bool is_input = tensor.clause->kind == kTfOpsInput;
  const size_t column = scanner.Column();
  if (scanner.Take("...")) {
    bool has_source = is_input;
    for (const TensorSpec& input : signature.inputs) has_source |= input.batch_axis >= 0;
    if (tensor.batch_axis >= 0) throw SyntaxError{"a tensor has at most one ...", column};
    if (!has_source) throw SyntaxError{"no input has ... to copy", column};
    tensor.batch_axis = tensor.dims.size();
    tensor.dims.push_back({"...", {}});
  } else if (scanner.Take("?")) {
    if (is_input) throw SyntaxError{"? is for outputs; give this dimension a name", column};
    ++tensor.dynamic_count;
    tensor.dims.push_back({"?", {}});
  } else {
    tensor.dims.push_back(ParseExpression(scanner, signature));
  }
}

void ParseShape(Scanner& scanner, Signature& signature, TensorSpec& tensor) {
  const size_t start = scanner.Column();
  if (!scanner.Take("[")) {
    scanner.Refuse("expected dimensions, as in [rows, cols]; [...] for any, or [] for a scalar");
  }
  while (!scanner.Take("]")) {
    if (!tensor.dims.empty() && !scanner.Take(",")) scanner.Refuse("expected \",\" or \"]\"");
    if (tensor.dims.size() == TFOPS_MAX_DIMS) {
      scanner.Refuse(
          Cat("a tensor has at most ", TFOPS_MAX_DIMS, " dimensions, counting ... as one"));
    }
    ParseDim(scanner, signature, tensor);
  }
  tensor.shape_text = scanner.Since(start);
}

// What follows the "if" of an output.
void ParseOnlyIf(Scanner& scanner, Signature& signature, TensorSpec& tensor) {
  if (tensor.dynamic_count || tensor.length_attr >= 0) {
    scanner.Refuse("an output with \"if\" can be no list, and can have no ?");
  }
  tensor.only_if = ParseExpression(scanner, signature);
  for (const Node& node : tensor.only_if->nodes) {
    if (node.kind != Node::kDim) continue;
    throw SyntaxError{"the condition after \"if\" can name only attributes", node.column};
  }
}

// Adds the tensor to the signature, with any dimensions, type variable and attribute that it names.
void ParseTensor(const TfOpsClause& clause, Scanner& scanner, Signature& signature) {
  const bool is_input = clause.kind == kTfOpsInput;
  const size_t column = scanner.Column();
  const std::string name = scanner.Label();
  CheckNewName(signature, name, column);
  TensorSpec& tensor = (is_input ? signature.inputs : signature.outputs).emplace_back();
  tensor.clause = &clause;
  tensor.name = name;
  ParseCount(scanner, signature, tensor);
  if (IsUpper(scanner.Peek())) {
    ParseTypeVariable(scanner, signature, tensor);
  } else {
    tensor.dtype = ParseDType(scanner);
  }
  ParseShape(scanner, signature, tensor);
  if (!is_input && scanner.Take("if ")) ParseOnlyIf(scanner, signature, tensor);
}

}  // namespace
}  // namespace tfops::internal
