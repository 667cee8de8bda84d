// Whole-number arithmetic on dimensions and attributes, any of which may be unknown.

#pragma once

#include "attribute.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

constexpr int64_t kUnknown = -1;  // A size that is not known yet.
constexpr int kMaxNesting = 32;

// A dimension whose name ends in this has a separate size in each tensor of a list.
constexpr std::string_view kEach = "[i]";
inline bool IsForEach(const std::string& dim) { return dim.find(kEach) != dim.npos; }

// The position of `name` in `dims`, to which a new name is added.
inline int NumberOfDim(const std::string& name, std::vector<std::string>& dims) {
  if (!Contains(dims, name)) dims.push_back(name);
  return std::find(dims.begin(), dims.end(), name) - dims.begin();
}

// Thrown when arithmetic has no result. The verb completes a sentence, as in "overflows".
struct ArithmeticFault {
  const char* verb;
};

// Operators work in 128 bits, where none of them can overflow.
using Int128 = __int128_t;

// Division rounds down, as in Python, so that (size - window) / stride + 1 is 0 if no window fits.
inline Int128 Divide(Int128 a, Int128 b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

enum Level { kOr, kAnd, kComparison, kSum, kProduct, kFunction };  // The loosest comes first.

// A name comes before any name that is its prefix.
inline constexpr struct Operator {
  Level level;
  std::string_view name;
  Int128 (*apply)(Int128, Int128);
  bool divides = false;
} kOperators[] = {
    {kOr, "||", [](Int128 a, Int128 b) -> Int128 { return a || b; }},
    {kAnd, "&&", [](Int128 a, Int128 b) -> Int128 { return a && b; }},
    {kComparison, "==", [](Int128 a, Int128 b) -> Int128 { return a == b; }},
    {kComparison, "!=", [](Int128 a, Int128 b) -> Int128 { return a != b; }},
    {kComparison, "<=", [](Int128 a, Int128 b) -> Int128 { return a <= b; }},
    {kComparison, ">=", [](Int128 a, Int128 b) -> Int128 { return a >= b; }},
    {kComparison, "<", [](Int128 a, Int128 b) -> Int128 { return a < b; }},
    {kComparison, ">", [](Int128 a, Int128 b) -> Int128 { return a > b; }},
    {kSum, "+", [](Int128 a, Int128 b) -> Int128 { return a + b; }},
    {kSum, "-", [](Int128 a, Int128 b) -> Int128 { return a - b; }},
    {kProduct, "*", [](Int128 a, Int128 b) -> Int128 { return a * b; }},
    {kProduct, "/", [](Int128 a, Int128 b) -> Int128 { return Divide(a, b); }, true},
    {kProduct, "%", [](Int128 a, Int128 b) -> Int128 { return a - Divide(a, b) * b; }, true},
    {kFunction, "ceil_div", [](Int128 a, Int128 b) -> Int128 { return -Divide(-a, b); }, true},
    {kFunction, "min", [](Int128 a, Int128 b) -> Int128 { return std::min(a, b); }},
    {kFunction, "max", [](Int128 a, Int128 b) -> Int128 { return std::max(a, b); }},
};

struct Node {
  enum Kind { kConstant, kDim, kAttr, kElement, kLength, kOperator };
  Kind kind;
  int64_t value;    // A constant, or the number of a dimension, an attribute or an operator.
  int left, right;  // Positions of earlier nodes, or -1.
  size_t column;

  bool NamesAttr() const { return kind == kAttr || kind == kElement || kind == kLength; }
};

struct Expression {
  std::string text;
  std::vector<Node> nodes;  // The last is the root.

  // The number of the dimension, if the expression is nothing but its name. Otherwise -1.
  int LoneDim() const { return Lone(Node::kDim); }
  // The value, if the expression is nothing but a number. Otherwise -1.
  int64_t LoneNumber() const { return Lone(Node::kConstant); }

  // Returns nothing if the result depends on an unknown size.
  std::optional<int64_t> Evaluate(const std::vector<int64_t>& dims,
                                  const std::vector<AttrValue>& attrs) const {
    return EvaluateNode(nodes.back(), dims, attrs);
  }

  // The two sides of an equation in which neither is a plain number, once Evaluate has a result.
  std::optional<std::pair<int64_t, int64_t>> Sides(const std::vector<int64_t>& dims,
                                                   const std::vector<AttrValue>& attrs) const {
    const Node& root = nodes.back();
    if (root.kind != Node::kOperator || kOperators[root.value].name != "==") return std::nullopt;
    const Node &left = nodes[root.left], &right = nodes[root.right];
    if (left.kind == Node::kConstant || right.kind == Node::kConstant) return std::nullopt;
    return std::pair(*EvaluateNode(left, dims, attrs), *EvaluateNode(right, dims, attrs));
  }

 private:
  int64_t Lone(Node::Kind kind) const {
    return nodes.size() == 1 && nodes[0].kind == kind ? nodes[0].value : -1;
  }

  std::optional<int64_t> EvaluateNode(const Node& node, const std::vector<int64_t>& dims,
                                      const std::vector<AttrValue>& attrs) const {
    if (node.kind == Node::kConstant) return node.value;
    if (node.kind == Node::kAttr) return attrs[node.value][0].integer;
    if (node.kind == Node::kLength) return attrs[node.value].size();
    if (node.kind == Node::kDim) {
      return dims[node.value] == kUnknown ? std::nullopt : std::optional(dims[node.value]);
    }

    const std::optional<int64_t> a = EvaluateNode(nodes[node.left], dims, attrs);
    if (node.kind == Node::kElement) {
      if (!a) return std::nullopt;
      const AttrValue& list = attrs[node.value];
      if (static_cast<uint64_t>(*a) >= list.size()) throw ArithmeticFault{"reads outside the list"};
      return list[*a].integer;
    }
    const Operator& binary = kOperators[node.value];
    if (binary.level == kOr || binary.level == kAnd) {
      // The left side may be what guards the right against a fault.
      if (!a) return std::nullopt;
      if ((*a != 0) == (binary.level == kOr)) return *a != 0;
    }
    const std::optional<int64_t> b = EvaluateNode(nodes[node.right], dims, attrs);
    if (b == 0 && binary.divides) throw ArithmeticFault{"divides by zero"};
    if (!a || !b) return std::nullopt;
    const Int128 result = binary.apply(*a, *b);
    if (result < INT64_MIN || result > INT64_MAX) throw ArithmeticFault{"overflows"};
    return result;
  }
};

// A name that is no attribute is a dimension, and is added to `dims` if it is new.
class ExpressionParser {
 public:
  ExpressionParser(Scanner& scanner, const std::vector<AttrSpec>& attrs,
                   std::vector<std::string>& dims)
      : scanner_(scanner), attrs_(attrs), dims_(dims) {}

  Expression Parse() {
    const size_t start = scanner_.Column();
    Binary();
    return {scanner_.Since(start), nodes_};
  }

 private:
  // Each of these methods returns the position of the node that it made.
  int Binary(int level = kOr) {
    if (level == kFunction) return Nested();
    int left = Binary(level + 1);
    for (int count = 0;; ++count) {
      const size_t column = scanner_.Column();
      const auto takes = [&](auto& entry) {
        return entry.level == level && scanner_.Take(entry.name);
      };
      const Operator* found = std::find_if(std::begin(kOperators), std::end(kOperators), takes);
      if (found == std::end(kOperators)) return left;
      if (level == kComparison && count > 0) {
        throw SyntaxError{"comparisons do not chain: write a < b && b < c", column};
      }
      left = Add({Node::kOperator, found - kOperators, left, Binary(level + 1), column});
    }
  }

  int Nested() {
    if (depth_++ > kMaxNesting) scanner_.Refuse(Cat("nested more than ", kMaxNesting, " deep"));
    const int node = Unary();
    --depth_;
    return node;
  }

  int Unary() {
    const size_t column = scanner_.Column();
    const auto constant = [&](int64_t n) { return Add({Node::kConstant, n, -1, -1, column}); };
    if (const bool negates = scanner_.Take("-"); negates || scanner_.Take("!")) {  // 0 - x, 0 == x
      const int binary = FindNamed(kOperators, negates ? "-" : "==");
      return Add({Node::kOperator, binary, constant(0), Nested(), column});
    }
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
      return Add({Node::kLength, attr, -1, -1, column});
    }
    const int binary = FindNamed(kOperators, function);
    if (binary < 0) throw SyntaxError{"the functions are min, max, ceil_div and len", column};
    return Add({Node::kOperator, binary, Until(","), Until(")"), column});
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
      return Add({Node::kDim, NumberOfDim(name, dims_), -1, -1, column});
    }
    if (attrs_[attr].dtype != kTfOpsInt64 && attrs_[attr].dtype != kTfOpsBool) {
      throw SyntaxError{Cat(name, " is no int or bool. Check it in the function, with ctx.Require"),
                        column};
    }
    if (!attrs_[attr].is_list) return Add({Node::kAttr, attr, -1, -1, column});
    if (!scanner_.Take("[")) {
      throw SyntaxError{Cat(name, " is a list: write ", name, "[0] or len(", name, ")"), column};
    }
    return Add({Node::kElement, attr, Until("]"), -1, column});
  }

  int Until(const char* closing) {
    const int node = Binary();
    scanner_.Expect(closing);
    return node;
  }

  int Add(const Node& node) {
    nodes_.push_back(node);
    return nodes_.size() - 1;
  }

  Scanner& scanner_;
  const std::vector<AttrSpec>& attrs_;
  std::vector<std::string>& dims_;
  std::vector<Node> nodes_;
  int depth_ = 0;
};

}  // namespace tfops::internal
#pragma GCC visibility pop
