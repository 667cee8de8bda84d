// Runs one custom node of a LiteRT model.

#pragma once

#include "../common/node.h"
#include "string_tensors.h"
#include "thread_pool.h"

namespace tfops::internal::litert {
namespace {

// A node's tensors, as indices into its context's. LiteRT may move the tensors themselves.
struct Connections {
  static constexpr int kUnused = -1;  // For an output that nothing reads, and that has no memory.
  std::vector<int> inputs, outputs;
};

class LiteRtCall final : public HostedCall {
 public:
  LiteRtCall(Context& context, const Connections& connections, ThreadPool& pool)
      : context_(context),
        connections_(connections),
        pool_(pool),
        inputs_(connections.inputs.size()),
        outputs_(connections.outputs.size()) {
    for (size_t i = 0; i < inputs_.size(); ++i) Read(Input(i), inputs_[i]);
  }

  int InputRank(int input) const override { return Input(input).dims->size; }
  int64_t InputDim(int input, int axis) const override { return Input(input).dims->begin()[axis]; }
  void* InputData(int input) const override { return inputs_[input].data; }

  bool IsOutputWanted(int output) const override {
    return connections_.outputs[output] != Connections::kUnused;
  }
  bool IsOutputAllocated(int output) const override { return outputs_[output].dims.has_value(); }

  TfOpsText ReadText(const void* data, int64_t index) const override {
    const Elements& elements = *static_cast<const Elements*>(data);
    if (elements.string_block) return StringAt(elements.string_block, index);
    return {elements.strings[index].data(), elements.strings[index].size()};
  }
  void WriteText(void* data, int64_t index, TfOpsText text) override {
    static_cast<Elements*>(data)->strings[index].assign(text.data, text.length);
  }

  // The size of a string tensor is known only when the kernel has finished.
  void WriteStringOutputs() {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!IsOutputWanted(i) || Output(i).type != Type::kString) continue;
      WriteStrings(context_, Output(i), *outputs_[i].dims, outputs_[i].strings);
    }
  }

 private:
  // What the kernel sees of one tensor. For strings, `data` points to this struct.
  struct Elements {
    void* data = nullptr;
    std::unique_ptr<void, void (*)(void*)> owned = {nullptr, free};
    const void* string_block = nullptr;  // An input's strings.
    std::vector<std::string> strings;    // An output's strings.
    Shape dims;                          // An output's, once it is allocated.
  };

  const Tensor& Input(int input) const { return context_.tensors[connections_.inputs[input]]; }
  Tensor& Output(int output) const { return context_.tensors[connections_.outputs[output]]; }

  void* AllocateOwned(Elements& elements, int64_t bytes) {
    elements.owned.reset(AllocateScratch(std::max<int64_t>(bytes, 1)));
    if (!elements.owned) throw std::bad_alloc();
    return elements.owned.get();
  }

  void Read(const Tensor& tensor, Elements& elements) {
    if (tensor.type == Type::kString) {
      elements.string_block = tensor.data;
      elements.data = &elements;
    } else if (reinterpret_cast<uintptr_t>(tensor.data) % BytesOf(DTypeOf(tensor)) == 0) {
      elements.data = tensor.data;
    } else {  // A model's constants may be aligned to as little as four bytes.
      elements.data = std::memcpy(AllocateOwned(elements, tensor.bytes), tensor.data, tensor.bytes);
    }
  }

  void* AllocateTensor(int output, const Dims& dims) override {
    const std::lock_guard lock(allocating_);
    Elements& elements = outputs_[output];
    const DType dtype = (*output_dtypes)[output];
    if (dtype == kTfOpsString) {
      elements.strings.resize(CountElements(dims));
      elements.data = &elements;
    } else if (!IsOutputWanted(output)) {
      elements.data = AllocateOwned(elements, CountElements(dims) * BytesOf(dtype));
    } else {
      Tensor& tensor = Output(output);
      if (tensor.allocation == Allocation::kDynamic) Resize(context_, tensor, dims);
      if (!HasDims(tensor, dims) || (tensor.bytes && !tensor.data)) {
        throw std::runtime_error(Cat("LiteRT has not allocated an output of shape ", Describe(dims),
                                     ". Call allocate_tensors after resizing an input"));
      }
      elements.data = tensor.data;
    }
    elements.dims = dims;
    return elements.data;
  }

  int CountRuntimeThreads() const override { return context_.thread_count; }
  void RunInParallel(int64_t count, const Task& task) override {
    pool_.Run(context_.thread_count, count, task);
  }

  Context& context_;
  const Connections& connections_;
  ThreadPool& pool_;
  std::vector<Elements> inputs_, outputs_;
  std::mutex allocating_;  // The blocks of a Shard may allocate outputs.
};

// Prepare and Invoke report failures by throwing.
class Kernel {
 public:
  Kernel(std::string_view op_name, const Node& original, ThreadPool& pool)
      : op_name_(op_name),
        attributes_(original.custom_options, original.custom_options_size),
        connections_{{original.inputs->begin(), original.inputs->end()},
                     {original.outputs->begin(), original.outputs->end()}},
        spares_(connections_.outputs.size()),
        pool_(pool) {}

  const std::string& op_name() const { return op_name_; }

  // LiteRT calls this whenever an input's shape has changed.
  void Prepare(Context& context, const Node& replacement) {
    if (!node_) node_.emplace(op_name_, attributes_);
    IntArray& used = *replacement.outputs;
    for (int& index : connections_.outputs) {
      if (!std::count(used.begin(), used.end(), index)) index = Connections::kUnused;
    }
    const Signature& signature = node_->expanded();
    const std::vector<int>& inputs = connections_.inputs;
    if (std::count(inputs.begin(), inputs.end(), Connections::kUnused))
      RefuseNode("lacks an input");
    CheckDTypes(context, inputs, signature.inputs, node_->input_dtypes());
    CheckDTypes(context, connections_.outputs, signature.outputs, node_->output_dtypes());
    const std::vector<Shape> shapes = KnownOutputShapes(context);
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (connections_.outputs[i] == Connections::kUnused) continue;
      Tensor& tensor = context.tensors[connections_.outputs[i]];
      const Shape& shape = shapes[i];
      if (!shape || std::count(shape->begin(), shape->end(), kUnknown)) MakeDynamic(tensor);
      if (tensor.allocation != Allocation::kDynamic) Resize(context, tensor, *shape);
    }
  }

  void Invoke(Context& context) {
    CheckStrings(context);
    GiveBackBuffers(context);
    // LiteRT prepares later nodes again only if a call that succeeds changes a shape. It would miss
    // a change that a failed call has already made, so the outputs first get another rank.
    if (std::exchange(has_failed_, true)) {
      ForEachDynamicOutput(context, [&](Tensor& tensor, SpareBuffer&) {
        Resize(context, tensor, Dims(tensor.dims->size + 1));
      });
    }
    LiteRtCall call(context, connections_, pool_);
    node_->Run(call);
    call.WriteStringOutputs();
    ForEachDynamicOutput(context, [](Tensor& tensor, auto& spare) { spare.TakeIfEmpty(tensor); });
    has_failed_ = false;
  }

  // Call this before deleting the kernel.
  void GiveBackBuffers(Context& context) {
    ForEachDynamicOutput(context, [](Tensor& tensor, auto& spare) { spare.GiveBack(tensor); });
  }

 private:
  [[noreturn]] static void RefuseNode(const std::string& problem) {
    ThrowInvalid("the model's node ", problem, ". Export the model again");
  }

  static void CheckDTypes(const Context& context, const std::vector<int>& indices,
                          const std::vector<TensorSpec>& specs, const std::vector<DType>& dtypes) {
    if (indices.size() != specs.size()) {
      RefuseNode(Cat("has ", indices.size(), " tensors where the op has ", specs.size()));
    }
    for (size_t i = 0; i < indices.size(); ++i) {
      if (indices[i] == Connections::kUnused) continue;
      const DType given = DTypeOf(context.tensors[indices[i]]);
      if (given == dtypes[i]) continue;
      RefuseNode(Cat("has ", given ? NameOf(given) : "an unknown dtype", " for ", specs[i].name,
                     ", which must be ", NameOf(dtypes[i])));
    }
  }

  void CheckStrings(const Context& context) const {
    for (size_t i = 0; i < connections_.inputs.size(); ++i) {
      const Tensor& tensor = context.tensors[connections_.inputs[i]];
      if (tensor.type != Type::kString || HoldsAllItsStrings(tensor)) continue;
      ThrowInvalid(node_->expanded().inputs[i].name, " is ", Describe(DimsOf(tensor)),
                   ", but does not hold that many strings. Set an input after resizing it");
    }
  }

  // Outputs with known shapes share LiteRT's arena, and later nodes can be prepared in advance.
  std::vector<Shape> KnownOutputShapes(const Context& context) const try {
    std::vector<Shape> inputs;
    for (const int index : connections_.inputs) inputs.push_back(DimsOf(context.tensors[index]));
    return node_->OutputShapes(inputs, [&](int input, int64_t index) -> std::optional<int64_t> {
      const Tensor& tensor = context.tensors[connections_.inputs[input]];
      if (!IsConstant(tensor)) return std::nullopt;
      if (tensor.type == Type::kInt32) return UnalignedAt<int32_t>(tensor.data, index);
      return UnalignedAt<int64_t>(tensor.data, index);
    });
  } catch (const std::invalid_argument&) {
    // Only Invoke may refuse shapes. LiteRT also prepares branches that it will not take, and
    // inputs that still have a 1 for each unknown dimension.
    return std::vector<Shape>(connections_.outputs.size());
  }

  template <class Visit>
  void ForEachDynamicOutput(Context& context, Visit visit) {
    for (size_t i = 0; i < connections_.outputs.size(); ++i) {
      if (connections_.outputs[i] == Connections::kUnused) continue;
      Tensor& tensor = context.tensors[connections_.outputs[i]];
      if (tensor.allocation == Allocation::kDynamic) visit(tensor, spares_[i]);
    }
  }

  const std::string op_name_, attributes_;
  Connections connections_;
  std::vector<SpareBuffer> spares_;  // By output.
  ThreadPool& pool_;
  std::optional<HostedNode> node_;
  bool has_failed_ = false;
};

}  // namespace
}  // namespace tfops::internal::litert
