// TensorFlow's headers take ten seconds to parse, so all that needs them compiles as one.

#include "tf/call.inc"
#include "tf/registration.inc"
#include "tf/reloader.inc"
#include "tf/shard.inc"
