// Reads its inputs and writes its output once, and computes nothing. limit.py times it.

#include <tfops/op.h>

#include <cstdint>
#include <vector>

using Lines = tfops::In<uint8_t, 2>;  // A row is a cache line.
constexpr int64_t kLine = 64;

#define TFOPS_LOOPS "move_bytes_loops.inc"
#include <tfops/vectors.h>

void MoveBytes(tfops::Context& ctx, const std::vector<Lines>& inputs, tfops::Out<uint8_t, 2> output,
               int64_t lines, bool stream, int64_t /*count*/) {
  constexpr int64_t kLinesPerUnit = 64;
  for (const Lines& input : inputs) lines += input.dim(0);
  const int64_t units = 1 + lines / kLinesPerUnit;
  ctx.ShardUneven(units, [&](int64_t start, int64_t limit) {
    TFOPS_DISPATCH(MoveUnits)(inputs, output, start, limit, units, stream);
  });
}

TFOPS_OP("MoveBytes")
    .Input("inputs: count * uint8[n[i], 64]")
    .Output("output: uint8[lines, 64]")
    .Attr("lines: int >= 0")
    .Attr("stream: bool", "Whether the writes bypass the caches.")
    .Attr("count: int")
    .Cpu(MoveBytes);
