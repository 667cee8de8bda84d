// The core as one translation unit, which parses the standard headers once and so compiles in half
// the time. A host links this file; nothing in it knows any framework.

#include "call.cc"
#include "derivative.cc"
#include "errors.cc"
#include "help.cc"
#include "instance.cc"
#include "library.cc"
#include "lists.cc"
#include "shapes.cc"
#include "signature.cc"
