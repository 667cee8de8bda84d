// Splits text at ASCII white space, and each word into the longest pieces that a vocabulary has.

#include <tfops/once.h>
#include <tfops/ragged.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

// Calls visit(part) for the text between each two separators.
template <class Visit>
void Split(std::string_view text, std::string_view separators, Visit visit) {
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(separators), text.size());
    visit(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

class Vocabulary {
 public:
  // Each line is a piece, whose id is its line number. "##" marks one that continues a word.
  Vocabulary(std::string_view lines, std::string_view unknown) {
    int32_t id = 0;
    Split(lines, "\n", [&](std::string_view piece) {
      const bool continues = piece.substr(0, 2) == "##";
      pieces_[continues].emplace(piece.substr(continues ? 2 : 0), id++);
      longest_ = std::max(longest_, piece.size());
    });
    if (!pieces_[0].count(unknown)) {
      throw std::invalid_argument("the vocabulary has no line " + std::string(unknown));
    }
    unknown_ = pieces_[0].at(unknown);
  }

  void Append(std::string_view word, std::vector<int32_t>& ids) const {
    const size_t before = ids.size();
    for (size_t start = 0, length; start < word.size(); start += length) {
      const auto& pieces = pieces_[start > 0];
      length = std::min(longest_, word.size() - start);
      while (length > 0 && !pieces.count(word.substr(start, length))) --length;
      if (length == 0) {
        ids.resize(before);
        return ids.push_back(unknown_);
      }
      ids.push_back(pieces.at(word.substr(start, length)));
    }
  }

 private:
  // The keys point into the attribute, which outlives this object.
  std::unordered_map<std::string_view, int32_t> pieces_[2];
  size_t longest_ = 0;
  int32_t unknown_;
};

void Wordpiece(tfops::Context& ctx, tfops::In<std::string_view, 1> texts,
               tfops::DynamicRaggedOut<int32_t, 2> ids,
               tfops::Once<Vocabulary, std::string_view, std::string_view> vocabulary) {
  std::vector<std::vector<int32_t>> found(texts.size());
  ctx.ShardUneven(texts.size(), [&](int64_t start, int64_t limit) {
    for (int64_t i = start; i < limit; ++i) {
      Split(texts(i), " \t\n\r\v\f", [&](auto word) { vocabulary->Append(word, found[i]); });
    }
  });
  const auto out = ids.Allocate([&](int64_t i) { return found[i].size(); });
  for (int64_t i = 0; i < out.rows(); ++i) {
    std::copy(found[i].begin(), found[i].end(), out.row(i).begin());
  }
}

TFOPS_OP("Wordpiece")
    .Input("texts: string[n]")
    .Output("ids: ragged int32[n, ?]")
    .Attr("vocabulary: string", "The text of the vocabulary file, so that a saved model has it")
    .Attr("unknown: string = '[UNK]'", "The piece for a word that cannot be split")
    .Cpu(Wordpiece);
