// An op that reports what its kernel sees of its device.

#include <tfops/isa.h>
#include <tfops/op_kernel.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tfops {
namespace {

namespace tf = ::tensorflow;

absl::Status ProbeShapes(tf::shape_inference::InferenceContext* c) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->Scalar());
  TF_RETURN_IF_ERROR(c->set_output("links", {c->Vector(c->UnknownDim())}));
  return c->set_output("shard_threads", {c->Vector(c->UnknownDim())});
}

// clang-format off
#define FOR_EACH_OUTPUT(DO)                                                                    \
  DO(device_name, string) DO(device_type, string) DO(memory_limit, int64) DO(numa_node, int32) \
  DO(bus_id, int32) DO(links, int32) DO(incarnation, uint64) DO(description, string)           \
  DO(worker_threads, int32) DO(eigen_threads, int32) DO(max_parallelism, int32)                \
  DO(gpu_stream, uint64) DO(isa, string) DO(thread, string) DO(shard_threads, string)
// clang-format on

#define AS_OUTPUT(name, dtype) .Output(#name ": " #dtype)
#define REGISTER_PROBE(op_name) \
  REGISTER_OP(op_name).Input("anchor: int32") FOR_EACH_OUTPUT(AS_OUTPUT).SetShapeFn(ProbeShapes)

// TensorFlow evaluates a stateless op with constant inputs early, on a device of its own.
REGISTER_PROBE("TfOps>DeviceProbe").SetIsStateful();
REGISTER_PROBE("TfOps>FoldableDeviceProbe");

template <class T, class Values>
absl::Status SetOutput(tf::OpKernelContext* context, const char* name, const tf::TensorShape& shape,
                       const Values& values) {
  tf::Tensor* tensor;
  TF_RETURN_IF_ERROR(context->allocate_output(name, shape, &tensor));
  std::copy(values.begin(), values.end(), tensor->flat<T>().data());
  return absl::OkStatus();
}

template <class T>
absl::Status SetScalar(tf::OpKernelContext* context, const char* name, T value) {
  return SetOutput<T>(context, name, {}, std::vector<T>{value});
}

template <class T>
absl::Status SetVector(tf::OpKernelContext* context, const char* name,
                       const std::vector<T>& values) {
  return SetOutput<T>(context, name, {static_cast<int64_t>(values.size())}, values);
}

tf::tstring ThreadName(tf::Env* env) {
  std::string name;
  return env->GetCurrentThreadName(&name) ? name : "";
}

absl::Status ReportAttributes(tf::OpKernelContext* context) {
  // Grappler on its own runs kernels on a bare DeviceBase, whose attributes() aborts.
  const auto* device = dynamic_cast<const tf::Device*>(context->device());
  const auto& attributes = device ? device->attributes() : tf::DeviceAttributes::default_instance();
  const tf::DeviceLocality& locality = attributes.locality();
  std::vector<int32_t> links;
  for (const auto& link : locality.links().link()) links.push_back(link.device_id());

  TF_RETURN_IF_ERROR(SetScalar<tf::tstring>(context, "device_name", attributes.name()));
  TF_RETURN_IF_ERROR(SetScalar<tf::tstring>(context, "device_type", attributes.device_type()));
  TF_RETURN_IF_ERROR(SetScalar<int64_t>(context, "memory_limit", attributes.memory_limit()));
  TF_RETURN_IF_ERROR(SetScalar<int32_t>(context, "numa_node", locality.numa_node()));
  TF_RETURN_IF_ERROR(SetScalar<int32_t>(context, "bus_id", locality.bus_id()));
  TF_RETURN_IF_ERROR(SetVector(context, "links", links));
  TF_RETURN_IF_ERROR(SetScalar<uint64_t>(context, "incarnation", attributes.incarnation()));
  return SetScalar<tf::tstring>(context, "description", attributes.physical_device_desc());
}

absl::Status ReportThreads(tf::OpKernelContext* context) {
  tf::DeviceBase* device = context->device();
  const auto* threads = device->tensorflow_cpu_worker_threads();
  const int eigen = device->has_eigen_cpu_device() ? device->eigen_cpu_device()->numThreads() : 0;

  constexpr int64_t kWorthAThread = 1'000'000;
  std::vector<tf::tstring> names(threads->num_threads);
  tf::Shard(threads->num_threads, threads->workers, names.size(), kWorthAThread,
            [&](int64_t start, int64_t limit) {
              std::fill(names.begin() + start, names.begin() + limit, ThreadName(context->env()));
            });

  const int cap = tf::GetPerThreadMaxParallelism();
  TF_RETURN_IF_ERROR(SetScalar<int32_t>(context, "worker_threads", threads->num_threads));
  TF_RETURN_IF_ERROR(SetScalar<int32_t>(context, "eigen_threads", eigen));
  TF_RETURN_IF_ERROR(SetScalar<int32_t>(context, "max_parallelism", cap));
  TF_RETURN_IF_ERROR(SetScalar(context, "thread", ThreadName(context->env())));
  return SetVector(context, "shard_threads", names);
}

class DeviceProbeOp : public NamedKernel {
 public:
  using NamedKernel::NamedKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES(context, !ChosenIsa().error, absl::InvalidArgumentError(ChosenIsa().error));
    OP_REQUIRES_OK(context, SetScalar<tf::tstring>(context, "isa", ChosenIsa().name));
    OP_REQUIRES_OK(context, ReportAttributes(context));
    OP_REQUIRES_OK(context, ReportThreads(context));
    const tf::DeviceContext* streams = context->op_device_context();
    const auto stream = reinterpret_cast<uintptr_t>(streams ? streams->stream() : nullptr);
    OP_REQUIRES_OK(context, SetScalar<uint64_t>(context, "gpu_stream", stream));
  }
};

// On an accelerator the kernel still runs on the host, and writes to the host's memory.
#define IN_HOST_MEMORY(name, dtype) .HostMemory(#name)
#define REGISTER_PROBE_KERNEL(op_name, device)                                           \
  REGISTER_KERNEL_BUILDER(                                                               \
      Name(op_name).Device(device).HostMemory("anchor") FOR_EACH_OUTPUT(IN_HOST_MEMORY), \
      DeviceProbeOp)

REGISTER_PROBE_KERNEL("TfOps>DeviceProbe", tf::DEVICE_CPU);
REGISTER_PROBE_KERNEL("TfOps>DeviceProbe", tf::DEVICE_DEFAULT);
REGISTER_PROBE_KERNEL("TfOps>FoldableDeviceProbe", tf::DEVICE_CPU);

}  // namespace
}  // namespace tfops
