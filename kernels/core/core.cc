// The core as one translation unit, which parses the standard headers once and so compiles in half
// the time. A host links this file; nothing in it knows any framework.

#include "attribute.cc"
#include "call.cc"
#include "dims.cc"
#include "errors.cc"
#include "expression.cc"
#include "help.cc"
#include "instance.cc"
#include "library.cc"
#include "lists.cc"
#include "parameters.cc"
#include "shapes.cc"
#include "shard.cc"
#include "signature.cc"
#include "tensor_spec.cc"
#include "text.cc"
