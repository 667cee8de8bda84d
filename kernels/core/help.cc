// Writes the text of an op's Python docstring.

#include "core.h"

namespace tfops::internal {
namespace {

// TensorFlow pastes the text into a raw, triple-quoted Python string, which three quotes would end.
std::string ForDocstring(const std::string& text) {
  std::string safe = AsUtf8(text);
  std::replace(safe.begin(), safe.end(), '\r', ' ');
  for (size_t at; (at = safe.find("\"\"\"")) != safe.npos;) safe.insert(at + 2, " ");
  return safe;
}

// Drops the blank lines around a raw string, and the indentation that its lines share.
std::vector<std::string> LinesOf(const std::string& text) {
  std::vector<std::string> lines(1);
  for (const char c : text) c == '\n' ? void(lines.emplace_back()) : lines.back().push_back(c);
  size_t shared = text.size();
  for (size_t i = 0; i < lines.size(); ++i) {
    lines[i].erase(lines[i].find_last_not_of(" \t") + 1);
    if (i > 0) shared = std::min(shared, lines[i].find_first_not_of(" \t"));
  }
  std::vector<std::string> kept;
  for (size_t i = 0; i < lines.size(); ++i) {
    lines[i].erase(0, i > 0 ? shared : lines[i].find_first_not_of(" \t"));
    if (!lines[i].empty() || !kept.empty()) kept.push_back(lines[i]);
  }
  while (!kept.empty() && kept.back().empty()) kept.pop_back();
  return kept;
}

std::string WithDoc(const std::string& facts, const std::string& doc) {
  const std::string text = Join(LinesOf(ForDocstring(doc)), "\n");
  if (text.empty() || facts.empty()) return text + facts;
  return Cat(text, IsWordCharacter(text.back()) ? ". " : " ", facts);
}

}  // namespace

Help HelpFor(const Signature& signature) {
  std::vector<std::string> lines = LinesOf(ForDocstring(signature.doc));
  if (lines.empty()) lines.push_back(Cat("The op ", signature.name, "."));
  const std::string summary = lines[0];
  do {
    lines.erase(lines.begin());
  } while (!lines.empty() && lines[0].empty());

  std::vector<std::string> sentences, conditions;
  for (const auto& [expression, words, dim] : signature.rules) {
    if (dim >= 0) {
      sentences.push_back(Cat("`", signature.dims[dim], " = ", expression.text, "`",
                              words.empty() ? "" : " is ", words, "."));
    } else {
      conditions.push_back(expression.text);
    }
  }
  if (!conditions.empty())
    sentences.push_back(Cat("Requires `", Join(conditions, "` and `"), "`."));
  if (signature.is_batched) {
    sentences.push_back("It is `.Batched()`: each index of `...` is computed by itself.");
  }
  if (signature.IsDerived()) sentences.push_back("Its gradient is derived from its C++ code.");
  for (const std::string& sentence : sentences)
    lines.push_back(Cat(lines.empty() ? "" : "\n", sentence));
  return {summary, ForDocstring(Join(lines, "\n"))};
}

std::string HelpFor(const Signature& signature, const TensorSpec& tensor) {
  if (tensor.kind == Kind::kRowSplits) return "The row splits of the tensor before it.";
  if (tensor.kind == Kind::kState) {
    return WithDoc(Cat("Pass a `tfops.State`, for a `", tensor.state_label, "`."),
                   tensor.clause->doc);
  }
  if (tensor.kind == Kind::kRandom) {
    return WithDoc(
        "Pass it by keyword. None or an int acts as in `tf.random.uniform`. With two integers, as "
        "in `tf.random.stateless_uniform`, each call gives the same result.",
        tensor.clause->doc);
  }
  const bool is_list = tensor.length_attr >= 0 && !signature.IsOptional(tensor);
  std::string facts =
      Cat(is_list ? "The shape of each is `" : "Its shape is `", tensor.shape_text, "`.");
  if (tensor.kind == Kind::kRagged) facts += " It is a `tf.RaggedTensor`.";
  if (tensor.kind == Kind::kVariable) facts += " Pass a `tf.Variable`, which the op may update.";
  if (tensor.kind == Kind::kBroadcast) facts += " Its leading dimensions broadcast.";
  if (tensor.only_if) facts += Cat(" It is empty unless `", tensor.only_if->text, "`.");
  if (is_list) {
    const AttrSpec& length = signature.attrs[tensor.length_attr];
    facts += Cat(" The length is `", length.name, "`. ", HelpFor(length));
  } else if (tensor.length_attr >= 0) {
    facts += tensor.clause->kind == kTfOpsInput
                 ? " It is optional: pass one tensor or None, and a list only to the raw op."
                 : " The list is empty if the optional input is not given.";
  }
  return WithDoc(ForDocstring(facts), tensor.clause->doc);
}

std::string HelpFor(const AttrSpec& attr) {
  // TensorFlow lists the choices itself.
  AttrSpec bounded = attr;
  bounded.choices.clear();
  std::string bounds = DescribeBounds(bounded);
  if (!bounds.empty())
    bounds = Cat(static_cast<char>(bounds[0] - 'a' + 'A'), bounds.substr(1), ".");
  return WithDoc(bounds, attr.clause ? attr.clause->doc : "");
}

}  // namespace tfops::internal
