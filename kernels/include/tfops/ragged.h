// Tensors whose rows differ in length, which Python sees as tf.RaggedTensor.
//
//   void Repeat(tfops::Context&, tfops::In<int32_t, 1> counts,
//               tfops::DynamicRaggedOut<int32_t, 2> y) {
//     y.Allocate([&](int64_t row) { return counts(row); }).values().fill(7);
//   }
//
//   TFOPS_OP("Repeat").Input("counts: int32[n]").Output("y: ragged int32[n, ?]").Cpu(Repeat);

#ifndef TFOPS_RAGGED_H_
#define TFOPS_RAGGED_H_

#include "op.h"

namespace tfops {

// A view whose second dimension is ragged. The host has checked its row splits.
template <class T, int Rank>
class Ragged {
  static_assert(Rank >= 2, "a ragged tensor has at least 2 dimensions: its rows and their length");

 public:
  TFOPS_INLINE Ragged(const char* name, View<T, Rank - 1> values, In<int64_t, 1> row_splits)
      : name_(name), values_(values), row_splits_(row_splits) {}

  TFOPS_INLINE int64_t rows() const { return row_splits_.size() - 1; }
  TFOPS_INLINE int64_t length(int64_t row) const { return row_splits_(row + 1) - row_splits_(row); }

  TFOPS_INLINE View<T, Rank - 1> row(int64_t index) const {
    int64_t dims[Rank - 1] = {length(index)}, offset = row_splits_(index);
    for (int axis = 1; axis < Rank - 1; ++axis) offset *= dims[axis] = values_.dim(axis);
    return {name_, values_.data() + offset, dims};
  }

  template <class... Indices>
  TFOPS_INLINE T& operator()(int64_t index, Indices... others) const {
    return row(index)(others...);
  }

  // All rows end to end. Row i starts at row_splits()(i).
  TFOPS_INLINE View<T, Rank - 1> values() const { return values_; }
  TFOPS_INLINE In<int64_t, 1> row_splits() const { return row_splits_; }

 private:
  const char* name_;
  View<T, Rank - 1> values_;
  In<int64_t, 1> row_splits_;
};

template <class T, int Rank>
using RaggedIn = Ragged<const T, Rank>;

// An output whose rows are as long as those of an input. Write every element.
template <class T, int Rank>
using RaggedOut = Ragged<T, Rank>;

// An output with "?" for the length of its rows.
template <class T, int Rank>
class DynamicRaggedOut {
 public:
  TFOPS_INLINE DynamicRaggedOut(DynamicOut<T, Rank - 1> values, const char* name,
                                Out<int64_t, 1> row_splits)
      : values_(values), name_(name), row_splits_(row_splits) {}

  // Call this exactly once. It calls length_of(row) for each row, in order.
  template <class LengthOf>
  TFOPS_HIDDEN RaggedOut<T, Rank> Allocate(LengthOf length_of) const {
    static_assert(std::is_integral_v<std::decay_t<decltype(length_of(int64_t{}))>>,
                  "the length of a row is an integer");
    int64_t total = row_splits_(0) = 0;
    for (int64_t row = 0; row + 1 < row_splits_.size(); ++row) {
      const int64_t length = length_of(row);
      if (length < 0 || __builtin_add_overflow(total, length, &total)) {
        internal::FailWith("row ", row, " of ", name_, " cannot have the length ", length);
      }
      row_splits_(row + 1) = total;
    }
    return {name_, values_.Allocate(total), row_splits_};
  }

 private:
  DynamicOut<T, Rank - 1> values_;
  const char* name_;
  Out<int64_t, 1> row_splits_;
};

#pragma GCC visibility push(hidden)
namespace internal {

template <class T, int Rank>
constexpr bool kIsRagged<Ragged<T, Rank>> = true;
template <class T, int Rank>
constexpr bool kIsRagged<DynamicRaggedOut<T, Rank>> = true;

template <class Values>
struct RaggedBinding {
  static void Write(const ParameterWriter& writer) {
    TfOpsParameter values = Binding<Values>::kParameter;
    values.count = kTfOpsRagged;
    writer.Append(values);
    writer.Append(Describe<int64_t>(values.role, 1, kTfOpsRowSplits));
  }
};

template <class T, int Rank>
struct Binding<Ragged<T, Rank>> : RaggedBinding<View<T, Rank - 1>> {
  static Ragged<T, Rank> Make(TfOpsCall* call, const Argument& values) {
    return {values.name, Binding<View<T, Rank - 1>>::Make(call, values),
            Binding<In<int64_t, 1>>::Make(call, (&values)[1])};
  }
};

template <class T, int Rank>
struct Binding<DynamicRaggedOut<T, Rank>> : RaggedBinding<DynamicOut<T, Rank - 1>> {
  static DynamicRaggedOut<T, Rank> Make(TfOpsCall* call, const Argument& values) {
    return {{call, values.output}, values.name, Binding<Out<int64_t, 1>>::Make(call, (&values)[1])};
  }
};

}  // namespace internal
#pragma GCC visibility pop
}  // namespace tfops

#endif  // TFOPS_RAGGED_H_
