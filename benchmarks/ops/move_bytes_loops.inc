// A core reaches its highest bandwidth with several streams of reads and writes at once. So every
// array is cut into kStreams pieces, and a unit moves a short run of each piece.

constexpr int64_t kStreams = 4;
constexpr int64_t kReadAhead = 2048;

// The byte at which a run starts, if an array is cut into `runs` of whole lines.
template <class Array>
TFOPS_INLINE int64_t StartOf(const Array& array, int64_t run, int64_t runs) {
  return array.dim(0) * run / runs * kLine;
}

void MoveUnits(const std::vector<Lines>& inputs, Out<uint8_t, 2> output, int64_t start,
               int64_t limit, int64_t units, bool stream) {
  constexpr int N = kVectorBytes;
  const int64_t runs = kStreams * units;
  uint8_t* const to = output.data();
  Vector<uint8_t, N> seen = {};
  for (int64_t unit = start; unit < limit; ++unit) {
    for (int64_t run = unit; run < runs; run += units) {
      for (const Lines& input : inputs) {
        const int64_t end = StartOf(input, run + 1, runs);
        for (int64_t line = StartOf(input, run, runs); line < end; line += kLine) {
          Prefetch<kLine>(input.data() + line, kReadAhead);
          TFOPS_UNROLL
          for (int byte = 0; byte < kLine; byte += N) seen |= Load<N>(input.data() + line + byte);
        }
      }
      const int64_t end = StartOf(output, run + 1, runs);
      for (int64_t byte = StartOf(output, run, runs); byte < end; byte += N) {
        Store<N>(to + byte, seen, stream);
      }
    }
  }
  FinishStreaming();
}
