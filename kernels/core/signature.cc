#include "signature.h"

#include <cstring>

#include "tensor_spec.h"

namespace tfops::internal {
namespace {

bool IsOpName(std::string_view name) {
  char previous = '>';
  for (const char c : name) {
    if (previous == '>' ? !IsUpper(c) : !IsWordCharacter(c) && c != '>') return false;
    previous = c;
  }
  return previous != '>' && name.size() <= kMaxClauseLength;
}

// Whether the clause is like .Attr("T: type = int32").
bool IsTypeDefault(const TfOpsClause& clause) {
  Scanner scanner(clause.text);
  if (clause.kind != kTfOpsAttr || !IsUpper(scanner.Peek())) return false;
  scanner.TakeWhile(IsWordCharacter);
  return scanner.Take(":") && scanner.Take("type") && scanner.Take("=");
}

class ClauseParser {
 public:
  explicit ClauseParser(const TfOpsOp& op) : op_(op) { signature_.name = op.name; }

  // Clauses may be written in any order, so each kind is read after those that it can refer to.
  Signature Parse() {
    ParseEach([](auto& clause) { return clause.kind == kTfOpsAttr && !IsTypeDefault(clause); });
    ParseEach([](auto& clause) { return clause.kind == kTfOpsInput; });
    ParseEach([](auto& clause) { return clause.kind == kTfOpsOutput; });
    ParseEach([](auto& clause) { return clause.kind > kTfOpsAttr || IsTypeDefault(clause); });
    for (const TensorSpec& input : signature_.inputs) CheckShape(input);
    for (const TensorSpec& output : signature_.outputs) CheckShape(output);
    for (const TensorSpec& input : signature_.inputs) CheckGroups(input);
    if (signature_.outputs.empty() && !signature_.HasResources()) {
      RefuseOp(op_, "it has no .Output(...)");
    }
    if (signature_.is_batched) CheckBatching();
    return std::move(signature_);
  }

 private:
  void ParseEach(bool (*is_due)(const TfOpsClause&)) {
    for (const TfOpsClause* clause = op_.clauses; clause; clause = clause->next) {
      if (!is_due(*clause)) continue;
      try {
        if (std::strlen(clause->text) > kMaxClauseLength) {
          throw SyntaxError{Cat("a clause has at most ", kMaxClauseLength, " characters"), 0};
        }
        Scanner scanner(clause->text);
        ParseClause(*clause, scanner);
        scanner.ExpectEnd();
      } catch (const SyntaxError& error) {
        RefuseClause(op_, *clause, error);
      }
    }
  }

  void ParseClause(const TfOpsClause& clause, Scanner& scanner) {
    switch (clause.kind) {
      case kTfOpsAttr:
        return IsTypeDefault(clause) ? ParseTypeDefault(scanner) : ParseAttr(clause, scanner);
      case kTfOpsInput:
      case kTfOpsOutput:
        return ParseTensor(clause, scanner, signature_);
      case kTfOpsRequire:
      case kTfOpsDim:
        return ParseRule(clause, scanner);
      case kTfOpsDoc:
        signature_.doc += Cat(signature_.doc.empty() ? "" : "\n\n", clause.doc);
        return;
      case kTfOpsBatched:
        signature_.is_batched = true;
        return;
      case kTfOpsGradient:
        return ParseGradient(scanner);
      case kTfOpsKeepSubnormals:
        signature_.keeps_subnormals = true;
        return;
    }
    throw SyntaxError{"this kind of clause needs a later release of tf_custom_ops", 0};
  }

  void ParseAttr(const TfOpsClause& clause, Scanner& scanner) {
    const size_t column = scanner.Column();
    // The type is read first, since its error says more about .Attr("T: {float, double}").
    AttrSpec attr = ParseAttrType(scanner.Label(), scanner);
    CheckNewName(signature_, attr.name, column);
    attr.clause = &clause;
    signature_.attrs.push_back(std::move(attr));
  }

  void ParseGradient(Scanner& scanner) {
    if (!signature_.gradient.empty()) throw SyntaxError{"an op has at most one .Gradient", 0};
    signature_.gradient = scanner.TakeWhile([](char c) { return IsWordCharacter(c) || c == '>'; });
    if (!IsOpName(signature_.gradient)) {
      throw SyntaxError{"expected the name of an op, as in \"BinMeanGrad\"", 0};
    }
  }

  void ParseTypeDefault(Scanner& scanner) {
    const size_t column = scanner.Column();
    const int variable = FindNamed(signature_.type_variables, scanner.Label());
    if (variable < 0) throw SyntaxError{"no input or output has this dtype", column};
    scanner.Expect("type");
    scanner.Expect("=");
    signature_.type_variables[variable].default_dtype = ParseDType(scanner);
  }

  void ParseRule(const TfOpsClause& clause, Scanner& scanner) {
    Rule rule = {ParseExpression(scanner, signature_), clause.doc};
    if (clause.kind == kTfOpsDim) {
      rule.dim = rule.expression.LoneDim();
      if (rule.dim < 0 || signature_.dims[rule.dim].back() == ']' || IsComputed(rule.dim) ||
          BindToValue(rule.dim) || !scanner.Take("=")) {
        throw SyntaxError{"expected a new name and its size, as in \"bins = cols / width\"", 0};
      }
      rule.expression = ParseExpression(scanner, signature_);
    }
    CheckNames(rule.expression, /*length_attr=*/-1);
    signature_.rules.push_back(std::move(rule));
  }

  void CheckShape(const TensorSpec& tensor) try {
    for (const Expression& dim : tensor.dims) CheckNames(dim, tensor.length_attr);
  } catch (const SyntaxError& error) {
    RefuseClause(op_, *tensor.clause, error);
  }

  // An input's rank settles the length of one of its groups. The others need another source.
  void CheckGroups(const TensorSpec& input) const {
    const auto is_open = [&](const Expression& dim) {
      const auto settles = [&](auto& other) { return other.Has(dim.text) && SettlesGroups(other); };
      return IsGroup(dim) &&
             std::none_of(signature_.inputs.begin(), signature_.inputs.end(), settles);
    };
    if (input.group_count < 2 || std::none_of(input.dims.begin(), input.dims.end(), is_open))
      return;
    RefuseClause(op_, *input.clause,
                 {"nothing says where one group of dimensions ends and the next starts. Name the "
                  "axis, as in [outer..., n @ axis, inner...], or give each group to an input of "
                  "its own too",
                  std::string_view(input.clause->text).find('[')});
  }

  // Every dimension in the expression must get its size from somewhere.
  void CheckNames(const Expression& expression, int length_attr) {
    for (const Node& node : expression.nodes) {
      if (node.kind != Node::kDim) continue;
      const std::string& name = signature_.dims[node.value];
      if (IsForEach(name)) CheckForEach(node, length_attr);
      const std::string base = name.substr(0, name.find('['));
      const std::vector<std::string> known = InputDims();
      const bool is_indexed = name != base && !IsForEach(name);
      // An input's dimension keeps that meaning, even if a scalar input has the same name.
      if (!is_indexed && Contains(known, name)) continue;
      if (BindToValue(node.value) || IsComputed(node.value)) continue;
      if (FindNamed(signature_.inputs, base) >= 0) {
        throw SyntaxError{
            Cat(base,
                " is an input, whose value gives a size only if it is int32 or int64, and neither "
                "optional nor a list. Write k for \"k: int32[]\", or sizes[0] for \"sizes: "
                "int64[4]\""),
            node.column};
      }
      throw SyntaxError{
          Cat(name, " is no attribute, and no input has it as a dimension",
              known.empty() || is_indexed ? "" : Cat(" (they have ", Join(known), ")")),
          node.column};
    }
  }

  void CheckForEach(const Node& node, int length_attr) {
    const std::string& name = signature_.dims[node.value];
    if (length_attr < 0) {
      throw SyntaxError{Cat(name, " can only be in the shape of a list of tensors"), node.column};
    }
    lengths_.resize(signature_.dims.size(), -1);
    int& first_length = lengths_[node.value];
    if (first_length < 0) first_length = length_attr;
    if (first_length == length_attr) return;
    throw SyntaxError{
        Cat(name, " belongs to lists of the length ", signature_.attrs[first_length].name),
        node.column};
  }

  // A name gets its size from an input in which it stands alone. Equations are not solved.
  std::vector<std::string> InputDims() const {
    std::vector<std::string> names;
    for (const TensorSpec& input : signature_.inputs) {
      for (const Expression& dim : input.dims) {
        const int lone = dim.LoneDim();
        if (lone < 0 || Contains(names, signature_.dims[lone])) continue;
        names.push_back(signature_.dims[lone]);
      }
    }
    return names;
  }

  bool IsComputed(int dim) const {
    const std::vector<Rule>& rules = signature_.rules;
    return std::any_of(rules.begin(), rules.end(), [&](auto& rule) { return rule.dim == dim; });
  }

  // If the dimension is "k" or "sizes[2]" of an integer input, makes that input give its size.
  bool BindToValue(int dim) {
    Scanner scanner(signature_.dims[dim]);
    const int found = FindNamed(signature_.inputs, scanner.TakeWhile(IsWordCharacter));
    if (found < 0 || IsForEach(signature_.dims[dim])) return false;
    TensorSpec& input = signature_.inputs[found];
    const bool is_indexed = scanner.Take("[");
    const int64_t index = is_indexed ? scanner.Integer() : 0;
    const bool has_element = is_indexed
                                 ? input.dims.size() == 1 && index < input.dims[0].LoneNumber()
                                 : input.dims.empty();
    const bool is_integer = input.dtype == kTfOpsInt32 || input.dtype == kTfOpsInt64;
    if (!has_element || !is_integer || input.length_attr >= 0 || input.kind != Kind::kPlain) {
      return false;
    }
    for (const TensorSpec::Value& value : input.values) {
      if (value.dim == dim) return true;
    }
    input.values.push_back({index, dim});
    return true;
  }

  // A batch is one more leading dimension, on every output and on each input that has "...".
  void CheckBatching() const {
    for (const TensorSpec& input : signature_.inputs) {
      if (input.kind != Kind::kPlain) RefuseBatching(input, "is no plain tensor", ":");
      if (input.Has("...") && input.dims[0].text != "...") {
        RefuseBatching(input, "has ... after another dimension", "...");
      }
      if (input.axis_attr >= 0) RefuseBatching(input, "has an axis that would move", "@");
      if (input.group_count > 1) RefuseBatching(input, "has several groups", "...");
    }
    for (const TensorSpec& output : signature_.outputs) {
      if (output.dims.empty() || output.dims[0].text != "...") {
        RefuseBatching(output, "does not start with ...", "[");
      }
      if (output.dynamic_count) RefuseBatching(output, "has a size that depends on the data", "?");
      if (output.only_if) RefuseBatching(output, "may be switched off", "if ");
    }
  }

  [[noreturn]] void RefuseBatching(const TensorSpec& tensor, const char* why,
                                   const char* at) const {
    RefuseClause(op_, *tensor.clause,
                 {Cat("the op cannot be batched in one call, since ", tensor.name, " ", why,
                      ". Remove .Batched(), and tf.vectorized_map will use a loop"),
                  std::string_view(tensor.clause->text).find(at)});
  }

  const TfOpsOp& op_;
  Signature signature_;
  std::vector<int> lengths_;  // For each dimension with [i], the attribute that counts i.
};

[[noreturn]] void RefuseAt(const TfOpsOp& op, int line, const std::string& message) {
  throw std::invalid_argument(AsUtf8(
      Cat(op.file, ":", line, ": ", Cat(op.name).substr(0, kMaxClauseLength), ": ", message)));
}

}  // namespace

Signature ParseClauses(const TfOpsOp& op) {
  if (!IsOpName(op.name)) {
    RefuseOp(op, "an op's name is in CamelCase, as in \"BinMean\" or \"MyProject>BinMean\"");
  }
  size_t count = 0;
  for (const TfOpsClause* clause = op.clauses; clause; clause = clause->next) ++count;
  if (count > kMaxClauses) RefuseOp(op, Cat("an op has at most ", kMaxClauses, " clauses"));
  return ClauseParser(op).Parse();
}

void RefuseOp(const TfOpsOp& op, const std::string& message) { RefuseAt(op, op.line, message); }

void RefuseClause(const TfOpsOp& op, const TfOpsClause& clause, const SyntaxError& error) {
  std::string shown = Cat(clause.text).substr(0, kMaxClauseLength);
  std::replace_if(shown.begin(), shown.end(), IsSpace, ' ');
  RefuseAt(op, clause.line,
           Cat(error.message, "\n    ", shown, "\n    ", std::string(error.column, ' '), "^"));
}

}  // namespace tfops::internal
