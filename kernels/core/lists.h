// Lists of tensors. Their lengths are attributes, so they are written out once those are known.

#ifndef TFOPS_RUNTIME_LISTS_H_
#define TFOPS_RUNTIME_LISTS_H_

#include <optional>
#include <vector>

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// The signature with "maps: n * T[rows[i]]" as "maps[0]: T[rows[0]]", "maps[1]: T[rows[1]]" and so
// on, which is how TensorFlow numbers an op's tensors too. Nothing if it has no list.
std::optional<Signature> WriteOutLists(const Signature& signature,
                                       const std::vector<AttrValue>& attrs);

// Turns one argument for each tensor into one for each input and output. Returns their end.
Argument* GroupLists(const Signature& signature, const std::vector<AttrValue>& attrs,
                     Argument* tensors, Argument* grouped);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_RUNTIME_LISTS_H_
