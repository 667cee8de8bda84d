// LiteRT keeps a tensor of n strings in one block. It starts with int32 numbers: n, where in the
// block each string starts, and where the last one ends. The strings' bytes follow.

#pragma once

#include "tensors.h"

namespace tfops::internal::litert {
namespace {

int64_t HeaderBytes(int64_t count) { return sizeof(int32_t) * (count + 2); }

int32_t HeaderAt(const void* block, int64_t index) { return UnalignedAt<int32_t>(block, index); }

TfOpsText StringAt(const void* block, int64_t index) {
  const int32_t start = HeaderAt(block, index + 1), end = HeaderAt(block, index + 2);
  return {static_cast<const char*>(block) + start, static_cast<size_t>(end - start)};
}

// Resizing a string tensor does not resize its block, so the two can disagree.
bool HoldsAllItsStrings(const Tensor& tensor) {
  const int64_t count = CountElements(DimsOf(tensor)), bytes = tensor.bytes;
  if (count == 0) return true;
  if (!tensor.data || bytes < HeaderBytes(count) || HeaderAt(tensor.data, 0) != count) return false;
  int64_t previous = HeaderBytes(count);
  for (int64_t i = 1; i <= count + 1; ++i) {
    const int64_t offset = HeaderAt(tensor.data, i);
    if (offset < previous || offset > bytes) return false;
    previous = offset;
  }
  return true;
}

void WriteStrings(Context& context, Tensor& tensor, const Dims& dims,
                  const std::vector<std::string>& strings) {
  int64_t bytes = HeaderBytes(strings.size());
  for (const std::string& text : strings) bytes += text.size();
  if (bytes > INT32_MAX) ThrowInvalid("LiteRT cannot hold more than 2 GiB of strings in a tensor");

  // The application may have given LiteRT an allocator, so LiteRT has to allocate the block. It
  // does that only for numbers.
  tensor.type = Type::kUInt8;
  try {
    Resize(context, tensor, {bytes});
  } catch (...) {
    tensor.type = Type::kString;
    throw;
  }
  tensor.type = Type::kString;
  Resize(context, tensor, dims);

  auto* header = static_cast<int32_t*>(tensor.data);
  int32_t offset = HeaderBytes(strings.size());
  *header++ = strings.size();
  for (const std::string& text : strings) {
    *header++ = offset;
    offset += text.copy(static_cast<char*>(tensor.data) + offset, text.size());
  }
  *header = offset;
}

}  // namespace
}  // namespace tfops::internal::litert
