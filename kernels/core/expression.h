// Whole-number arithmetic on dimensions and attributes, any of which may be unknown.

#ifndef TFOPS_CORE_EXPRESSION_H_
#define TFOPS_CORE_EXPRESSION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "attribute.h"
#include "scanner.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

constexpr int64_t kUnknown = -1;  // A size that is not known yet.
constexpr int kMaxNesting = 32;

// A dimension whose name ends in this has a separate size in each tensor of a list.
constexpr std::string_view kEach = "[i]";
inline bool IsForEach(const std::string& dim) { return dim.find(kEach) != dim.npos; }

// Thrown when arithmetic has no result. The verb completes a sentence, as in "overflows".
struct ArithmeticFault {
  const char* verb;
};

class Expression {
 public:
  enum class Operation {
    kConstant,
    kDim,
    kAttr,
    kElement,
    kLength,
    kOr,
    kAnd,
    kEqual,
    kNotEqual,
    kLess,
    kLessOrEqual,
    kGreater,
    kGreaterOrEqual,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kRemainder,
    kMin,
    kMax,
    kCeilDivide,
  };

  struct Node {
    Operation operation;
    int64_t value;    // A constant, or the number of a dimension or of an attribute.
    int left, right;  // Positions of earlier nodes, or -1.
    size_t column;

    bool NamesAttr() const {
      return operation == Operation::kAttr || operation == Operation::kElement ||
             operation == Operation::kLength;
    }
  };

  // A name that is no attribute is a dimension, and is added to `dims` if it is new.
  static Expression Parse(Scanner& scanner, const std::vector<AttrSpec>& attrs,
                          std::vector<std::string>& dims);

  // Returns nothing if the result depends on an unknown size.
  std::optional<int64_t> Evaluate(const std::vector<int64_t>& dims,
                                  const std::vector<AttrValue>& attrs) const {
    return EvaluateNode(nodes.back(), dims, attrs);
  }

  // The number of the dimension, if the expression is nothing but its name. Otherwise -1.
  int LoneDim() const {
    return nodes.size() == 1 && nodes[0].operation == Operation::kDim ? nodes[0].value : -1;
  }

  // The value, if the expression is nothing but a number. Otherwise -1.
  int64_t LoneNumber() const {
    return nodes.size() == 1 && nodes[0].operation == Operation::kConstant ? nodes[0].value : -1;
  }

  // The two sides of an equation in which neither is a plain number, once Evaluate has a result.
  std::optional<std::pair<int64_t, int64_t>> Sides(const std::vector<int64_t>& dims,
                                                   const std::vector<AttrValue>& attrs) const;

  std::string text;
  std::vector<Node> nodes;  // The last is the root.

 private:
  std::optional<int64_t> EvaluateNode(const Node& node, const std::vector<int64_t>& dims,
                                      const std::vector<AttrValue>& attrs) const;
};

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_EXPRESSION_H_
