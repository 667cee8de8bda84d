// Attributes: "name: type bounds = default".

#ifndef TFOPS_RUNTIME_ATTRIBUTE_H_
#define TFOPS_RUNTIME_ATTRIBUTE_H_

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
  std::string name, doc;
  DType dtype = DType::kNone;  // kInt64, kFloat, kBool or kString.
  bool is_list = false;
  std::vector<Bound> bounds;  // On each element.
  std::vector<Bound> length_bounds;
  std::vector<std::string> choices;
  std::optional<AttrValue> default_value;
};

// Reads what follows "name:".
AttrSpec ParseAttrType(std::string name, Scanner& scanner);

// Why `value` is not allowed, or nothing.
std::string Objection(const AttrSpec& spec, const AttrValue& value);

// Kernels read these as zero. The test is on the bits, since this thread may do the same.
bool IsSubnormal(float value);

std::string DescribeBounds(const AttrSpec& spec);
std::string DescribeValue(const AttrSpec& spec, const AttrValue& value);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_RUNTIME_ATTRIBUTE_H_
