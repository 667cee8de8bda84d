#include "overlap.h"

#define TFOPS_LOOPS "overlap_loops.inc"
#include <tfops/vectors.h>

namespace tfops::rotated {

int64_t FindNear(const Bounds& bounds, const BoundsColumns& others, int64_t begin, int64_t end,
                 int64_t* found) {
  return TFOPS_DISPATCH(FindNear)(bounds, others, begin, end, found);
}

void Overlaps(const Box& box, const Box* others, const int64_t* chosen, int64_t count,
              double* overlaps) {
  TFOPS_DISPATCH(Overlaps)(box, others, chosen, count, overlaps);
}

}  // namespace tfops::rotated
