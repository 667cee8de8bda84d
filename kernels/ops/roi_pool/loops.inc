// The loops that arithmetic.cc compiles for each instruction set.
// N is the length of a vector, and K is how many are worked on together.

using namespace roi_pool;

#include "../common/channel_loops.inc"
#include "pool_loops.inc"
#include "row_loops.inc"
#include "scatter_loops.inc"
