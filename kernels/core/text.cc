#include "text.h"

#include <tfops/internal/exactly.h>

namespace tfops::internal {
namespace {

// Messages use the first name of each dtype.
constexpr struct {
  const char* name;
  DType dtype;
} kDTypeNames[] = {
    {"float", kTfOpsFloat},       {"float32", kTfOpsFloat},       {"double", kTfOpsDouble},
    {"float64", kTfOpsDouble},    {"half", kTfOpsHalf},           {"float16", kTfOpsHalf},
    {"bfloat16", kTfOpsBFloat16}, {"bool", kTfOpsBool},           {"int8", kTfOpsInt8},
    {"uint8", kTfOpsUInt8},       {"int16", kTfOpsInt16},         {"uint16", kTfOpsUInt16},
    {"int32", kTfOpsInt32},       {"uint32", kTfOpsUInt32},       {"int64", kTfOpsInt64},
    {"uint64", kTfOpsUInt64},     {"complex64", kTfOpsComplex64}, {"complex128", kTfOpsComplex128},
    {"string", kTfOpsString},
};

std::string TextOf(const Item& item) {
  switch (item.dtype) {
    case kTfOpsString:
      return item.length ? std::string(item.text, item.length) : "";
    case kTfOpsBool:
      return item.integer ? "true" : "false";
    case kTfOpsUInt64:
      return std::to_string(static_cast<uint64_t>(item.integer));
    case kTfOpsFloat:
    case kTfOpsHalf:
    case kTfOpsBFloat16:
      return Exactly(static_cast<float>(item.real));
    case kTfOpsDouble:
    case kTfOpsNoDType:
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
  return kTfOpsNoDType;
}

}  // namespace tfops::internal
