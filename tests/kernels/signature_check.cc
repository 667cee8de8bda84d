// Parses signatures and solves their shapes, without TensorFlow. See test_signatures.py.
//
// Each line of input is one op, in fields that tabs separate. A field starts with a letter: i, o,
// a, r, b or d for a clause, and s for an input's shape. Attributes take their defaults.

#include <deque>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "../../kernels/core/core.h"

using namespace tfops::internal;

static std::string Solve(const std::string& line) {
  TfOpsOp op = {sizeof op, TFOPS_ABI_VERSION, "Op", "op.cc", 0, false, nullptr, nullptr};
  std::deque<std::string> texts;
  std::deque<TfOpsClause> clauses;
  const TfOpsClause** end = &op.clauses;
  std::vector<Shape> inputs;
  std::istringstream fields(line);
  for (std::string field; std::getline(fields, field, '\t');) {
    if (field[0] != 's') {
      const auto kind = static_cast<TfOpsClauseKind>(std::string("ioarb-d").find(field[0]));
      const char* text = texts.emplace_back(field).c_str();
      clauses.push_back({nullptr, kind, text + 1, kind == kTfOpsRequire ? "" : text,
                         static_cast<int>(texts.size())});
      *end = &clauses.back();
      end = &clauses.back().next;
    } else if (inputs.emplace_back(); field != "s*") {
      std::istringstream sizes(field.substr(1));
      inputs.back().emplace();
      for (int64_t size; sizes >> size;) inputs.back()->push_back(size);
    }
  }

  const Signature signature = ParseClauses(op);
  HelpFor(signature);
  std::vector<AttrValue> attrs;
  for (const AttrSpec& attr : signature.attrs) {
    HelpFor(attr);
    attrs.push_back(attr.default_value.value_or(AttrValue(1)));
  }
  inputs.resize(signature.inputs.size());
  std::string result = "ok";
  for (const Shape& shape :
       SolveShapes(signature, attrs, inputs, [](int, int64_t index) { return index; }).outputs) {
    result += " " + (shape ? Describe(*shape) : "*");
  }
  return result;
}

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << Solve(line) << '\0';
    } catch (const std::invalid_argument& error) {
      std::cout << "error " << error.what() << '\0';
    }
  }
}
