// Checks the parameters of kernel functions against their signature.

#ifndef TFOPS_CORE_PARAMETERS_H_
#define TFOPS_CORE_PARAMETERS_H_

#include <string>
#include <vector>

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Returns the op's kernels, each with its dtypes for the type variables. Refuses a mismatch.
std::vector<TypedKernel> MatchKernels(const TfOpsOp& op, const Signature& signature);

// Throws if a parameter of this dtype would change the attribute's value by more than rounding.
void CheckNotNarrowed(const AttrSpec& spec, const AttrValue& value, DType parameter);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_PARAMETERS_H_
