// The policy behind Context::Shard: whether work is worth threads, and how it is cut up.

#ifndef TFOPS_CORE_SHARD_H_
#define TFOPS_CORE_SHARD_H_

#include "call.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// If blocks fail, throws the error that a single thread would have met first.
void Shard(Call& call, const TfOpsWork& work);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_SHARD_H_
