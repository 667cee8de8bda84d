// What a host calls to find the ops of its library and define them. instance.h runs them.

#pragma once

#include <tfops/internal/errors.h>

#include "dims.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Calls `visit` for each op, as soon as its static initializer has run. A host calls this once,
// from a static initializer of its own.
void VisitOps(void (*visit)(const TfOpsOp* op));

// Parses the op's clauses and matches its kernels to them. Throws std::invalid_argument, with a
// message that starts with the file and the line.
Signature ReadOp(const TfOpsOp& op);

// The text of an op's Python docstring.
struct Help {
  std::string summary, description;
};

Help HelpFor(const Signature& signature);
std::string HelpFor(const Signature& signature, const TensorSpec& tensor);
std::string HelpFor(const AttrSpec& attr);

// A list's length is an attribute, so a list is expanded once the attributes are known. This
// turns "maps: n * T[rows[i]]" into "maps[0]: T[rows[0]]", "maps[1]: T[rows[1]]" and so on, which
// is how TensorFlow numbers an op's tensors too. Returns nothing if the signature has no list.
std::optional<Signature> ExpandLists(const Signature& signature,
                                     const std::vector<AttrValue>& attrs);

// Returns an element of an integer input, if it is known. It is only asked for one that exists.
using ValueReader = std::function<std::optional<int64_t>(int input, int64_t index)>;

struct Solution {
  std::vector<Shape> outputs;
  Groups groups;  // Those whose rank is known.
};

// Checks the shapes of the inputs, and works out those of the outputs. The shape function and the
// kernel both use this code, so they cannot disagree.
// Throws std::invalid_argument if what is known contradicts the signature.
Solution SolveShapes(const Signature& signature, const std::vector<AttrValue>& attrs,
                     const std::vector<Shape>& inputs, const ValueReader& read_value);

inline int64_t IntegerAt(const void* data, DType dtype, int64_t index) {
  return dtype == kTfOpsInt32 ? static_cast<const int32_t*>(data)[index]
                              : static_cast<const int64_t*>(data)[index];
}

// Errors inside the core and the hosts are exceptions. This one has a status code of its own.
struct StatusError : std::runtime_error {
  StatusError(TfOpsCode code, const std::string& message) : runtime_error(message), code(code) {}
  TfOpsCode code;
};

// Call this inside a catch block. Returns the code and the message that the exception stands for.
StatusError CurrentError();

}  // namespace tfops::internal
#pragma GCC visibility pop
