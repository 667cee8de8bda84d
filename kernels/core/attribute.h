// Attributes: "name: type bounds = default".

#pragma once

#include <locale.h>

#include <cerrno>
#include <cstdlib>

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

// Kernels read subnormal numbers as zero. This thread may do so too, so the test is on the bits.
inline bool IsSubnormal(float value) {
  const uint32_t magnitude = SameBits<uint32_t>(value) & 0x7fffffff;
  return magnitude != 0 && magnitude < 0x00800000;
}

// NaN is outside every bound.
template <class Number>
bool Compare(Number value, const std::string& comparison, Number limit) {
  return (comparison[0] == '<' && value < limit) || (comparison[0] == '>' && value > limit) ||
         (comparison.back() == '=' && value == limit);
}

inline bool Within(const std::vector<Bound>& bounds, DType dtype, const Element& element) {
  for (const auto& [comparison, limit] : bounds) {
    if (dtype == kTfOpsFloat ? !Compare(element.real, comparison, limit.real)
                             : !Compare(element.integer, comparison, limit.integer)) {
      return false;
    }
  }
  return true;
}

inline std::string DescribeElement(DType dtype, const Element& element) {
  return dtype == kTfOpsString  ? Cat("'", element.text, "'")
         : dtype == kTfOpsFloat ? Cat(element.real)
         : dtype == kTfOpsBool  ? Cat(element.integer != 0)
                                : Cat(element.integer);
}

inline std::string ListBounds(const std::vector<Bound>& bounds, DType dtype) {
  std::vector<std::string> parts;
  for (const auto& [comparison, limit] : bounds) {
    parts.push_back(Cat(comparison, " ", DescribeElement(dtype, limit)));
  }
  return Join(parts, " and ");
}

inline std::string DescribeBounds(const AttrSpec& spec) {
  const char* subject = spec.is_list ? "each element must be " : "it must be ";
  std::vector<std::string> rules;
  if (!spec.length_bounds.empty()) {
    rules.push_back(Cat("its length must be ", ListBounds(spec.length_bounds, kTfOpsInt64)));
  }
  if (!spec.bounds.empty()) rules.push_back(Cat(subject, ListBounds(spec.bounds, spec.dtype)));
  if (!spec.choices.empty()) rules.push_back(Cat(subject, "'", Join(spec.choices, "' or '"), "'"));
  return Join(rules, ", and ");
}

inline std::string DescribeValue(const AttrSpec& spec, const AttrValue& value) {
  constexpr size_t kMaxShown = 20;
  std::vector<std::string> parts;
  for (size_t i = 0; i < value.size() && i <= kMaxShown; ++i) {
    parts.push_back(i < kMaxShown ? DescribeElement(spec.dtype, value[i]) : "...");
  }
  return spec.is_list ? Cat("[", Join(parts), "]") : Join(parts);
}

// Returns why `value` is not allowed, or an empty string.
inline std::string WhyNotAllowed(const AttrSpec& spec, const AttrValue& value) {
  const Element length = {static_cast<int64_t>(value.size()), 0, ""};
  bool allowed = Within(spec.length_bounds, kTfOpsInt64, length);
  for (const Element& element : value) {
    const bool chosen = spec.choices.empty() || Contains(spec.choices, element.text);
    allowed &= chosen && Within(spec.bounds, spec.dtype, element);
  }
  if (allowed) return "";
  return Cat(spec.name, " is ", DescribeValue(spec, value), ", but ", DescribeBounds(spec));
}

inline float ParseReal(Scanner& scanner) {
  static const locale_t with_decimal_point = newlocale(LC_ALL_MASK, "C", nullptr);
  const size_t start = scanner.Column();
  const std::string text = scanner.TakeWhile(
      [](char c) { return IsWordCharacter(c) || c == '.' || c == '-' || c == '+'; });
  char* end;
  errno = 0;
  const float value = strtof_l(text.c_str(), &end, with_decimal_point);
  const bool is_out_of_range = errno == ERANGE || IsSubnormal(value);
  if (*end == 'f' && end != text.c_str()) ++end;  // As in 1e-5f.
  if (text.empty() || *end || value != value) throw SyntaxError{"expected a number", start};
  if (is_out_of_range) {
    throw SyntaxError{
        "this number does not fit in a float attribute, which holds 0, inf and magnitudes from "
        "1.2e-38 to 3.4e38. For a wider range, use a scalar input of the dtype double",
        start};
  }
  return value;
}

// TensorFlow writes a default string into Python source, where only plain ASCII survives.
inline std::string ParseString(Scanner& scanner) {
  const char quote = scanner.Peek();
  if (!scanner.Take("'") && !scanner.Take("\"")) scanner.Refuse("expected text in quotes");
  const std::string text =
      scanner.TakeWhile([&](char c) { return c != quote && c != '\\' && c >= ' ' && c <= '~'; });
  if (!scanner.TakeAdjacent(quote)) {
    scanner.Refuse("expected the closing quote; a string is printable ASCII with no backslash");
  }
  return text;
}

inline Element ParseElement(DType dtype, Scanner& scanner) {
  if (dtype == kTfOpsInt64) return {scanner.Integer(), 0, ""};
  if (dtype == kTfOpsFloat) return {0, ParseReal(scanner), ""};
  if (dtype == kTfOpsString) return {0, 0, ParseString(scanner)};
  if (scanner.Take("true")) return {1, 0, ""};
  if (scanner.Take("false")) return {0, 0, ""};
  scanner.Refuse("expected true or false");
}

inline std::vector<Bound> ParseBounds(DType dtype, Scanner& scanner) {
  std::vector<Bound> bounds;
  while (true) {
    const bool after_comma = !bounds.empty() && scanner.Take(",");
    std::string comparison;
    for (const char* candidate : {">=", "<=", "==", ">", "<"}) {
      if (comparison.empty() && scanner.Take(candidate)) comparison = candidate;
    }
    if (comparison.empty() && after_comma) scanner.Refuse("expected a bound, such as <= 10");
    if (comparison.empty()) return bounds;
    bounds.push_back({comparison, ParseElement(dtype, scanner)});
  }
}

inline void ParseElementType(const std::string& word, size_t column, Scanner& scanner,
                             AttrSpec& spec) {
  spec.dtype = word == "int"      ? kTfOpsInt64
               : word == "float"  ? kTfOpsFloat
               : word == "bool"   ? kTfOpsBool
               : word == "string" ? kTfOpsString
                                  : kTfOpsNoDType;
  if (spec.dtype == kTfOpsNoDType) {
    throw SyntaxError{
        "an attribute is int, float, bool, string, {'a', 'b'} or a list(...) of one of these. "
        "A dtype such as T needs no .Attr: it gets its types from .Cpu",
        column};
  }
  if (spec.dtype == kTfOpsInt64 || spec.dtype == kTfOpsFloat) {
    spec.bounds = ParseBounds(spec.dtype, scanner);
  }
}

inline void ParseType(Scanner& scanner, AttrSpec& spec) {
  const size_t column = scanner.Column();
  if (scanner.Take("{")) {
    if (IsLetter(scanner.Peek())) ParseElementType("", column, scanner, spec);
    spec.dtype = kTfOpsString;
    do {
      spec.choices.push_back(ParseString(scanner));
    } while (scanner.Take(","));
    return scanner.Expect("}");
  }
  const std::string word = scanner.Word("a type, such as int");
  if (word != "list" || spec.is_list) return ParseElementType(word, column, scanner, spec);
  spec.is_list = true;
  scanner.Expect("(");
  ParseType(scanner, spec);
  scanner.Expect(")");
  spec.length_bounds = ParseBounds(kTfOpsInt64, scanner);
}

inline AttrValue ParseValue(const AttrSpec& spec, Scanner& scanner) {
  if (!spec.is_list) return {ParseElement(spec.dtype, scanner)};
  AttrValue value;
  scanner.Expect("[");
  while (!scanner.Take("]")) {
    if (!value.empty() && !scanner.Take(",")) scanner.Refuse("expected \",\" or \"]\"");
    const size_t column = scanner.Column();
    value.push_back(ParseElement(spec.dtype, scanner));
    if (__builtin_isinf(value.back().real)) {
      throw SyntaxError{"TensorFlow cannot write infinity in a list's default", column};
    }
  }
  return value;
}

// Reads what follows "name:".
inline AttrSpec ParseAttrType(std::string name, Scanner& scanner) {
  AttrSpec spec;
  spec.name = name;
  ParseType(scanner, spec);
  if (scanner.Take("=")) {
    const size_t column = scanner.Column();
    spec.default_value = ParseValue(spec, scanner);
    const std::string problem = WhyNotAllowed(spec, *spec.default_value);
    if (!problem.empty()) throw SyntaxError{Cat("by default ", problem), column};
  }
  return spec;
}

}  // namespace tfops::internal
#pragma GCC visibility pop
