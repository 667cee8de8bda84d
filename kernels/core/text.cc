#include "text.h"

#include <tfops/internal/exactly.h>

#include <stdexcept>

namespace tfops::internal {
namespace {

// The first name of a type is the one that messages use.
constexpr struct {
  const char* name;
  DType dtype;
} kDTypeNames[] = {
    {"float", DType::kFloat},         {"float32", DType::kFloat},
    {"double", DType::kDouble},       {"float64", DType::kDouble},
    {"half", DType::kHalf},           {"float16", DType::kHalf},
    {"bfloat16", DType::kBFloat16},   {"bool", DType::kBool},
    {"int8", DType::kInt8},           {"uint8", DType::kUInt8},
    {"int16", DType::kInt16},         {"uint16", DType::kUInt16},
    {"int32", DType::kInt32},         {"uint32", DType::kUInt32},
    {"int64", DType::kInt64},         {"uint64", DType::kUInt64},
    {"complex64", DType::kComplex64}, {"complex128", DType::kComplex128},
    {"string", DType::kString},
};

std::string TextOf(const Item& item) {
  switch (item.dtype) {
    case DType::kString:
      return item.length ? std::string(item.text, item.length) : "";
    case DType::kBool:
      return item.integer ? "true" : "false";
    case DType::kUInt64:
      return std::to_string(static_cast<uint64_t>(item.integer));
    case DType::kFloat:
    case DType::kHalf:
    case DType::kBFloat16:
      return Exactly(static_cast<float>(item.real));
    case DType::kDouble:
    case DType::kNone:
      return Exactly(item.real);
    default:
      return std::to_string(item.integer);
  }
}

// The length of the well-formed character at the start of `text`, or 0.
size_t Utf8Length(std::string_view text) {
  const unsigned char lead = text[0];
  const size_t length = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (length < 2) return length;
  if (length > text.size() || lead > 0xf4) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3f);
  }
  const bool too_long = code < (length == 4 ? 0x10000u : length == 3 ? 0x800u : 0x80u);
  return too_long || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

}  // namespace

std::string Concatenate(const Item* items, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += TextOf(items[i]);
  return text;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i ? separator : "").append(parts[i]);
  return text;
}

std::string AsUtf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = Utf8Length(text);
    const unsigned char byte = text[0];
    if (length) {
      result += text.substr(0, length);
    } else {
      result += {static_cast<char>(0xc0 | byte >> 6), static_cast<char>(0x80 | (byte & 0x3f))};
    }
    text.remove_prefix(length ? length : 1);
  }
  return result;
}

const char* NameOf(DType dtype) {
  for (const auto& entry : kDTypeNames) {
    if (entry.dtype == dtype) return entry.name;
  }
  return "?";
}

DType DTypeNamed(std::string_view name) {
  for (const auto& entry : kDTypeNames) {
    if (entry.name == name) return entry.dtype;
  }
  return DType::kNone;
}

void Fail(const Item* parts, int part_count) {
  throw std::invalid_argument(Concatenate(parts, part_count));
}

void FailBounds(const char* name, const int64_t* dims, int rank, const char* access,
                const int64_t* index, int index_count) {
  const auto listed = [](const int64_t* values, int count) {
    std::vector<std::string> parts;
    for (int i = 0; i < count; ++i) parts.push_back(Cat(values[i]));
    return Join(parts);
  };
  std::string written = access;
  written.insert(written.size() - 1, listed(index, index_count));
  throw std::out_of_range(
      Cat(name, written, " is out of bounds: ", name, " is [", listed(dims, rank), "]"));
}

}  // namespace tfops::internal
