// The second op that a host defines for an op with a `derive` step.
//
// It takes the op's inputs and then a list of seeds. Each seed is either the weight of one output,
// which is its gradient, or the part of a direction that belongs to one input. With weights, the
// results have the shapes of inputs, and otherwise those of outputs. One op thus gives gradients,
// forward mode and both kinds of second derivative, and its own gradient is the same op again.

#pragma once

#include "instance.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

constexpr char kDerivativeSuffix[] = "TfopsDerivative";  // As in runtime/signatures.py.

// The attributes of one node. Tensors are numbered as a Call numbers them.
struct DerivativeRequest {
  std::vector<int64_t> seed_roles;    // 0 for a weight, and n for a part of direction n.
  std::vector<int64_t> seed_tensors;  // The output or the input that each seed belongs to.
  std::vector<int64_t> wanted;        // The input or the output that each result belongs to.

  bool IsReverse() const { return std::count(seed_roles.begin(), seed_roles.end(), 0) > 0; }
};

// Throws std::invalid_argument unless the request fits an expanded signature.
void CheckRequest(const DerivativeRequest& request, const Signature& expanded);

// `call` is a call of the second op. The request has been checked, and so have the dtypes.
void RunDerivative(Instance& instance, const DerivativeRequest& request, Call& call);

}  // namespace tfops::internal
#pragma GCC visibility pop
