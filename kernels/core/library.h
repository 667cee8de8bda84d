// Finds the ops of the library that this core is linked into.

#ifndef TFOPS_CORE_LIBRARY_H_
#define TFOPS_CORE_LIBRARY_H_

#include "signature.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Calls `visit` for each op, as soon as its static initializer has run. A host calls this once,
// from a static initializer of its own.
void VisitOps(void (*visit)(const TfOpsOp* op));

// Parses the op's clauses and matches its kernels to them. Throws std::invalid_argument, with a
// message that starts with the file and the line.
Signature ReadOp(const TfOpsOp& op);

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_CORE_LIBRARY_H_
