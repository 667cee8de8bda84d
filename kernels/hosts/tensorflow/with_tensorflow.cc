// TensorFlow's headers take ten seconds to parse, so all that needs them compiles as one.

#include "call.inc"
#include "registration.inc"
#include "reloader.inc"
#include "shard.inc"
