// The TfOpsHost table: it checks what a kernel asks for, and passes the request on to the Call.

#include <tfops/memory.h>

#include "instance.h"
#include "shard.h"

namespace tfops::internal {
namespace {

void CheckSizes(const std::string& name, const int64_t* sizes, int count) {
  for (int i = 0; i < count; ++i) {
    if (sizes[i] < 0) ThrowInvalid(name, " cannot have the size ", sizes[i]);
  }
}

// Returns one size for each "?" of the output, and records that of each "?name".
Dims ChooseSizes(Call& call, const TensorSpec& spec, const int64_t* sizes, int size_count) {
  const auto refuse_count = [&] {
    throw std::runtime_error(Cat(spec.name, ".Allocate takes one size for each ? in ",
                                 spec.shape_text, ", and was given ", size_count));
  };
  const std::lock_guard lock(call.mutex);
  auto& chosen = call.chosen_sizes;
  const int64_t* const end = sizes + size_count;
  Dims all;
  for (const Expression& dim : spec.dims) {
    if (!IsChosen(dim)) continue;
    const auto is_it = [&](const auto& entry) { return entry.first == dim.text; };
    const auto earlier = std::find_if(chosen.begin(), chosen.end(), is_it);
    const bool is_left_out = earlier != chosen.end() && size_count < spec.dynamic_count;
    if (!is_left_out && sizes == end) refuse_count();
    all.push_back(is_left_out ? earlier->second : *sizes++);
    if (earlier == chosen.end()) {
      if (dim.text != "?") chosen.emplace_back(dim.text, all.back());
    } else if (earlier->second != all.back()) {
      throw std::runtime_error(Cat(spec.name, ".Allocate was given ", all.back(), " for ", dim.text,
                                   ", which already has the size ", earlier->second));
    }
  }
  if (sizes != end) refuse_count();
  return all;
}

Argument AllocateDynamicOutput(Call& call, int output, const int64_t* sizes, int size_count) {
  const TensorSpec& spec = call.signature->outputs[output];
  if (call.IsOutputAllocated(output)) {
    throw std::runtime_error(Cat(spec.name, ".Allocate was called twice"));
  }
  CheckSizes(spec.name, sizes, size_count);
  const Dims chosen = ChooseSizes(call, spec, sizes, size_count);
  auto next = chosen.begin();
  Dims dims = *call.layout->outputs[output];
  for (int64_t& dim : dims) dim = dim == kUnknown ? *next++ : dim;
  CheckSize(spec.name, dims);
  Argument argument = ArgumentFor(spec, dims, call.layout->groups);
  argument.data = call.AllocateOutput(output, dims);
  return argument;
}

void* AllocateScratch(Call& call, const int64_t* dims, int rank, size_t element_bytes) {
  CheckSizes("scratch", dims, rank);
  int64_t bytes = element_bytes;
  bool overflows = false;
  for (int axis = 0; axis < rank; ++axis) {
    overflows |= __builtin_mul_overflow(bytes, dims[axis], &bytes);
  }
  if (bytes == 0 && !overflows) return nullptr;

  const bool cannot_fit = overflows || (!call.gpu && ExceedsHostMemory(bytes));
  void* data = cannot_fit ? nullptr : call.AllocateScratch(bytes);
  if (!data) {
    throw StatusError(kTfOpsResourceExhausted,
                      Cat("cannot allocate scratch of shape ", Describe(Dims(dims, dims + rank))));
  }
  if (!call.gpu) AdviseHugePages(data, bytes);
  return data;
}

void Defer(Call& call, TfOpsFinish finish, void* data) try {
  const std::lock_guard lock(call.mutex);
  call.deferred.emplace_back(finish, data);
} catch (...) {
  finish(&call, data, /*are_outputs_wanted=*/false);
  throw;
}

Call& AsCall(TfOpsCall* call) { return *static_cast<Call*>(call); }

constexpr TfOpsHost kHost = {
    sizeof(TfOpsHost),
    [](TfOpsCall* call, const TfOpsWork* work) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(Shard(AsCall(call), *work));
    },
    [](TfOpsCall* call) { return AsCall(call).CountThreads(); },
    [](TfOpsCall* call, const int64_t* dims, int rank, size_t bytes, void** data) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(*data = AllocateScratch(AsCall(call), dims, rank, bytes));
    },
    [](TfOpsCall* call, void* data) {
      if (data) AsCall(call).FreeScratch(data);
    },
    [](TfOpsCall* call, int output, const int64_t* sizes, int count, Argument* to) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(*to = AllocateDynamicOutput(AsCall(call), output, sizes, count));
    },
    [](TfOpsCall* call, const void* data, int64_t i) { return AsCall(call).ReadText(data, i); },
    [](TfOpsCall* call, void* data, int64_t index, TfOpsText text) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(AsCall(call).WriteText(data, index, text));
    },
    [](TfOpsCall* call, TfOpsFinish finish, void* data) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(Defer(AsCall(call), finish, data));
    },
};

}  // namespace

Call::Call() : TfOpsCall{&kHost, nullptr} {}

TfOpsStatus Call::Finish(bool are_outputs_wanted) {
  TfOpsStatus status = {};
  for (const auto& [finish, data] : deferred) {
    const TfOpsStatus result = finish(this, data, are_outputs_wanted && status.code == kTfOpsOk);
    if (status.code == kTfOpsOk) status = result;
  }
  return status;
}

}  // namespace tfops::internal
