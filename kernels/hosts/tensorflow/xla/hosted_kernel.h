// An op's ordinary CPU kernel, run on XLA's buffers.

#pragma once

#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "buffers.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/lib/strings/proto_serialization.h"
#include "tensorflow/core/public/version.h"

namespace tfops::xla_bridge {
namespace {

using Shapes = std::vector<tf::TensorShape>;

constexpr char kInputShapes[] = "_tfops_input_shapes", kOutputShapes[] = "_tfops_output_shapes";

// The first operand of each custom call: a length, and then the node with its shapes. An address
// cannot be used, since XLA can keep a compiled program for another process.
std::string DescribeCall(tf::NodeDef node, const Shapes& inputs, const Shapes& outputs) {
  tf::AddNodeAttr(kInputShapes, inputs, &node);
  tf::AddNodeAttr(kOutputShapes, outputs, &node);
  node.clear_device();
  node.clear_experimental_debug_info();
  std::string text;
  tf::SerializeToStringDeterministic(node, &text);
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

// A kernel may keep a Tensor after its call, but XLA's buffers last only for the call. So only this
// package's kernel classes, such as the one behind every TFOPS_OP, use those buffers directly. Any
// other kernel gets copies.
bool KeepsNoTensor(const tf::NodeDef& node) {
  std::string class_name;
  return tf::FindKernelDef(tf::DEVICE_CPU, node, nullptr, &class_name).ok() &&
         absl::StartsWith(class_name, "tfops::");
}

class HostedKernel {
 public:
  static absl::StatusOr<std::shared_ptr<const HostedKernel>> For(const void* description) {
    uint64_t length;
    std::memcpy(&length, description, sizeof length);
    const std::string_view text(static_cast<const char*>(description) + sizeof length, length);

    const std::lock_guard lock(mutex_);
    if (const auto found = known_->find(text); found != known_->end()) return found->second;
    const auto made = std::make_shared<HostedKernel>();
    TF_RETURN_IF_ERROR(made->Create(text));
    return known_->emplace(text, made).first->second;
  }

  // Called after a reload, so that programs which are compiled already get the new code.
  static void ForgetAll() {
    const std::lock_guard lock(mutex_);
    known_->clear();
  }

  int num_inputs() const { return input_shapes_.size(); }
  int num_outputs() const { return output_shapes_.size(); }

  absl::Status Run(void* const* inputs, void* const* outputs) const {
    CallDevice device;
    std::vector<tf::Tensor> tensors;
    for (int i = 0; i < num_inputs(); ++i) {
      tensors.push_back(AsInput(kernel_->input_type(i), input_shapes_[i], inputs[i], may_borrow_));
      if (!tensors.back().IsInitialized()) {
        return absl::ResourceExhaustedError(absl::StrCat(op(), ": cannot copy input ", i));
      }
    }
    std::vector<tf::TensorValue> values;
    for (tf::Tensor& tensor : tensors) values.emplace_back(&tensor);
    const std::vector<tf::AllocatorAttributes> input_attributes(num_inputs());
    std::vector<tf::AllocatorAttributes> output_attributes(num_outputs());
    for (int i = 0; may_borrow_ && i < num_outputs(); ++i) {
      output_attributes[i] = device.AddOutput(outputs[i], OutputBytes(i));
    }
    std::function<void(std::function<void()>)> run_inline = [](auto task) { task(); };
    tf::CancellationManager cancellation;

    tf::OpKernelContext::Params params;
    params.op_kernel = kernel_.get();
    params.device = &device;
    params.inputs = values;
    params.input_alloc_attrs = input_attributes;
    params.output_attr_array = output_attributes.data();
    params.resource_manager = HostDevice().resource_manager();
    params.cancellation_manager = &cancellation;
    params.runner = &run_inline;
    tf::OpKernelContext context(&params, num_outputs());
    kernel_->Compute(&context);

    TF_RETURN_IF_ERROR(context.status());
    for (int i = 0; i < num_outputs(); ++i) {
      TF_RETURN_IF_ERROR(CopyOutput(i, context.mutable_output(i), outputs[i]));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Create(std::string_view text) {
    tf::NodeDef node;
    if (!node.ParseFromArray(text.data(), text.size())) {
      return absl::InternalError("XLA passed a damaged description of a custom op");
    }
    TF_RETURN_IF_ERROR(tf::GetNodeAttr(node, kInputShapes, &input_shapes_));
    TF_RETURN_IF_ERROR(tf::GetNodeAttr(node, kOutputShapes, &output_shapes_));
    absl::Status status;
    kernel_ = tf::CreateOpKernel(tf::DEVICE_CPU, &HostDevice(), HostDevice().GetAllocator({}), node,
                                 TF_GRAPH_DEF_VERSION, &status);
    may_borrow_ = KeepsNoTensor(node);
    return status;
  }

  absl::Status CopyOutput(int index, const tf::Tensor* output, void* buffer) const {
    if (!output) {
      return absl::InternalError(absl::StrCat(op(), " did not set its output ", index));
    }
    if (output->shape() != output_shapes_[index] ||
        output->dtype() != kernel_->output_type(index)) {
      return absl::InternalError(absl::StrCat(
          op(), " made its output ", index, " ", tf::DataTypeString(output->dtype()),
          output->shape().DebugString(), ", but XLA compiled it as ",
          tf::DataTypeString(kernel_->output_type(index)), output_shapes_[index].DebugString(),
          ". Its shape function is wrong, or has changed since the function was traced."));
    }
    if (output->data() != buffer && OutputBytes(index) > 0) {
      std::memcpy(buffer, output->data(), OutputBytes(index));
    }
    return absl::OkStatus();
  }

  size_t OutputBytes(int i) const { return BytesOf(kernel_->output_type(i), output_shapes_[i]); }
  const std::string& op() const { return kernel_->type_string(); }

  using Known = std::map<std::string, std::shared_ptr<const HostedKernel>, std::less<>>;
  static inline std::mutex mutex_;
  static inline Known* const known_ = new Known;  // Never freed: kernels may run during exit.

  std::unique_ptr<tf::OpKernel> kernel_;
  Shapes input_shapes_, output_shapes_;
  bool may_borrow_ = false;
};

}  // namespace
}  // namespace tfops::xla_bridge
