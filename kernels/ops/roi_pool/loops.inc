// The loops that arithmetic.cc compiles for each instruction set.
// Vectors run across channels: N is their length, and K is how many are worked on together.

using namespace roi_pool;

#include "pool_loops.inc"
#include "scatter_loops.inc"
