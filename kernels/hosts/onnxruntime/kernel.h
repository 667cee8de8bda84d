// One node of an ONNX model, and one run of it on the runtime's tensors and threads.

#pragma once

#include <sched.h>
#include <unistd.h>

#include <atomic>

#include "conversions.h"

namespace tfops::internal {
namespace {

// The C API does not tell the size of a session's thread pool, so this is an upper bound on the
// threads that are worth using. If the pool is smaller, each of its threads runs more blocks.
int CountProcessors() {
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof(allowed), &allowed) ? 0 : CPU_COUNT(&allowed);
  // A program may pin its own thread to one processor, and the pool's threads to others.
  return count > 1 ? count : sysconf(_SC_NPROCESSORS_ONLN);
}

std::string ReadAttributes(const ort::Api& api, const ort::KernelInfo* info) {
  size_t size = 0;  // It counts the terminating zero.
  ThrowIfError(api, api.KernelInfoGetAttribute_string(info, "attributes", nullptr, &size));
  std::string text(size, '\0');
  ThrowIfError(api, api.KernelInfoGetAttribute_string(info, "attributes", text.data(), &size));
  text.pop_back();
  return text;
}

struct OnnxKernel {
  OnnxKernel(const ort::Api& api, const ort::KernelInfo* info, const std::string& op_name)
      : api(api), op_name(op_name), node(op_name, ReadAttributes(api, info)) {
    size_t inputs = 0, outputs = 0;
    ThrowIfError(api, api.KernelInfo_GetInputCount(info, &inputs));
    ThrowIfError(api, api.KernelInfo_GetOutputCount(info, &outputs));
    CheckCount("inputs", inputs, node.input_dtypes().size());
    CheckCount("outputs", outputs, node.output_dtypes().size());
    for (size_t i = 0; i < outputs; ++i) {
      size_t size = 0;
      ThrowIfError(api, api.KernelInfo_GetOutputName(info, i, nullptr, &size));
      is_output_wanted.push_back(size > 1);  // ONNX leaves an output out by giving it no name.
    }
  }

  static void CheckCount(const char* what, size_t given, size_t expected) {
    if (given == expected) return;
    ThrowInvalid("the model's node has ", given, " ", what, ", but the op has ", expected);
  }

  const ort::Api& api;
  const std::string& op_name;
  HostedNode node;
  std::vector<bool> is_output_wanted;
  const int threads = CountProcessors();
};

class OnnxCall final : public HostedCall {
 public:
  OnnxCall(const OnnxKernel& kernel, ort::KernelContext* context)
      : kernel_(kernel),
        api_(kernel.api),
        context_(context),
        inputs_(kernel.node.input_dtypes().size()),
        outputs_(kernel.node.output_dtypes().size()) {
    for (size_t i = 0; i < inputs_.size(); ++i) ReadInput(i);
  }

  int InputRank(int input) const override { return inputs_[input].dims.size(); }
  int64_t InputDim(int input, int axis) const override { return inputs_[input].dims[axis]; }
  void* InputData(int input) const override { return inputs_[input].data; }

  bool IsOutputWanted(int output) const override { return kernel_.is_output_wanted[output]; }
  bool IsOutputAllocated(int output) const override { return outputs_[output].is_allocated; }

  TfOpsText ReadText(const void* data, int64_t index) const override {
    const Input& input = *static_cast<const Input*>(data);
    const size_t start = input.text_starts[index];
    return {input.text.data() + start, input.text_starts[index + 1] - start};
  }

  void WriteText(void* data, int64_t index, TfOpsText text) override {
    ort::Value* tensor = static_cast<Output*>(data)->tensor;
    if (!tensor) return;
    char* buffer;
    Check(api_.GetResizedStringTensorElementBuffer(tensor, index, text.length, &buffer));
    std::copy_n(text.data, text.length, buffer);
  }

 private:
  struct Input {
    Dims dims;
    void* data = nullptr;  // For strings, this points to the Input.
    std::string text;      // The runtime only hands out copies of strings, joined end to end.
    std::vector<size_t> text_starts;
  };

  struct Output {
    bool is_allocated = false;
    ort::Value* tensor = nullptr;  // Null if the model leaves the output out.
    std::unique_ptr<void, void (*)(void*)> discarded{nullptr, free};
  };

  void Check(ort::Status* status) const { ThrowIfError(api_, status); }

  void ReadInput(size_t index) {
    const std::string& name = kernel_.node.expanded().inputs[index].name;
    const DType dtype = kernel_.node.input_dtypes()[index];
    Input& input = inputs_[index];
    ort::Value* tensor = nullptr;
    Check(api_.KernelContext_GetInput(context_, index, &tensor));
    if (!tensor) ThrowInvalid("the model leaves out the input ", name);
    input.dims = CheckedDims(api_, tensor, name, dtype);
    if (dtype != kTfOpsString) return Check(api_.GetTensorMutableData(tensor, &input.data));

    input.data = &input;
    const size_t count = Product(input.dims.begin(), input.dims.end());
    if (count == 0) return;
    size_t length = 0;
    Check(api_.GetStringTensorDataLength(tensor, &length));
    input.text.resize(length);
    input.text_starts.resize(count + 1, length);
    Check(api_.GetStringTensorContent(tensor, input.text.data(), length, input.text_starts.data(),
                                      count));
  }

  void* AllocateTensor(int index, const Dims& dims) override {
    const std::lock_guard lock(allocating_);  // Blocks of a Shard may allocate "?" outputs.
    const DType dtype = kernel_.node.output_dtypes()[index];
    Output& output = outputs_[index];
    void* data = &output;
    if (IsOutputWanted(index)) {
      Check(
          api_.KernelContext_GetOutput(context_, index, dims.data(), dims.size(), &output.tensor));
      CheckedDims(api_, output.tensor, kernel_.node.expanded().outputs[index].name, dtype);
      if (dtype != kTfOpsString) Check(api_.GetTensorMutableData(output.tensor, &data));
    } else if (dtype != kTfOpsString) {
      const int64_t bytes = Product(dims.begin(), dims.end()) * BytesOf(dtype);
      output.discarded.reset(data = AllocateScratch(std::max<int64_t>(bytes, 1)));
      if (!data) throw std::bad_alloc();
    }
    output.is_allocated = true;
    return data;
  }

  int CountRuntimeThreads() const override { return kernel_.threads; }

  // The pool may have more threads than Context::Threads promises, so only that many claim tasks.
  void RunInParallel(int64_t count, const std::function<void(int64_t)>& task) override {
    std::atomic<int64_t> next = 0;
    auto claim = [&] {
      for (int64_t i = next++; i < count; i = next++) task(i);
    };
    const auto run = [](void* closure, size_t) { (*static_cast<decltype(claim)*>(closure))(); };
    const size_t workers = std::min<int64_t>(count, kernel_.threads);
    Check(api_.KernelContext_ParallelFor(context_, +run, workers, /*batches=*/0, &claim));
  }

  const OnnxKernel& kernel_;
  const ort::Api& api_;
  ort::KernelContext* const context_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::mutex allocating_;
};

}  // namespace
}  // namespace tfops::internal
