// Reads the one text that holds all of an exported node's attributes.
//
// shipping/export/nodes.py writes it, as in "T=float32; mode='max'; sizes=2,3;". A runtime's own
// attributes could not hold every value, and each runtime would need its own reader.

#pragma once

#include <map>

#include "../../core/core.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

class NodeAttributes {
 public:
  explicit NodeAttributes(std::string_view text) {
    for (Scanner scanner(text); scanner.Peek();) {
      const std::string name = scanner.TakeWhile(IsWordCharacter);
      if (!scanner.Take("=")) RefuseDamage();
      texts_[name] = scanner.TakeWhile([](char c) { return c != ';'; });
      if (!scanner.Take(";")) RefuseDamage();
    }
  }

  // Throws if the value is out of bounds.
  AttrValue ValueOf(const AttrSpec& spec) const try {
    AttrValue value;
    for (Scanner scanner(TextFor(spec.name)); scanner.Peek(); scanner.Take(",")) {
      value.push_back(ReadElement(spec.dtype, scanner));
    }
    if (!spec.is_list && value.size() != 1) RefuseDamage();
    const std::string problem = WhyNotAllowed(spec, value);
    if (!problem.empty()) throw std::invalid_argument(problem);
    return value;
  } catch (const SyntaxError&) {
    RefuseDamage();
  }

  DType DTypeOf(const TypeVariable& variable) const {
    const int position = FindNamed(kDTypeNames, TextFor(variable.name));
    if (position < 0) RefuseDamage();
    return kDTypeNames[position].dtype;
  }

 private:
  [[noreturn]] static void RefuseDamage() {
    ThrowInvalid(
        "the node's attributes are not as tfops.export wrote them. Export the model again");
  }

  const std::string& TextFor(const std::string& name) const {
    const auto found = texts_.find(name);
    if (found == texts_.end()) RefuseDamage();
    return found->second;
  }

  // Unlike a default in a signature, a value may be NaN, and a string may hold any bytes.
  static Element ReadElement(DType dtype, Scanner& scanner) {
    if (dtype == kTfOpsString) return {0, 0, WithoutEscapes(ParseString(scanner))};
    if (dtype == kTfOpsFloat && scanner.Take("nan")) return {0, __builtin_nanf(""), ""};
    return ParseElement(dtype, scanner);
  }

  // "%3B" stands for the byte 0x3B, as in a URL.
  static std::string WithoutEscapes(const std::string& text) {
    std::string bytes;
    for (size_t i = 0; i < text.size(); ++i) {
      const bool is_escape = text[i] == '%';
      bytes += is_escape ? std::strtol(text.substr(i + 1, 2).c_str(), nullptr, 16) : text[i];
      if (is_escape) i += 2;
    }
    return bytes;
  }

  std::map<std::string, std::string> texts_;
};

}  // namespace tfops::internal
#pragma GCC visibility pop
