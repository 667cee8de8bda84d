// The loss of an RNN transducer (Graves, 2012), for batches of padded utterances. rnnt_loss.py runs
// and checks it.

#include <tfops/op.h>

#include <algorithm>
#include <cmath>
#include <limits>

template <class T>
T LogSumExp(const T* values, int64_t count) {
  // Any shift gives the same result, so this one needs no derivative.
  const auto largest = tfops::Value(*std::max_element(values, values + count));
  if (std::isinf(largest)) return largest;
  T sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += std::exp(values[i] - largest);
  return largest + std::log(sum);
}

template <class T>
void RnntLoss(tfops::Context& ctx, tfops::In<T, 4> logits, tfops::In<int32_t, 2> labels,
              tfops::In<int32_t, 1> frame_counts, tfops::In<int32_t, 1> label_counts,
              tfops::Out<T, 1> loss, int64_t blank) {
  const int64_t classes = logits.dim(3);
  const T never = -std::numeric_limits<T>::infinity();
  ctx.ShardUneven(loss.size(), [&](int64_t start, int64_t limit) {
    for (int64_t b = start; b < limit; ++b) {
      const int64_t frames = frame_counts(b), count = label_counts(b);
      ctx.Require(frames > 0 && frames <= logits.dim(1), "frame_counts[", b, "] is ", frames);
      ctx.Require(count >= 0 && count <= labels.dim(1), "label_counts[", b, "] is ", count);
      // The log-probability of starting the current frame with u labels emitted.
      const auto waiting = ctx.Scratch<T>(count + 1);
      waiting.fill(never);
      waiting(0) = 0;
      for (int64_t t = 0; t < frames; ++t) {
        T emitted = never;
        for (int64_t u = 0; u <= count; ++u) {
          const T ways[] = {waiting(u), emitted};
          const T here = LogSumExp(ways, 2) - LogSumExp(&logits(b, t, u, 0), classes);
          waiting(u) = here + logits(b, t, u, blank);
          if (u == count) break;
          const int32_t label = labels(b, u);
          ctx.Require(label >= 0 && label < classes && label != blank, "a label is ", label);
          emitted = here + logits(b, t, u, label);
        }
      }
      loss(b) = -waiting(count);
    }
  });
}

TFOPS_OP("RnntLoss")
    .Input("logits: T[batch, frames, most + 1, classes]")
    .Input("labels: int32[batch, most]")
    .Input("frame_counts: int32[batch]")
    .Input("label_counts: int32[batch]")
    .Output("loss: T[batch]")
    .Attr("blank: int >= 0 = 0")
    .Require("blank < classes")
    .Cpu(TFOPS_DIFFERENTIABLE(RnntLoss, float, double));
