// tf.math.unsorted_segment_sum, written with tfops::ScatterAdd.

#include <tfops/reduce.h>

#include <algorithm>

void SegmentSum(tfops::Context& ctx, tfops::In<float, 2> x, tfops::In<int32_t, 1> ids,
                tfops::Out<float, 2> y, int64_t /*count*/) {
  ctx.Shard(y.size(), [&](int64_t start, int64_t limit) {
    std::fill(y.data() + start, y.data() + limit, 0.f);
  });
  tfops::ScatterAdd(
      ctx, y, ids.size(), [&](int64_t i) { return ids(i); },
      [&](int64_t i, int64_t column) { return x(i, column); });
}

TFOPS_OP("Benchmark>SegmentSum")
    .Input("x: float[n, ...]")
    .Input("ids: int32[n]")
    .Output("y: float[count, ...]")
    .Attr("count: int >= 0")
    .Cpu(SegmentSum);
