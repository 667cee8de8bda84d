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

constexpr char kMisplacedAxis[] =
    "an @ stands between two groups, as in [outer..., n @ axis, inner...]";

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
  if (found >= 0) return kDTypeNames[found].dtype;
  throw SyntaxError{
      "a dtype is float, double, half, bfloat16, bool, int8 to int64, uint8 to uint64, "
      "complex64, complex128, string, or a variable that starts with a capital, such as T",
      column};
}

// The number of the attribute, if it is a single int. Otherwise -1.
int FindIntAttr(const Signature& signature, const std::string& name) {
  const int attr = FindNamed(signature.attrs, name);
  if (attr < 0) return -1;
  return signature.attrs[attr].dtype == kTfOpsInt64 && !signature.attrs[attr].is_list ? attr : -1;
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
  tensor.length_attr = FindIntAttr(signature, name);
  if (tensor.length_attr < 0) {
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

// Reads "...", "outer..." or "shape[i]...", and returns its text without spaces.
std::optional<std::string> TakeGroup(Scanner& scanner) {
  Scanner ahead = scanner;
  std::string name = IsLetter(ahead.Peek()) ? ahead.TakeWhile(IsWordCharacter) : "";
  if (!name.empty() && ahead.Take(kEach)) name += kEach;
  if (!ahead.Take("...")) return std::nullopt;
  scanner = ahead;
  return name + "...";
}

void AddGroup(const std::string& group, size_t column, const Signature& signature,
              TensorSpec& tensor) {
  const auto refuse = [&](const auto&... parts) { throw SyntaxError{Cat(parts...), column}; };
  if (tensor.Has(group)) {
    refuse("a tensor has at most one ", group,
           " (name each group of dimensions, as in [outer..., n @ axis, inner...])");
  }
  if (IsForEach(group) && tensor.length_attr < 0) {
    refuse(group, " can only be in the shape of a list of tensors");
  }
  bool has_source = tensor.clause->kind == kTfOpsInput;
  for (const TensorSpec& input : signature.inputs) {
    if (!input.Has(group)) continue;
    has_source = true;
    if (IsForEach(group) && input.length_attr != tensor.length_attr) {
      refuse(group, " belongs to lists of the length ", signature.attrs[input.length_attr].name);
    }
  }
  if (!has_source) refuse("no input has ", group, " to copy");
  ++tensor.group_count;
  tensor.dims.push_back({group, {}});
}

// What follows the "@" of "n @ axis".
void ParseAxis(Scanner& scanner, const Signature& signature, TensorSpec& tensor) {
  const size_t column = scanner.Column();
  const int attr = FindIntAttr(signature, scanner.Word("the name of an int attribute"));
  if (attr < 0) {
    throw SyntaxError{"an axis is an int attribute, as in .Attr(\"axis: int = -1\")", column};
  }
  if (tensor.clause->kind != kTfOpsInput) {
    throw SyntaxError{"only an input has an @. An output repeats that input's groups", column};
  }
  if (tensor.axis_attr >= 0) throw SyntaxError{"a tensor has at most one @", column};
  if (tensor.group_count != 1) {
    throw SyntaxError{kMisplacedAxis, column};
  }
  tensor.placed_dim = tensor.dims.size() - 1;
  tensor.axis_attr = attr;
}

void ParseDim(Scanner& scanner, Signature& signature, TensorSpec& tensor) {
  const size_t column = scanner.Column();
  if (const std::optional<std::string> group = TakeGroup(scanner)) {
    AddGroup(*group, column, signature, tensor);
  } else if (scanner.Take("?")) {
    if (tensor.clause->kind == kTfOpsInput) {
      throw SyntaxError{"? is for outputs; give this dimension a name", column};
    }
    ++tensor.dynamic_count;
    tensor.dims.push_back({"?" + scanner.TakeWhile(IsWordCharacter), {}});
  } else {
    tensor.dims.push_back(ParseExpression(scanner, signature));
    if (scanner.Take("@")) ParseAxis(scanner, signature, tensor);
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
  if (tensor.axis_attr >= 0 && tensor.group_count != 2) {
    throw SyntaxError{kMisplacedAxis, start};
  }
  if (tensor.kind == Kind::kBroadcast && (tensor.group_count != 1 || !IsGroup(tensor.dims[0]))) {
    throw SyntaxError{"a broadcast input starts with ..., and has no other group", start};
  }
}

// What follows the "if" of an output.
void ParseOnlyIf(Scanner& scanner, Signature& signature, TensorSpec& tensor) {
  if (tensor.dynamic_count || tensor.length_attr >= 0) {
    scanner.Refuse("an output with \"if\" can be no list, and can have no ?");
  }
  if (tensor.kind == Kind::kRagged) scanner.Refuse("an output with \"if\" cannot be ragged");
  tensor.only_if = ParseExpression(scanner, signature);
  for (const Node& node : tensor.only_if->nodes) {
    if (node.kind != Node::kDim) continue;
    throw SyntaxError{"the condition after \"if\" can name only attributes", node.column};
  }
}

void ParseKind(Scanner& scanner, TensorSpec& tensor) {
  const size_t column = scanner.Column();
  Scanner ahead = scanner;
  const std::string word = ahead.TakeWhile(IsWordCharacter);
  const int found = FindNamed(kKindNames, word);
  if (found < 0) return;
  scanner = ahead;
  const Kind kind = tensor.kind = kKindNames[found].kind;
  if (kind != Kind::kRagged && tensor.clause->kind != kTfOpsInput) {
    throw SyntaxError{Cat("\"", word, "\" is for inputs"), column};
  }
  if (tensor.length_attr >= 0 && kind != Kind::kVariable && kind != Kind::kBroadcast) {
    throw SyntaxError{Cat("a tensor with \"", word, "\" can be neither optional nor a list"),
                      column};
  }
}

// Turns the last of the specs, "x: ragged T[rows, length, 3]", into "x: T[length, 3]" and
// "x_splits: int64[rows]". The solver knows that the splits have one more element.
void SplitRagged(size_t column, Signature& signature, std::vector<TensorSpec>& specs) {
  TensorSpec& values = specs.back();
  if (values.dims.size() < 2 || values.group_count) {
    throw SyntaxError{"a ragged tensor is written as in T[rows, length], and has no ...", column};
  }
  TensorSpec splits = {};
  splits.clause = values.clause;
  splits.name = values.name + "_splits";
  splits.kind = Kind::kRowSplits;
  splits.dtype = kTfOpsInt64;
  splits.dims = {values.dims[0]};
  splits.shape_text = Cat("[", values.dims[0].text, " + 1]");
  values.dims.erase(values.dims.begin());
  CheckNewName(signature, splits.name, column);

  const Expression& length = values.dims[0];
  if (values.dynamic_count != IsChosen(length)) {
    throw SyntaxError{"in a ragged tensor, only the second dimension can be ?", column};
  }
  if (!IsChosen(length)) {
    const int source = length.LoneDim() < 0 ? -1 : signature.SourceOfRows(values);
    if (source < 0) {
      throw SyntaxError{
          "the second dimension of a ragged input is a name. That of an output is ?, or the name "
          "that a ragged input has there",
          column};
    }
    const TensorSpec& first = signature.inputs[source];
    if (&first != &values && (&first)[1].dims[0].text != splits.dims[0].text) {
      throw SyntaxError{Cat(length.text, " is the length of the rows of ", first.name,
                            ", so the first dimension must be ", (&first)[1].dims[0].text),
                        column};
    }
  }
  specs.push_back(std::move(splits));
}

// Adds the tensor to the signature, with any dimensions, type variable and attribute that it names.
void ParseTensor(const TfOpsClause& clause, Scanner& scanner, Signature& signature) {
  const bool is_input = clause.kind == kTfOpsInput;
  const size_t column = scanner.Column();
  const std::string name = scanner.Label();
  CheckNewName(signature, name, column);
  std::vector<TensorSpec>& specs = is_input ? signature.inputs : signature.outputs;
  TensorSpec& tensor = specs.emplace_back();
  tensor.clause = &clause;
  tensor.name = name;
  ParseCount(scanner, signature, tensor);
  ParseKind(scanner, tensor);
  if (tensor.kind == Kind::kState) {
    tensor.state_label = scanner.Word("a label for the state's class, as in \"state Table\"");
    return;
  }
  if (tensor.kind == Kind::kRandom) {
    Scanner shape("[2]");
    tensor.dtype = kTfOpsInt64;
    return ParseShape(shape, signature, tensor);
  }
  if (IsUpper(scanner.Peek())) {
    ParseTypeVariable(scanner, signature, tensor);
  } else {
    tensor.dtype = ParseDType(scanner);
  }
  const size_t shape_column = scanner.Column();
  ParseShape(scanner, signature, tensor);
  if (!is_input && scanner.Take("if ")) ParseOnlyIf(scanner, signature, tensor);
  if (tensor.kind == Kind::kRagged) SplitRagged(shape_column, signature, specs);
}

}  // namespace
}  // namespace tfops::internal
