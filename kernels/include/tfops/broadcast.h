// Inputs that broadcast against one another, as in NumPy, without being copied.
//
//   void Add(tfops::Context&, tfops::Broadcast<float, 1> a, tfops::Broadcast<float, 1> b,
//            tfops::Out<float, 1> y) {
//     for (int64_t i = 0; i < y.size(); ++i) y(i) = a(i) + b(i);
//   }
//
//   TFOPS_OP("Plus").Input("a: broadcast float[...]").Input("b: broadcast float[...]")
//       .Output("y: float[...]").Cpu(Add);

#ifndef TFOPS_BROADCAST_H_
#define TFOPS_BROADCAST_H_

#include "op.h"

namespace tfops {

// An input that is indexed as if its leading "..." had the broadcast shape. It has no data(),
// because its elements are not laid out in that way.
template <class T, int Rank>
class Broadcast {
  static_assert(Rank >= 1, "a broadcast input has ... as its first dimension");

 public:
  TFOPS_INLINE Broadcast(In<T, Rank> own, const TfOpsBroadcast& map) : own_(own), map_(map) {}

  TFOPS_ANYWHERE int64_t dim(int axis) const {
    return axis == 0 || axis == -Rank ? map_.size : own_.dim(axis);
  }

  TFOPS_ANYWHERE int64_t size() const {
    int64_t product = 1;
    for (int axis = 0; axis < Rank; ++axis) product *= dim(axis);
    return product;
  }

  template <class... Indices>
  TFOPS_ANYWHERE const T& operator()(int64_t index, Indices... others) const {
    return own_(OwnIndex(index), others...);
  }

 private:
  TFOPS_ANYWHERE int64_t OwnIndex(int64_t index) const {
#ifdef TFOPS_DEBUG
    if (index < 0 || index >= map_.size) return index;  // The view then reports it.
#endif
    if (own_.dim(0) == map_.size) return index;
    int64_t own = 0;
    for (int i = 0; i < map_.run_count; ++i) {
      own += index / map_.runs[i].divisor % map_.runs[i].size * map_.runs[i].stride;
    }
    return own;
  }

  In<T, Rank> own_;
  TfOpsBroadcast map_;
};

#pragma GCC visibility push(hidden)
namespace internal {

template <class T, int Rank>
struct Binding<Broadcast<T, Rank>> {
  static constexpr TfOpsParameter kParameter = Describe<T>(kTfOpsBroadcastIn, Rank);
  static Broadcast<T, Rank> Make(TfOpsCall* call, const Argument& given) {
    return {Binding<In<T, Rank>>::Make(call, given), *given.broadcast};
  }
};

}  // namespace internal
#pragma GCC visibility pop
}  // namespace tfops

#endif  // TFOPS_BROADCAST_H_
