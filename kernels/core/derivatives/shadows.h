// Copies of a call's tensors that hold recording numbers. They are real arrays, so that the
// author's pointers, std::copy and std::memcpy work on them.

#pragma once

#include <tfops/internal/context.h>

#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>

#include "../dtype_sizes.h"
#include "sums.h"

namespace tfops::internal {
namespace {

// Calls visit(V()) for the C++ type of a floating dtype.
template <class Visit>
void VisitDType(DType dtype, Visit visit) {
  if (dtype == kTfOpsFloat) visit(float());
  if (dtype == kTfOpsDouble) visit(double());
  if (dtype == kTfOpsHalf) visit(Float16());
  if (dtype == kTfOpsBFloat16) visit(BFloat16());
}

int64_t SizeOf(const Argument& tensor, const TfOpsParameter& parameter) {
  int64_t size = 1;
  for (int axis = 0; axis < parameter.rank; ++axis) size *= tensor.dims[axis];
  return size;
}

// Recording numbers of any type, and the gradient of each. Every such type starts with its id.
struct Weighted {
  Id& IdAt(size_t index) const { return *reinterpret_cast<Id*>(numbers + index * stride); }
  double WeightAt(size_t index) const {
    return is_double ? static_cast<const double*>(weights)[index]
                     : static_cast<const float*>(weights)[index];
  }

  char* numbers = nullptr;
  size_t size = 0, stride = 0;
  const void* weights = nullptr;
  bool is_double = false;
};

class Shadows {
 public:
  static constexpr int64_t kMaxElements = int64_t{1} << 31;

  Shadows(const TfOpsKernel& kernel, TfOpsCall& call, const Argument* arguments,
          const TfOpsDerivative& derivative)
      : call_(call),
        context_(&call),
        derivative_(derivative),
        arguments_(arguments, arguments + kernel.parameter_count) {
    for (int i = 0; i < kernel.parameter_count; ++i)
      ListTensors(kernel.parameters[i], arguments_[i]);
    for (size_t i = 0; i < inputs_.size(); ++i) NumberInput(inputs_[i], i);
    if (derivative.weights) JoinWeighted(narrow_, false), JoinWeighted(wide_, true);
    if (input_ids_end_ + narrow_.size + wide_.size > kMaxElements) {
      throw std::invalid_argument(
          "a gradient is derived for at most 2^31 elements of inputs and outputs. Split the batch");
    }
    for (size_t i = 0; i < inputs_.size(); ++i) CopyInput(inputs_[i], i);
    for (Tensor& output : outputs_) {
      // Row splits that come from an input keep their data, and any others are of a known size.
      const bool is_dynamic = output.parameter->role == kTfOpsDynamicOut;
      if (is_dynamic == (output.parameter->count == kTfOpsRowSplits)) PlaceOutput(output);
    }
  }

  const Argument* arguments() const { return arguments_.data(); }
  bool is_second_order() const { return derivative_.direction_count > 0; }

  // Inputs whose gradient is wanted have the ids below this.
  Id input_ids_end() const { return input_ids_end_; }
  const std::vector<Totals>& input_totals() const { return totals_; }

  // The outputs that have a gradient, by their precision. A tape watches only one of the two.
  const Weighted& watched() const { return narrow_.size ? narrow_ : wide_; }
  const Weighted* unwatched() const { return narrow_.size && wide_.size ? &wide_ : nullptr; }

  // The function may run several times, but the host allocates an output only once.
  Argument AllocateOutput(int number, const int64_t* sizes, int count) {
    const std::lock_guard lock(mutex_);
    Tensor& output = *std::find_if(outputs_.begin(), outputs_.end(),
                                   [&](const Tensor& other) { return other.number == number; });
    if (!output.chosen_sizes) {
      ThrowIfError(call_.host->allocate_output(&call_, number, sizes, count, &output.chosen));
      output.chosen_sizes.emplace(sizes, sizes + count);
      output.argument = &output.chosen;
      PlaceOutput(output);
    } else if (*output.chosen_sizes != std::vector(sizes, sizes + count)) {
      throw std::runtime_error("the function chose other sizes for the same inputs");
    }
    return output.chosen;
  }

  void ClearGradients() {
    for (const Totals& totals : totals_) {
      const size_t bytes = totals.is_double ? sizeof(double) : sizeof(float);
      context_.Shard(totals.end - totals.first, /*cost_per_unit=*/1, [&](int64_t from, int64_t to) {
        std::memset(static_cast<char*>(totals.data) + from * bytes, 0, (to - from) * bytes);
      });
    }
  }

  // The gradient of a 16-bit input is summed in float, and rounded once.
  void WriteGradients() {
    for (const Tensor& input : inputs_) {
      if (!input.float_sums) continue;
      VisitDType(input.parameter->dtype, [&](auto zero) {
        std::copy_n(input.float_sums, input.size, static_cast<decltype(zero)*>(input.result));
      });
    }
  }

  void WriteTangents() {
    const auto member =
        derivative_.direction_count == 1 ? &SecondOrder::tangent : &SecondOrder::tangent_of_tangent;
    for (const Tensor& output : outputs_) {
      if (!output.result) continue;
      if (!output.parameter->is_recorded) {
        std::memset(output.result, 0, output.size * BytesOf(output.parameter->dtype));
        continue;
      }
      VisitDType(output.parameter->dtype, [&](auto zero) {
        using V = decltype(zero);
        const auto* from = static_cast<recording::Recorded<V, SecondOrder>*>(output.argument->data);
        ForEach(output.size,
                [&](int64_t i) { static_cast<V*>(output.result)[i] = from[i].tfops_link.*member; });
      });
    }
  }

 private:
  struct Tensor {
    const TfOpsParameter* parameter;
    Argument* argument;
    int number;
    int64_t size = 0;
    void* result = nullptr;
    Id first_id = 0;                                        // Of an input whose gradient is wanted.
    float* float_sums = nullptr;                            // Of such an input, if it has 16 bits.
    char* place = nullptr;                                  // Of an output that has a gradient.
    std::optional<std::vector<int64_t>> chosen_sizes = {};  // Of an output with "?".
    Argument chosen = {};
  };

  void ListTensors(const TfOpsParameter& parameter, Argument& argument) {
    const bool is_value = parameter.role == kTfOpsValue;
    if (is_value && (parameter.count == kTfOpsList || argument.items)) return;  // An attribute.
    Argument* first = &argument;
    int64_t count = parameter.count != kTfOpsOptional || argument.name;
    if (parameter.count == kTfOpsList) {
      count = argument.dims[0];
      const auto* given = static_cast<const Argument*>(argument.data);
      argument.data = first = lists_.emplace_back(given, given + count).data();
    }
    for (Argument* tensor = first; tensor != first + count; ++tensor) {
      if (parameter.role != kTfOpsOut && parameter.role != kTfOpsDynamicOut) {
        inputs_.push_back({&parameter, tensor, -1, SizeOf(*tensor, parameter)});
      } else {
        outputs_.push_back({&parameter, tensor, tensor->output});
      }
    }
  }

  void NumberInput(Tensor& input, int number) {
    input.result = derivative_.weights ? derivative_.gradients[number] : nullptr;
    if (!input.parameter->is_recorded) return RequireConstant(input, number);
    if (!input.result || input.size == 0) return;
    input.first_id = input_ids_end_;
    input_ids_end_ += (input.size + kPageIds - 1) / kPageIds * kPageIds;
    const DType dtype = input.parameter->dtype;
    if (BytesOf(dtype) == 2) input.float_sums = Allocate<float>(input.size);
    totals_.push_back({input.first_id, static_cast<Id>(input.first_id + input.size),
                       input.float_sums ? input.float_sums : input.result, dtype == kTfOpsDouble});
  }

  // Forward mode gives zeros as the direction of every input that it does not watch.
  void RequireConstant(const Tensor& input, int number) const {
    bool is_constant = !input.result;
    for (int i = 0; i < derivative_.direction_count; ++i) {
      const auto* bytes = static_cast<const char*>(derivative_.directions[i][number]);
      if (!bytes) continue;
      is_constant &= std::all_of(bytes, bytes + input.size * BytesOf(input.parameter->dtype),
                                 [](char byte) { return byte == 0; });
    }
    if (is_constant) return;
    const std::string name = input.argument->name;
    throw std::invalid_argument(
        "the derivative with respect to " + name + " is needed, but the function takes " + name +
        " as plain numbers. Declare its elements as T or tfops::Like<T, float>, or pass "
        "tf.stop_gradient(" +
        name + ")");
  }

  void CopyInput(const Tensor& input, int number) {
    if (!input.parameter->is_recorded) return;
    VisitDType(input.parameter->dtype, [&](auto zero) {
      using V = decltype(zero);
      const Id first = input.first_id, step = first != 0;
      const auto along = [&](int which, int64_t i) -> double {
        const void* direction =
            which < derivative_.direction_count ? derivative_.directions[which][number] : nullptr;
        return direction ? static_cast<const V*>(direction)[i] : zero;
      };
      if (is_second_order()) {
        Copy<V>(input, [=](int64_t i) {
          return SecondOrder{0, static_cast<Id>(first + step * i), along(0, i), along(1, i), 0};
        });
      } else {
        Copy<V>(input, [=](int64_t i) { return FirstOrder{static_cast<Id>(first + step * i)}; });
      }
    });
  }

  template <class V, class MakeLink>
  void Copy(const Tensor& input, MakeLink link_at) {
    using Number = recording::Recorded<V, decltype(link_at(0))>;
    const auto* from = static_cast<const V*>(input.argument->data);
    Number* to = Allocate<Number>(input.size);
    ForEach(input.size, [=](int64_t i) { new (to + i) Number(from[i], link_at(i)); });
    input.argument->data = to;
  }

  // Lays outputs end to end, so that one comparison tells whether an address is in any of them.
  void JoinWeighted(Weighted& joined, bool is_double) {
    std::vector<Tensor*> members;
    for (Tensor& output : outputs_) {
      const TfOpsParameter& parameter = *output.parameter;
      if (!parameter.is_recorded || !derivative_.weights[output.number]) continue;
      if ((parameter.dtype == kTfOpsDouble) != is_double) continue;
      members.push_back(&output);
      joined.size += derivative_.weight_sizes[output.number];
    }
    if (joined.size == 0 || joined.size > kMaxElements) return;
    joined.is_double = is_double;
    joined.stride = BytesOfNumber(*members[0]->parameter);
    joined.numbers = Allocate<char>(joined.size * joined.stride);
    const bool is_usable = members.size() == 1 && BytesOf(members[0]->parameter->dtype) > 2;
    void* copies = is_usable ? nullptr : Allocate<char>(joined.size * (is_double ? 8 : 4));
    joined.weights = is_usable ? derivative_.weights[members[0]->number] : copies;
    size_t offset = 0;
    for (Tensor* output : members) {
      const int64_t size = derivative_.weight_sizes[output->number];
      output->place = joined.numbers + offset * joined.stride;
      VisitDType(output->parameter->dtype, [&](auto zero) {
        using V = decltype(zero);
        const auto* from = static_cast<const V*>(derivative_.weights[output->number]);
        if (copies) std::copy_n(from, size, static_cast<Wide<V>*>(copies) + offset);
      });
      offset += size;
    }
  }

  void PlaceOutput(Tensor& output) {
    output.size = SizeOf(*output.argument, *output.parameter);
    output.result = output.argument->data;
    output.argument->data = output.place
                                ? output.place
                                : Allocate<char>(output.size * BytesOfNumber(*output.parameter));
  }

  size_t BytesOfNumber(const TfOpsParameter& parameter) const {
    size_t bytes = BytesOf(parameter.dtype);
    if (!parameter.is_recorded) return bytes;
    VisitDType(parameter.dtype, [&](auto zero) {
      bytes = is_second_order() ? sizeof(recording::Recorded<decltype(zero), SecondOrder>)
                                : sizeof(recording::Recorded<decltype(zero), FirstOrder>);
    });
    return bytes;
  }

  template <class Function>
  void ForEach(int64_t size, Function function) const {
    context_.Shard(size, /*cost_per_unit=*/2, [function](int64_t start, int64_t limit) {
      for (int64_t i = start; i < limit; ++i) function(i);
    });
  }

  template <class T>
  T* Allocate(int64_t size) {
    const int64_t bytes = size * sizeof(T);
    return reinterpret_cast<T*>(memory_.emplace_back(&call_, &bytes).data());
  }

  TfOpsCall& call_;
  const Context context_;
  const TfOpsDerivative& derivative_;
  std::vector<Argument> arguments_;
  std::deque<std::vector<Argument>> lists_;
  std::vector<Tensor> inputs_, outputs_;
  std::deque<Scratch<char, 1>> memory_;
  int64_t input_ids_end_ = kPageIds;
  std::vector<Totals> totals_;
  Weighted narrow_, wide_;
  std::mutex mutex_;
};

}  // namespace
}  // namespace tfops::internal
