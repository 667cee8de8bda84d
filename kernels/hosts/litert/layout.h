// LiteRT tells a delegate no version, so this looks at the values in its structs instead.

#pragma once

#include <algorithm>
#include <stdexcept>

#include "interface.h"

namespace tfops::internal::litert {
namespace {

// This follows no pointer, so it is safe whatever the tensor's real layout is.
bool LooksLikeTensor(const Tensor& tensor) {
  constexpr unsigned kAboveAnyEnumerator = 256;
  return static_cast<unsigned>(tensor.type) < kAboveAnyEnumerator &&
         static_cast<unsigned>(tensor.allocation) < kAboveAnyEnumerator &&
         (tensor.buffer_handle == kNoBufferHandle ||
          (tensor.delegate && tensor.buffer_handle >= 0));
}

void CheckLayout(const Context& context) {
  const Tensor* const begin = context.tensors;
  const Tensor* const end = begin + context.tensor_count;
  if (context.thread_count >= -1 && std::all_of(begin, end, LooksLikeTensor)) return;
  throw std::runtime_error(
      "this LiteRT's C interface is not the one that the library was built for. Use ai-edge-litert "
      "1.2 to 2.4, or export the model again with a later tf_custom_ops");
}

}  // namespace
}  // namespace tfops::internal::litert
