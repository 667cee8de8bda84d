// One XLA kernel for any op. It compiles to a custom call, which runs the op's own CPU kernel.
// tf_custom_ops/runtime/xla.py registers it, op by op.

#include <dlfcn.h>

#include <fstream>

#include "output_shapes.h"
#include "tensorflow/compiler/tf2xla/shape_util.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/platform/statusor.h"

#if __has_include("xla/backends/cpu/runtime/custom_call_thunk.h")
#include "typed_target.h"
#else
#include "untyped_target.h"
#endif

namespace tfops::xla_bridge {
namespace {

// A process may have two bridges, and then the first one's handler runs the calls of both. So a
// change to DescribeCall, or to how a kernel is run, needs another number here.
constexpr char kTarget[] = "tfops_cpu_kernel_2";
const std::string kTargetError = RegisterTarget(kTarget);

class BridgeKernel : public tf::XlaOpKernel {
 public:
  BridgeKernel(tf::OpKernelConstruction* context, std::string refusal)
      : XlaOpKernel(context), refusal_(std::move(refusal)) {}

  void Compile(tf::XlaOpKernelContext* context) override {
    if (const absl::Status status = Lower(*context); !status.ok()) context->SetStatus(status);
  }

 private:
  absl::Status Lower(tf::XlaOpKernelContext& context) const {
    if (!refusal_.empty()) return Refusal(type_string(), refusal_);
    if (!kTargetError.empty()) {
      return Refusal(type_string(), "XLA refused the bridge's handler: ", kTargetError,
                     ". Call the op outside the compiled function.");
    }
    const tf::OpRegistrationData* op;
    TF_RETURN_IF_ERROR(tf::OpRegistry::Global()->LookUp(type_string(), &op));
    if (!op->shape_inference_fn) return Refusal(type_string(), "it has no shape function.");
    TF_ASSIGN_OR_RETURN(const Shapes inputs, InputShapes(context, op->op_def));
    TF_ASSIGN_OR_RETURN(const Shapes outputs, OutputShapes(context, *op, inputs));

    const std::string description = DescribeCall(def(), inputs, outputs);
    TF_RETURN_IF_ERROR(HostedKernel::For(description.data()).status());
    const std::vector<uint8_t> bytes(description.begin(), description.end());
    std::vector<xla::XlaOp> operands = {xla::ConstantR1<uint8_t>(context.builder(), bytes)};
    std::vector<xla::Shape> operand_shapes, result_shapes;
    TF_RETURN_IF_ERROR(
        AddRowMajor(tf::DT_UINT8, {static_cast<int64_t>(bytes.size())}, operand_shapes));
    for (int i = 0; i < num_inputs(); ++i) {
      operands.push_back(context.Input(i));
      TF_RETURN_IF_ERROR(AddRowMajor(input_type(i), inputs[i], operand_shapes));
    }
    for (int i = 0; i < num_outputs(); ++i) {
      TF_RETURN_IF_ERROR(AddRowMajor(output_type(i), outputs[i], result_shapes));
    }
    const xla::XlaOp call = xla::CustomCallWithLayout(
        context.builder(), kTarget, operands, xla::ShapeUtil::MakeTupleShape(result_shapes),
        operand_shapes, /*opaque=*/"", /*has_side_effect=*/false, /*output_operand_aliasing=*/{},
        /*literal=*/nullptr, xla::SCHEDULE_NONE, kApiVersion);
    for (int i = 0; i < num_outputs(); ++i) context.SetOutput(i, xla::GetTupleElement(call, i));
    return absl::OkStatus();
  }

  absl::StatusOr<Shapes> InputShapes(tf::XlaOpKernelContext& context, const tf::OpDef& op) const {
    Shapes shapes(num_inputs());
    for (int i = 0; i < num_inputs(); ++i) {
      TF_RETURN_IF_ERROR(CheckType(input_type(i)));
      TF_ASSIGN_OR_RETURN(const xla::Shape shape, context.InputXlaShape(i));
      if (!shape.is_static()) {  // The kernel would take XLA's padding for data.
        return Refusal(type_string(), "the shape of ", NameOf(context, op, /*is_input=*/true, i),
                       " depends on the data, as it does after tf.boolean_mask. Pad it to a fixed "
                       "size, or call the op outside the compiled function.");
      }
      TF_RETURN_IF_ERROR(tf::XLAShapeToTensorShape(shape, &shapes[i]));
    }
    return shapes;
  }

  absl::Status CheckType(tf::DataType dtype) const {
    if (tf::DataTypeCanUseMemcpy(dtype)) return absl::OkStatus();
    return Refusal(type_string(), "XLA cannot pass it a ", tf::DataTypeString(dtype), " tensor.");
  }

  absl::Status AddRowMajor(tf::DataType dtype, const tf::TensorShape& shape,
                           std::vector<xla::Shape>& shapes) const {
    TF_RETURN_IF_ERROR(CheckType(dtype));
    return tf::TensorShapeToXLAShape(dtype, shape, &shapes.emplace_back());
  }

  const std::string refusal_;
};

// REGISTER_XLA_OP cannot be used, because it has no effect once any op has run.
void Register(const std::string& op_name, std::string refusal) {
  tf::KernelDefBuilder definition(op_name.c_str());
  definition.Device(tf::DEVICE_CPU_XLA_JIT);
  RegisterNewKernel(definition.Build(), "tfops::BridgeKernel",
                    [refusal](auto* context) { return new BridgeKernel(context, refusal); });
}

// A saved model lists its ops beside this library, so that a bare tf.load_op_library is enough.
bool RegisterListedOps() {
  Dl_info self;
  if (!dladdr(kTarget, &self)) return false;
  std::ifstream listed(std::string(self.dli_fname) + ".ops");
  for (std::string op_name; listed >> op_name;) Register(op_name, "");
  return true;
}

const bool kHasRegistered = RegisterListedOps();

}  // namespace

#define TFOPS_EXPORT extern "C" __attribute__((visibility("default")))

TFOPS_EXPORT bool tfops_xla_has_shape_function(const char* op_name) {
  const tf::OpRegistrationData* op;
  return tf::OpRegistry::Global()->LookUp(op_name, &op).ok() && op->shape_inference_fn;
}

// If `refusal` is not empty, compiling the op fails with that reason.
TFOPS_EXPORT void tfops_xla_register(const char* op_name, const char* refusal) {
  Register(op_name, refusal);
}

TFOPS_EXPORT void tfops_xla_forget_kernels() { HostedKernel::ForgetAll(); }

}  // namespace tfops::xla_bridge
