// Turning a batch's points into a plane for each of their numbers, and back. The compiler makes
// shuffles of the loops for a whole batch, since it knows their stride and their count.

// Fills the planes up to a whole vector with zeros.
template <int kEach, class From, class To>
void SplitPlanes(const From* __restrict points, int count, To (*__restrict planes)[kBatch]) {
  if (count == kBatch) {
    for (int i = 0; i < kBatch; ++i) {
      TFOPS_UNROLL
      for (int k = 0; k < kEach; ++k) planes[k][i] = points[i * kEach + k];
    }
    return;
  }
  for (int i = 0; i < count * kEach; ++i) planes[i % kEach][i / kEach] = points[i];
  for (int i = count; i % kLanes<float> != 0; ++i) {
    for (int k = 0; k < kEach; ++k) planes[k][i] = 0;
  }
}

template <int kEach, class From, class To>
void JoinPlanes(const From (*__restrict planes)[kBatch], int count, To* __restrict points) {
  if (count == kBatch) {
    for (int i = 0; i < kBatch; ++i) {
      TFOPS_UNROLL
      for (int k = 0; k < kEach; ++k) points[i * kEach + k] = planes[k][i];
    }
    return;
  }
  for (int i = 0; i < count * kEach; ++i) points[i] = planes[i % kEach][i / kEach];
}
