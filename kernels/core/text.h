// Helpers for messages and names.

#ifndef TFOPS_CORE_TEXT_H_
#define TFOPS_CORE_TEXT_H_

#include <tfops/internal/dtypes.h>

#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(hidden)
namespace tfops::internal {

std::string Concatenate(const Item* items, size_t count);

template <class... Parts>
std::string Cat(const Parts&... parts) {
  const Item items[] = {ToItem(parts)...};
  return Concatenate(items, sizeof...(Parts));
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator = ", ");

inline bool Contains(const std::vector<std::string>& names, const std::string& name) {
  for (const std::string& other : names) {
    if (other == name) return true;
  }
  return false;
}

// The position of the element with this name, or -1.
template <class Named>
int FindNamed(const std::vector<Named>& elements, const std::string& name) {
  int position = static_cast<int>(elements.size()) - 1;
  while (position >= 0 && elements[position].name != name) --position;
  return position;
}

// Python refuses text that is not UTF-8, so any other byte is read as Latin-1.
std::string AsUtf8(std::string_view text);

// Both use the spellings of TensorFlow's op definitions. An unknown name gives kTfOpsNoDType.
const char* NameOf(DType dtype);
DType DTypeNamed(std::string_view name);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_TEXT_H_
