// The host for LiteRT: an external delegate, as load_delegate takes it. It claims the custom nodes
// whose code is "<label>.<op name>", and reads their attributes from their custom options.

#include "kernel.h"
#include "layout.h"

namespace tfops::internal::litert {
namespace {

// Runs one step for LiteRT, which must never see an exception.
template <class Step>
Status Guarded(Context* context, std::string_view subject, Step step) noexcept try {
  try {
    step();
    return Status::kOk;
  } catch (...) {
    constexpr int kLongestReport = 1000;  // LiteRT's Python binding cuts off a longer one.
    const std::string message = MessageOfException(subject) + "\n";
    for (size_t start = 0; start < message.size(); start += kLongestReport) {
      context->ReportError(context, "%.*s", kLongestReport, message.c_str() + start);
    }
    return Status::kError;
  }
} catch (...) {
  context->ReportError(context, "%s: out of memory\n", tfops_label);
  return Status::kError;
}

// LiteRT has reported the reason itself.
void ThrowUnlessOk(Status status) {
  if (status != Status::kOk) throw std::runtime_error("LiteRT did not hand over the custom nodes");
}

struct CustomNode {
  const Node* node;
  std::string_view op_name;  // It is empty if the node is not for this library.
};

CustomNode FindNode(Context* context, int index) {
  Node* node;
  Registration* registration;
  ThrowUnlessOk(context->GetNodeAndRegistration(context, index, &node, &registration));
  if (registration->builtin_code != kCustomOp || !registration->custom_name) return {};
  const std::string_view code = registration->custom_name;
  const std::string prefix = Cat(tfops_label, ".");
  if (code.substr(0, prefix.size()) != prefix) return {};
  return {node, code.substr(prefix.size())};
}

void* CreateKernel(Context* context, const char* data, size_t) {
  Kernel* kernel = nullptr;
  Guarded(context, tfops_label, [&] {
    const auto& partition = *reinterpret_cast<const Partition*>(data);
    const auto [node, op_name] = FindNode(context, *partition.node_indices->begin());
    kernel = new Kernel(op_name, *node, *static_cast<ThreadPool*>(partition.delegate->data));
  });
  return kernel;
}

Registration KernelRegistration() {
  Registration registration = {};
  registration.custom_name = tfops_label;
  registration.version = 1;
  registration.init = CreateKernel;
  registration.free = [](Context* context, void* data) {
    const std::unique_ptr<Kernel> kernel(static_cast<Kernel*>(data));
    if (kernel) kernel->GiveBackBuffers(*context);
  };
  registration.prepare = [](Context* context, Node* node) {
    auto* kernel = static_cast<Kernel*>(node->kernel);
    if (!kernel) return Status::kError;
    return Guarded(context, kernel->op_name(), [&] { kernel->Prepare(*context, *node); });
  };
  registration.invoke = [](Context* context, Node* node) {
    auto* kernel = static_cast<Kernel*>(node->kernel);
    return Guarded(context, kernel->op_name(), [&] { kernel->Invoke(*context); });
  };
  return registration;
}

// LiteRT calls this for each subgraph.
Status ClaimNodes(Context* context, Delegate* delegate) {
  return Guarded(context, tfops_label, [&] {
    CheckLayout(*context);
    IntArray* plan;
    ThrowUnlessOk(context->GetExecutionPlan(context, &plan));
    // Claimed together, neighbours would become one kernel, and LiteRT would not plan the tensors
    // between them.
    for (const int index : std::vector<int>(plan->begin(), plan->end())) {
      if (FindNode(context, index).op_name.empty()) continue;
      const struct {
        IntArray array;
        int element;
      } one = {{1}, index};
      ThrowUnlessOk(context->ReplaceNodes(context, KernelRegistration(), &one.array, delegate));
    }
  });
}

struct OwnDelegate : Delegate {
  OwnDelegate() : Delegate{} {
    data = &pool;
    Prepare = ClaimNodes;
    flags = kAllowsDynamicTensors;
  }

  ThreadPool pool;
};

Delegate* CreateDelegate(int option_count, void (*report_error)(const char*)) noexcept try {
  try {
    if (option_count) ThrowInvalid("it takes no options. Give num_threads to the interpreter");
    HostedOps();
    return new OwnDelegate;
  } catch (...) {
    if (report_error) report_error(MessageOfException(tfops_label).c_str());
    return nullptr;
  }
} catch (...) {
  return nullptr;
}

}  // namespace
}  // namespace tfops::internal::litert

namespace litert = tfops::internal::litert;

// Python passes the count as an int, and C++ as a size_t. An int reads both correctly.
extern "C" __attribute__((visibility("default"))) void* tflite_plugin_create_delegate(
    const char* const*, const char* const*, int option_count, void (*report_error)(const char*)) {
  return litert::CreateDelegate(option_count, report_error);
}

extern "C" __attribute__((visibility("default"))) void tflite_plugin_destroy_delegate(
    void* delegate) {
  delete static_cast<litert::OwnDelegate*>(static_cast<litert::Delegate*>(delegate));
}
