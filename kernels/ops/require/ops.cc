// An assertion that also runs under XLA, which ignores TensorFlow's own Assert op.

#include <tfops/op.h>

#include <string>
#include <string_view>

namespace tfops {
namespace {

void Require(Context& ctx, bool holds, In<int64_t, 1> numbers, Out<int32_t, 0> zero,
             std::string_view message) {
  zero() = 0;
  if (holds) return;
  std::string text(message);
  for (const int64_t number : numbers) {
    const size_t place = text.find("{}");
    if (place != text.npos) text.replace(place, 2, std::to_string(number));
  }
  ctx.Require(false, text);
}

TFOPS_OP("TfOps>Require")
    .Doc("Fails with a message unless a condition holds.")
    .Input("holds: bool[]")
    .Input("numbers: int64[count]", "One for each {} in the message.")
    .Output("zero: int32[]", "Add it to the checked value, or the op may be pruned.")
    .Attr("message: string")
    .Cpu(Require);

}  // namespace
}  // namespace tfops
