// Lists of tensors. Their lengths are attributes, so a list is expanded once those are known.

#ifndef TFOPS_CORE_LISTS_H_
#define TFOPS_CORE_LISTS_H_

#include <optional>
#include <vector>

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Turns "maps: n * T[rows[i]]" into "maps[0]: T[rows[0]]", "maps[1]: T[rows[1]]" and so on, which
// is how TensorFlow numbers an op's tensors too. Returns nothing if the signature has no list.
std::optional<Signature> ExpandLists(const Signature& signature,
                                     const std::vector<AttrValue>& attrs);

// How many tensors an input or output stands for.
inline int64_t CountTensors(const TensorSpec& spec, const std::vector<AttrValue>& attrs) {
  return spec.length_attr < 0 ? 1 : attrs[spec.length_attr][0].integer;
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_LISTS_H_
