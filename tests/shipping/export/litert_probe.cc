// A delegate that reports, as an error, what it reads through the host's declarations of LiteRT.

#include <cstdlib>
#include <string>

#include "interface.h"
#include "layout.h"

using namespace tfops::internal::litert;

namespace {

Delegate probe;
std::string report;
int kernel;

void Note(const std::string& name, const std::string& value) {
  report += name + "=" + value + "\n";
}
void Note(const std::string& name, int64_t value) { Note(name, std::to_string(value)); }

void Note(const std::string& name, const Tensor& tensor) {
  std::string dims;
  for (const int dim : *tensor.dims) dims += std::to_string(dim) + " ";
  Note(name, dims + "of type " + std::to_string(static_cast<int>(tensor.type)) + " in " +
                 std::to_string(tensor.bytes) + " bytes");
}

void* Init(Context* context, const char* data, size_t) {
  const auto& partition = *reinterpret_cast<const Partition*>(data);
  Node* node;
  Registration* registration;
  context->GetNodeAndRegistration(context, *partition.node_indices->begin(), &node, &registration);
  Note("has its delegate", partition.delegate == &probe && probe.data == &report);
  Note("nodes", partition.node_indices->size);
  Note("code", registration->custom_name);
  Note("version", registration->version);
  Note("options", std::string(node->custom_options, node->custom_options_size));
  Note("input", context->tensors[node->inputs->begin()[0]]);
  const Tensor& constant = context->tensors[node->inputs->begin()[1]];
  Note("constant", constant);
  Note("is in the model", constant.allocation == Allocation::kInModel);
  Note("first value", *static_cast<const int*>(constant.data));
  return &kernel;
}

Status Prepare(Context* context, Node* node) {
  Tensor& output = context->tensors[*node->outputs->begin()];
  output.allocation = Allocation::kDynamic;
  output.data = nullptr;
  return Status::kOk;
}

Status Invoke(Context* context, Node* node) {
  Tensor& output = context->tensors[*node->outputs->begin()];
  auto* dims = static_cast<IntArray*>(malloc(2 * sizeof(int)));
  *dims = {1};
  *dims->begin() = 7;
  context->ResizeTensor(context, &output, dims);
  Note("output", output);
  Note("owns its output", output.delegate == &probe && output.data);
  Note("has its kernel", node->kernel == &kernel);
  Note("threads", context->thread_count);
  context->ReportError(context, "%s", report.c_str());
  return Status::kError;
}

Status Claim(Context* context, Delegate* delegate) try {
  CheckLayout(*context);
  Note("tensors", context->tensor_count);
  IntArray* plan;
  context->GetExecutionPlan(context, &plan);
  Node* node;
  Registration* found;
  context->GetNodeAndRegistration(context, *plan->begin(), &node, &found);
  Note("is custom", found->builtin_code == kCustomOp);
  Registration own = {};
  own.init = Init, own.prepare = Prepare, own.invoke = Invoke, own.custom_name = "probe";
  return context->ReplaceNodes(context, own, plan, delegate);
} catch (const std::exception& error) {
  context->ReportError(context, "%s", error.what());
  return Status::kError;
}

}  // namespace

extern "C" void* tflite_plugin_create_delegate() {
  probe.data = &report, probe.Prepare = Claim, probe.flags = kAllowsDynamicTensors;
  return &probe;
}

extern "C" void tflite_plugin_destroy_delegate(void*) {}
