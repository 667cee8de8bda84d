// Units of any cost, split by the timed Shard (cost = -1) or with a stated cost.

#include <tfops/op.h>

// Not inlined, so that both forms run the very same instructions.
__attribute__((noinline)) static void Iterate(const float* x, float* y, int64_t count,
                                              int64_t steps) {
  for (int64_t i = 0; i < count; ++i) {
    float value = x[i];
    for (int64_t step = 0; step < steps; ++step) value = value * 0.5f + 1;
    y[i] = value;
  }
}

void Spin(tfops::Context& ctx, tfops::In<float, 1> x, tfops::Out<float, 1> y, int64_t steps,
          int64_t cost) {
  const auto work = [&](int64_t start, int64_t limit) {
    Iterate(x.data() + start, y.data() + start, limit - start, steps);
  };
  cost < 0 ? ctx.Shard(x.size(), work) : ctx.Shard(x.size(), cost, work);
}

TFOPS_OP("Spin")
    .Input("x: float[units]")
    .Output("y: float[units]")
    .Attr("steps: int >= 0")
    .Attr("cost: int")
    .Cpu(Spin);
