// Attributes: "name: type bounds = default".

#ifndef TFOPS_CORE_ATTRIBUTE_H_
#define TFOPS_CORE_ATTRIBUTE_H_

#include <optional>
#include <string>
#include <vector>

#include "scanner.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// One element of an attribute. A bool is an integer.
struct Element {
  int64_t integer = 0;
  float real = 0;
  std::string text;
};

// An attribute that is no list has one element.
using AttrValue = std::vector<Element>;

struct Bound {
  std::string comparison;
  Element limit;
};

struct AttrSpec {
  const TfOpsClause* clause = nullptr;
  std::string name;
  DType dtype = kTfOpsNoDType;  // Int64, float, bool or string.
  bool is_list = false;
  bool is_presence = false;   // Whether it only says if an optional input is given.
  std::vector<Bound> bounds;  // On each element.
  std::vector<Bound> length_bounds;
  std::vector<std::string> choices;
  std::optional<AttrValue> default_value;
};

// Reads what follows "name:".
AttrSpec ParseAttrType(std::string name, Scanner& scanner);

// Returns why `value` is not allowed, or an empty string.
std::string WhyNotAllowed(const AttrSpec& spec, const AttrValue& value);

// Kernels read subnormal numbers as zero. This thread may do so too, so the test is on the bits.
bool IsSubnormal(float value);

std::string DescribeBounds(const AttrSpec& spec);
std::string DescribeValue(const AttrSpec& spec, const AttrValue& value);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_ATTRIBUTE_H_
