// Whether kernel functions fit their signature.

#ifndef TFOPS_RUNTIME_PARAMETERS_H_
#define TFOPS_RUNTIME_PARAMETERS_H_

#include <string>
#include <vector>

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// The op's kernels, each with the types that it gives the type variables. Refuses a mismatch.
std::vector<TypedKernel> MatchKernels(const Declaration& op, const Signature& signature);

// Why `value` would change on its way into a parameter by more than rounding, or nothing.
std::string NarrowingObjection(const AttrSpec& spec, const AttrValue& value, Parameter parameter);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_RUNTIME_PARAMETERS_H_
