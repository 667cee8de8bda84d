// Helpers for messages and names.

#pragma once

#include <tfops/internal/dtypes.h>
#include <tfops/internal/exactly.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

inline std::string TextOf(const Item& item) {
  const DType dtype = item.dtype;
  if (dtype == kTfOpsString) return item.length ? std::string(item.text, item.length) : "";
  if (dtype == kTfOpsBool) return item.integer ? "true" : "false";
  if (dtype == kTfOpsUInt64) return std::to_string(static_cast<uint64_t>(item.integer));
  if (dtype == kTfOpsDouble || dtype == kTfOpsNoDType) return Exactly(item.real);
  const bool is_real = dtype == kTfOpsFloat || dtype == kTfOpsHalf || dtype == kTfOpsBFloat16;
  return is_real ? Exactly(static_cast<float>(item.real)) : std::to_string(item.integer);
}

__attribute__((noinline)) inline std::string Concatenate(const Item* items, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += TextOf(items[i]);
  return text;
}

template <class... Parts>
std::string Cat(const Parts&... parts) {
  const Item items[] = {ToItem(parts)...};
  return Concatenate(items, sizeof...(Parts));
}

template <class... Parts>
[[noreturn]] void ThrowInvalid(const Parts&... message) {
  throw std::invalid_argument(Cat(message...));
}

inline std::string Join(const std::vector<std::string>& parts, std::string_view separator = ", ") {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i ? separator : "").append(parts[i]);
  return text;
}

inline bool Contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// The position of the element with this name, or -1.
template <class Elements>
int FindNamed(const Elements& elements, std::string_view name) {
  int position = static_cast<int>(std::size(elements)) - 1;
  while (position >= 0 && elements[position].name != name) --position;
  return position;
}

// The length of the well-formed character at the start of `text`, or 0.
inline size_t Utf8Length(std::string_view text) {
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

// Python refuses text that is not UTF-8, so any other byte is read as Latin-1.
inline std::string AsUtf8(std::string_view text) {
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

// The spellings of TensorFlow's op definitions. Messages use the first name of each dtype.
inline constexpr struct DTypeName {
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

inline const char* NameOf(DType dtype) {
  for (const auto& entry : kDTypeNames) {
    if (entry.dtype == dtype) return entry.name;
  }
  return "?";
}

}  // namespace tfops::internal
#pragma GCC visibility pop
