// A unit moves the same small share of every array, so that memory reads and writes at once.

constexpr int64_t kReadAhead = 8192;

// The byte at which this share of an array's lines ends.
template <class Array>
TFOPS_INLINE int64_t ByteAt(const Array& array, double share) {
  return static_cast<int64_t>(array.dim(0) * share) * kLine;
}

void MoveUnits(const std::vector<Lines>& inputs, Out<uint8_t, 2> output, int64_t start,
               int64_t limit, double units, bool stream) {
  constexpr int N = kVectorBytes;
  uint8_t* const to = output.data();
  Vector<uint8_t, N> seen = {};
  for (int64_t unit = start; unit < limit; ++unit) {
    const double done = unit / units, next = (unit + 1) / units;
    for (const Lines& input : inputs) {
      const uint8_t* const end = input.data() + ByteAt(input, next);
      for (const uint8_t* line = input.data() + ByteAt(input, done); line < end; line += kLine) {
        Prefetch<kLine>(line, kReadAhead);
        TFOPS_UNROLL
        for (int byte = 0; byte < kLine; byte += N) seen |= Load<N>(line + byte);
      }
    }
    const int64_t end = ByteAt(output, next);
    for (int64_t byte = ByteAt(output, done); byte < end; byte += N) {
      Store<N>(to + byte, seen, stream);
    }
  }
  FinishStreaming();
}
