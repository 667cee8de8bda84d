#include "expression.h"

namespace tfops::internal {
namespace {

using Operation = Expression::Operation;

enum Level { kOrLevel, kAndLevel, kComparisonLevel, kSumLevel, kProductLevel, kUnaryLevel };

// A token comes before any token that is its prefix.
constexpr struct {
  Level level;
  const char* token;
  Operation operation;
} kOperators[] = {
    {kOrLevel, "||", Operation::kOr},
    {kAndLevel, "&&", Operation::kAnd},
    {kComparisonLevel, "==", Operation::kEqual},
    {kComparisonLevel, "!=", Operation::kNotEqual},
    {kComparisonLevel, "<=", Operation::kLessOrEqual},
    {kComparisonLevel, ">=", Operation::kGreaterOrEqual},
    {kComparisonLevel, "<", Operation::kLess},
    {kComparisonLevel, ">", Operation::kGreater},
    {kSumLevel, "+", Operation::kAdd},
    {kSumLevel, "-", Operation::kSubtract},
    {kProductLevel, "*", Operation::kMultiply},
    {kProductLevel, "/", Operation::kDivide},
    {kProductLevel, "%", Operation::kRemainder},
};

// Each method returns the position of the node that it made.
class ExpressionParser {
 public:
  ExpressionParser(Scanner& scanner, const std::vector<AttrSpec>& attrs,
                   std::vector<std::string>& dims)
      : scanner_(scanner), attrs_(attrs), dims_(dims) {}

  int Binary(int level = kOrLevel) {
    if (level == kUnaryLevel) return Nested();
    int left = Binary(level + 1);
    for (int count = 0;; ++count) {
      const size_t column = scanner_.Column();
      const std::optional<Operation> operation = TakeOperator(level);
      if (!operation) return left;
      if (level == kComparisonLevel && count > 0) {
        throw SyntaxError{"comparisons do not chain: write a < b && b < c", column};
      }
      left = Add({*operation, 0, left, Binary(level + 1), column});
    }
  }

  std::vector<Expression::Node> nodes;

 private:
  std::optional<Operation> TakeOperator(int level) {
    for (const auto& candidate : kOperators) {
      if (candidate.level == level && scanner_.Take(candidate.token)) return candidate.operation;
    }
    return std::nullopt;
  }

  int Nested() {
    if (depth_++ > kMaxNesting) scanner_.Refuse(Cat("nested more than ", kMaxNesting, " deep"));
    const int node = Unary();
    --depth_;
    return node;
  }

  int Unary() {
    const size_t column = scanner_.Column();
    const auto constant = [&](int64_t n) { return Add({Operation::kConstant, n, -1, -1, column}); };
    if (scanner_.Take("-")) return Add({Operation::kSubtract, 0, constant(0), Nested(), column});
    if (scanner_.Take("!")) return Add({Operation::kEqual, 0, constant(0), Nested(), column});
    if (IsDigit(scanner_.Peek())) return constant(scanner_.Integer());
    if (scanner_.Take("(")) return Until(")");
    const std::string name = scanner_.Word("a name, a whole number or \"(\"");
    return scanner_.Take("(") ? Call(name, column) : Name(name, column);
  }

  int Call(const std::string& function, size_t column) {
    if (function == "len") {
      const size_t start = scanner_.Column();
      const int attr = FindNamed(attrs_, scanner_.Word("the name of a list attribute"));
      if (attr < 0 || !attrs_[attr].is_list) throw SyntaxError{"len takes a list attribute", start};
      scanner_.Expect(")");
      return Add({Operation::kLength, attr, -1, -1, column});
    }
    if (function != "min" && function != "max" && function != "ceil_div") {
      throw SyntaxError{"the functions are min, max, ceil_div and len", column};
    }
    const Operation operation = function == "min"   ? Operation::kMin
                                : function == "max" ? Operation::kMax
                                                    : Operation::kCeilDivide;
    return Add({operation, 0, Until(","), Until(")"), column});
  }

  int Name(std::string name, size_t column) {
    const int attr = FindNamed(attrs_, name);
    if (attr < 0) {
      if (scanner_.Take(kEach)) {
        name += kEach;
      } else if (scanner_.Take("[")) {  // An element of an input, as in sizes[0].
        if (!IsDigit(scanner_.Peek())) scanner_.Refuse("expected i, or a whole number");
        name += Cat("[", scanner_.Integer(), "]");
        scanner_.Expect("]");
      }
      size_t dim = 0;
      while (dim < dims_.size() && dims_[dim] != name) ++dim;
      if (dim == dims_.size()) dims_.push_back(name);
      return Add({Operation::kDim, static_cast<int64_t>(dim), -1, -1, column});
    }
    if (attrs_[attr].dtype != kTfOpsInt64 && attrs_[attr].dtype != kTfOpsBool) {
      throw SyntaxError{Cat(name, " is no int or bool. Check it in the function, with ctx.Require"),
                        column};
    }
    if (!attrs_[attr].is_list) return Add({Operation::kAttr, attr, -1, -1, column});
    if (!scanner_.Take("[")) {
      throw SyntaxError{Cat(name, " is a list: write ", name, "[0] or len(", name, ")"), column};
    }
    return Add({Operation::kElement, attr, Until("]"), -1, column});
  }

  int Until(const char* closing) {
    const int node = Binary();
    scanner_.Expect(closing);
    return node;
  }

  int Add(const Expression::Node& node) {
    nodes.push_back(node);
    return nodes.size() - 1;
  }

  Scanner& scanner_;
  const std::vector<AttrSpec>& attrs_;
  std::vector<std::string>& dims_;
  int depth_ = 0;
};

bool Divides(Operation operation) {
  return operation == Operation::kDivide || operation == Operation::kRemainder ||
         operation == Operation::kCeilDivide;
}

// Division rounds down, as in Python, so that (size - window) / stride + 1 is 0 where no window
// fits.
int64_t Divide(Operation operation, int64_t a, int64_t b) {
  if (b == -1 && operation == Operation::kRemainder) return 0;
  if (b == -1 && a == INT64_MIN) throw ArithmeticFault{"overflows"};
  const bool inexact = a % b != 0, negative = (a < 0) != (b < 0);
  if (operation == Operation::kCeilDivide) return a / b + (inexact && !negative);
  if (operation == Operation::kDivide) return a / b - (inexact && negative);
  return a % b + (inexact && negative ? b : 0);
}

int64_t Apply(Operation operation, int64_t a, int64_t b) {
  int64_t result;
  const auto checked = [&](bool overflows) {
    if (overflows) throw ArithmeticFault{"overflows"};
    return result;
  };
  // clang-format off
  switch (operation) {
    case Operation::kOr: return a || b;
    case Operation::kAnd: return a && b;
    case Operation::kEqual: return a == b;
    case Operation::kNotEqual: return a != b;
    case Operation::kLess: return a < b;
    case Operation::kLessOrEqual: return a <= b;
    case Operation::kGreater: return a > b;
    case Operation::kGreaterOrEqual: return a >= b;
    case Operation::kAdd: return checked(__builtin_add_overflow(a, b, &result));
    case Operation::kSubtract: return checked(__builtin_sub_overflow(a, b, &result));
    case Operation::kMultiply: return checked(__builtin_mul_overflow(a, b, &result));
    case Operation::kMin: return a < b ? a : b;
    case Operation::kMax: return a > b ? a : b;
    default: return Divide(operation, a, b);
  }
  // clang-format on
}

}  // namespace

Expression Expression::Parse(Scanner& scanner, const std::vector<AttrSpec>& attrs,
                             std::vector<std::string>& dims) {
  const size_t start = scanner.Column();
  ExpressionParser parser(scanner, attrs, dims);
  parser.Binary();
  return {scanner.Since(start), parser.nodes};
}

std::optional<std::pair<int64_t, int64_t>> Expression::Sides(
    const std::vector<int64_t>& dims, const std::vector<AttrValue>& attrs) const {
  const Node& root = nodes.back();
  if (root.operation != Operation::kEqual) return std::nullopt;
  const Node &left = nodes[root.left], &right = nodes[root.right];
  if (left.operation == Operation::kConstant || right.operation == Operation::kConstant) {
    return std::nullopt;
  }
  return std::pair(*EvaluateNode(left, dims, attrs), *EvaluateNode(right, dims, attrs));
}

std::optional<int64_t> Expression::EvaluateNode(const Node& node, const std::vector<int64_t>& dims,
                                                const std::vector<AttrValue>& attrs) const {
  const Operation operation = node.operation;
  if (operation == Operation::kConstant) return node.value;
  if (operation == Operation::kAttr) return attrs[node.value][0].integer;
  if (operation == Operation::kLength) return attrs[node.value].size();
  if (operation == Operation::kDim) {
    return dims[node.value] == kUnknown ? std::nullopt : std::optional(dims[node.value]);
  }

  const std::optional<int64_t> a = EvaluateNode(nodes[node.left], dims, attrs);
  if (operation == Operation::kElement) {
    if (!a) return std::nullopt;
    const AttrValue& list = attrs[node.value];
    if (static_cast<uint64_t>(*a) >= list.size()) throw ArithmeticFault{"reads outside the list"};
    return list[*a].integer;
  }
  if (operation == Operation::kOr || operation == Operation::kAnd) {
    // The left side may be what guards the right against a fault.
    if (!a) return std::nullopt;
    if ((*a != 0) == (operation == Operation::kOr)) return *a != 0;
  }
  const std::optional<int64_t> b = EvaluateNode(nodes[node.right], dims, attrs);
  if (b == 0 && Divides(operation)) throw ArithmeticFault{"divides by zero"};
  return a && b ? std::optional(Apply(operation, *a, *b)) : std::nullopt;
}

}  // namespace tfops::internal
