#include "signature.h"

#include <map>
#include <stdexcept>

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

bool IsOpName(const std::string& name) {
  char previous = '>';
  for (const char c : name) {
    if (previous == '>' ? !IsUpper(c) : !IsWordCharacter(c) && c != '>') return false;
    previous = c;
  }
  return previous != '>' && name.size() <= kLongestClause;
}

class Parser {
 public:
  explicit Parser(const Declaration& op) : op_(op) { signature_.name = op.name; }

  Signature Parse() {
    // Attributes come first, so that a dimension can name one that is declared after it.
    ForEach(ClauseKind::kAttr, &Parser::ParseAttr);
    ForEach(ClauseKind::kInput, &Parser::ParseInput);
    CheckInputDims();
    ForEach(ClauseKind::kOutput, &Parser::ParseOutput);
    ForEach(ClauseKind::kRequire, &Parser::ParseCondition);
    ForEach(ClauseKind::kDoc, &Parser::ParseDoc);
    if (signature_.outputs.empty()) RefuseOp(op_, "it has no .Output(...)");
    ForEach(ClauseKind::kBatched, &Parser::ParseBatched);
    return signature_;
  }

 private:
  void ForEach(ClauseKind kind, void (Parser::*parse)(const Clause&, Scanner&)) {
    for (const Clause& clause : op_.clauses) {
      if (clause.kind != kind) continue;
      try {
        if (clause.text.size() > kLongestClause) {
          throw SyntaxError{Cat("a clause has at most ", kLongestClause, " characters"), 0};
        }
        Scanner scanner(clause.text);
        (this->*parse)(clause, scanner);
        scanner.ExpectEnd();
      } catch (const SyntaxError& error) {
        RefuseClause(op_, clause, error);
      }
    }
  }

  void ParseAttr(const Clause& clause, Scanner& scanner) {
    const size_t column = scanner.Column();
    const std::string name = ParseLabel(scanner);
    // The type's own error says more to someone who wrote .Attr("T: {float, double}").
    signature_.attrs.push_back(ParseAttrType(name, scanner));
    Claim(name, column);
    signature_.attrs.back().doc = clause.doc;
    signature_.attr_clauses.push_back(clause);
  }

  void ParseInput(const Clause& clause, Scanner& scanner) {
    signature_.inputs.push_back(ParseTensor(clause, scanner));
  }

  void ParseOutput(const Clause& clause, Scanner& scanner) {
    signature_.outputs.push_back(ParseTensor(clause, scanner));
    for (const DimSpec& dim : signature_.outputs.back().dims) CheckBound(dim.size);
  }

  void ParseCondition(const Clause&, Scanner& scanner) {
    signature_.conditions.push_back(Expression::Parse(scanner, signature_.attrs, signature_.dims));
    CheckForEach(signature_.conditions.back(), -1);
    CheckBound(signature_.conditions.back());
  }

  void ParseDoc(const Clause& clause, Scanner&) {
    signature_.doc += (signature_.doc.empty() ? "" : "\n\n") + clause.doc;
  }

  // A batch is one more leading dimension, on every output and on each input that has "...".
  void ParseBatched(const Clause&, Scanner&) {
    for (const TensorSpec& input : signature_.inputs) {
      if (input.batch_axis > 0) RefuseBatching(input, "has ... after another dimension", "...");
    }
    for (const TensorSpec& output : signature_.outputs) {
      if (output.batch_axis != 0) RefuseBatching(output, "does not start with ...", "[");
      if (output.dynamic_count) RefuseBatching(output, "has a size that depends on the data", "?");
    }
    signature_.is_batched = true;
  }

  [[noreturn]] void RefuseBatching(const TensorSpec& tensor, const char* reason, const char* at) {
    RefuseClause(op_, tensor.clause,
                 {Cat("the op cannot be batched in one call, since ", tensor.name, " ", reason,
                      ". Remove .Batched(), and tf.vectorized_map will use a loop"),
                  tensor.clause.text.find(at)});
  }

  static std::string ParseLabel(Scanner& scanner) {
    const std::string name = scanner.Word("a name");
    scanner.Expect(":");
    return name;
  }

  void Claim(const std::string& name, size_t column) {
    for (const char c : name) {
      if (IsUpper(c)) throw SyntaxError{"write the name in lower case", column};
    }
    CheckNotReserved(name, column);
    for (const std::string& taken : names_) {
      if (name == taken) throw SyntaxError{Cat("the name ", name, " is used twice"), column};
    }
    names_.push_back(name);
  }

  TensorSpec ParseTensor(const Clause& clause, Scanner& scanner) {
    TensorSpec tensor;
    tensor.clause = clause;
    tensor.doc = clause.doc;
    const size_t column = scanner.Column();
    tensor.name = ParseLabel(scanner);
    Claim(tensor.name, column);
    ParseLength(scanner, tensor);
    ParseDType(scanner, tensor);

    const size_t start = scanner.Column();
    if (!scanner.Take("[")) {
      scanner.Refuse("expected dimensions, as in [rows, cols]; [...] for any, or [] for a scalar");
    }
    while (!scanner.Take("]")) {
      if (!tensor.dims.empty() && !scanner.Take(",")) scanner.Refuse("expected \",\" or \"]\"");
      if (tensor.dims.size() == kMostDims) {
        scanner.Refuse(Cat("a tensor has at most ", kMostDims, " dimensions, counting ... as one"));
      }
      ParseDim(clause.kind == ClauseKind::kInput, scanner, tensor);
    }
    tensor.shape_text = scanner.Since(start);
    return tensor;
  }

  // The "levels *" of a list of tensors.
  void ParseLength(Scanner& scanner, TensorSpec& tensor) {
    const size_t column = scanner.Column();
    Scanner ahead = scanner;
    const std::string name = ahead.TakeWhile(IsWordCharacter);
    if (!ahead.Take("*")) return;
    scanner = ahead;
    for (size_t i = 0; i < signature_.attrs.size(); ++i) {
      const AttrSpec& attr = signature_.attrs[i];
      if (attr.name == name && attr.dtype == DType::kInt64 && !attr.is_list) tensor.length_attr = i;
    }
    if (tensor.length_attr < 0) {
      throw SyntaxError{"a list's length is an int attribute, as in .Attr(\"count: int >= 1\")",
                        column};
    }
  }

  void ParseDType(Scanner& scanner, TensorSpec& tensor) {
    const size_t column = scanner.Column();
    const std::string word = scanner.Word("a dtype, such as float or T");
    if (IsUpper(word[0])) {
      CheckNotReserved(word, column);
      std::vector<std::string>& known = signature_.type_variables;
      size_t variable = 0;
      while (variable < known.size() && known[variable] != word) ++variable;
      if (variable == known.size()) known.push_back(word);
      tensor.type_variable = variable;
      return;
    }
    tensor.dtype = DTypeNamed(word);
    if (tensor.dtype == DType::kNone || tensor.dtype == DType::kString) {
      throw SyntaxError{
          "a dtype is float, double, half, bfloat16, bool, int8 to int64, uint8 to uint64, "
          "complex64, complex128, or a variable that starts with a capital, such as T",
          column};
    }
  }

  void ParseDim(bool is_input, Scanner& scanner, TensorSpec& tensor) {
    const size_t column = scanner.Column();
    if (scanner.Take("...")) {
      if (tensor.batch_axis >= 0) throw SyntaxError{"a tensor has at most one ...", column};
      if (!is_input && !has_batch_) throw SyntaxError{"no input has ... to copy", column};
      has_batch_ = true;
      tensor.batch_axis = tensor.dims.size();
      tensor.dims.push_back({DimSpec::kBatch, {}});
    } else if (scanner.Take("?")) {
      if (is_input) throw SyntaxError{"? is for outputs; give this dimension a name", column};
      ++tensor.dynamic_count;
      tensor.dims.push_back({DimSpec::kDynamic, {}});
    } else {
      tensor.dims.push_back(
          {DimSpec::kSize, Expression::Parse(scanner, signature_.attrs, signature_.dims)});
      CheckForEach(tensor.dims.back().size, tensor.length_attr);
    }
  }

  void CheckForEach(const Expression& expression, int length_attr) {
    for (const Expression::Node& node : expression.nodes) {
      if (node.operation != Expression::Operation::kDim) continue;
      const std::string& name = signature_.dims[node.value];
      if (!IsForEach(name)) continue;
      if (length_attr < 0) {
        throw SyntaxError{Cat(name, " can only be in the shape of a list of tensors"), node.column};
      }
      const int first_length = lengths_.emplace(node.value, length_attr).first->second;
      if (first_length != length_attr) {
        throw SyntaxError{
            Cat(name, " belongs to lists of the length ", signature_.attrs[first_length].name),
            node.column};
      }
    }
  }

  void CheckInputDims() {
    for (const TensorSpec& input : signature_.inputs) {
      for (const DimSpec& dim : input.dims) {
        const int lone = dim.size.LoneDim();
        if (lone >= 0 && !IsBound(lone)) bound_.push_back(signature_.dims[lone]);
      }
    }
    for (const TensorSpec& input : signature_.inputs) {
      try {
        for (const DimSpec& dim : input.dims) CheckBound(dim.size);
      } catch (const SyntaxError& error) {
        RefuseClause(op_, input.clause, error);
      }
    }
  }

  // A name gets its size from an input in which it stands alone; equations are not solved.
  bool IsBound(int dim) const {
    bool found = false;
    for (const std::string& name : bound_) found |= name == signature_.dims[dim];
    return found;
  }

  void CheckBound(const Expression& expression) const {
    for (const Expression::Node& node : expression.nodes) {
      if (node.operation == Expression::Operation::kDim && !IsBound(node.value)) {
        for (const TensorSpec& input : signature_.inputs) {
          if (input.name != signature_.dims[node.value]) continue;
          throw SyntaxError{Cat(input.name,
                                " is an input, whose value cannot give a size. Make it "
                                "an attribute, or write ? for an output's size"),
                            node.column};
        }
        throw SyntaxError{
            Cat(signature_.dims[node.value], " is no attribute, and no input has it as a dimension",
                bound_.empty() ? "" : Cat(" (they have ", Join(bound_), ")")),
            node.column};
      }
    }
  }

  const Declaration& op_;
  Signature signature_;
  std::vector<std::string> names_, bound_;
  std::map<int, int> lengths_;  // From a dimension with [i] to the attribute that counts i.
  bool has_batch_ = false;
};

[[noreturn]] void Refuse(const Declaration& op, int line, const std::string& message) {
  throw std::invalid_argument(
      AsUtf8(Cat(op.file, ":", line, ": ", op.name.substr(0, kLongestClause), ": ", message)));
}

}  // namespace

Signature ParseClauses(const Declaration& op) {
  if (!IsOpName(op.name)) {
    RefuseOp(op, "an op's name is in CamelCase, as in \"BinMean\" or \"MyProject>BinMean\"");
  }
  if (op.clauses.size() > kMostClauses) {
    RefuseOp(op, Cat("an op has at most ", kMostClauses, " clauses"));
  }
  return Parser(op).Parse();
}

void RefuseOp(const Declaration& op, const std::string& message) { Refuse(op, op.line, message); }

void RefuseClause(const Declaration& op, const Clause& clause, const SyntaxError& error) {
  std::string shown = clause.text.substr(0, kLongestClause);
  for (char& c : shown) c = IsSpace(c) ? ' ' : c;
  Refuse(op, clause.line,
         Cat(error.message, "\n    ", shown, "\n    ", std::string(error.column, ' '), "^"));
}

Declaration* BeginOp(const char* name, const char* file, int line) {
  return new Declaration{Cat(name), file, line, {}, {}};
}

void AddClause(Declaration* op, ClauseKind kind, const char* text, const char* doc, int line) {
  op->clauses.push_back({kind, Cat(text), Cat(doc), line});
}

void AddKernel(Declaration* op, const Kernel& kernel, const Parameter* parameters, int count) {
  op->kernels.push_back({kernel, {parameters, parameters + count}, {}});
}

}  // namespace tfops::internal
