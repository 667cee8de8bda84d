// Reads the text of one clause, token by token.

#pragma once

#include <cstdint>

#include "text.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Thrown for a mistake in a clause.
struct SyntaxError {
  std::string message;
  size_t column;
};

// The functions of <cctype> would depend on the locale.
inline bool IsDigit(char c) { return c >= '0' && c <= '9'; }
inline bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool IsLetter(char c) { return IsUpper(c) || (c >= 'a' && c <= 'z'); }
inline bool IsWordCharacter(char c) { return IsLetter(c) || IsDigit(c) || c == '_'; }
inline bool IsSpace(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  // Where the next token starts.
  size_t Column() {
    while (position_ < text_.size() && IsSpace(text_[position_])) ++position_;
    return position_;
  }

  char Peek() { return Column() < text_.size() ? text_[position_] : '\0'; }

  bool Take(std::string_view token) {
    if (text_.substr(Column(), token.size()) != token) return false;
    position_ += token.size();
    return true;
  }

  // Unlike Take, this skips no spaces.
  bool TakeAdjacent(char c) {
    return position_ < text_.size() && text_[position_] == c && ++position_;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Refuse(Cat("expected \"", token, "\""));
  }

  void ExpectEnd() {
    if (Column() < text_.size()) Refuse("expected the end of the text");
  }

  template <class Test>
  std::string TakeWhile(Test belongs) {
    const size_t start = position_;
    while (position_ < text_.size() && belongs(text_[position_])) ++position_;
    return std::string(text_.substr(start, position_ - start));
  }

  std::string Word(const char* what) {
    if (!IsLetter(Peek())) Refuse(Cat("expected ", what));
    return TakeWhile(IsWordCharacter);
  }

  // Reads "name:".
  std::string Label() {
    const std::string name = Word("a name");
    Expect(":");
    return name;
  }

  int64_t Integer() {
    const size_t start = Column();
    const int sign = Take("-") ? -1 : 1;
    if (!IsDigit(Peek())) Refuse("expected a whole number");
    int64_t value = 0;
    for (const char digit : TakeWhile([](char c) { return IsWordCharacter(c) || c == '.'; })) {
      if (!IsDigit(digit)) throw SyntaxError{"expected a whole number", start};
      if (__builtin_mul_overflow(value, 10, &value) ||
          __builtin_add_overflow(value, sign * (digit - '0'), &value)) {
        throw SyntaxError{"this number does not fit in 64 bits", start};
      }
    }
    return value;
  }

  // The text from `start` up to the next token.
  std::string Since(size_t start) const {
    size_t end = position_;
    while (end > start && IsSpace(text_[end - 1])) --end;
    return std::string(text_.substr(start, end - start));
  }

  [[noreturn]] void Refuse(std::string message) { throw SyntaxError{message, Column()}; }

 private:
  std::string_view text_;
  size_t position_ = 0;
};

}  // namespace tfops::internal
#pragma GCC visibility pop
