// An op that reports what its kernel sees of its device.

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

using Outputs = std::vector<std::pair<const char*, tf::Tensor>>;

template <class T>
tf::Tensor VectorOf(const std::vector<T>& values) {
  tf::Tensor tensor(tf::DataTypeToEnum<T>::value, {static_cast<int64_t>(values.size())});
  std::copy(values.begin(), values.end(), tensor.flat<T>().data());
  return tensor;
}

tf::tstring ThreadName(tf::Env* env) {
  std::string name;
  return env->GetCurrentThreadName(&name) ? name : "";
}

Outputs ReportDevice(tf::OpKernelContext* context) {
  // Grappler on its own runs kernels on a bare DeviceBase, whose attributes() aborts.
  const auto* device = dynamic_cast<const tf::Device*>(context->device());
  const auto& attributes = device ? device->attributes() : tf::DeviceAttributes::default_instance();
  const tf::DeviceLocality& locality = attributes.locality();
  std::vector<int32_t> links;
  for (const auto& link : locality.links().link()) links.push_back(link.device_id());
  const tf::DeviceContext* streams = context->op_device_context();

  return {{"device_name", tf::Tensor(tf::tstring(attributes.name()))},
          {"device_type", tf::Tensor(tf::tstring(attributes.device_type()))},
          {"memory_limit", tf::Tensor(attributes.memory_limit())},
          {"numa_node", tf::Tensor(locality.numa_node())},
          {"bus_id", tf::Tensor(locality.bus_id())},
          {"links", VectorOf(links)},
          {"incarnation", tf::Tensor(attributes.incarnation())},
          {"description", tf::Tensor(tf::tstring(attributes.physical_device_desc()))},
          {"gpu_stream",
           tf::Tensor(reinterpret_cast<uint64_t>(streams ? streams->stream() : nullptr))}};
}

Outputs ReportThreads(tf::OpKernelContext* context) {
  tf::DeviceBase* device = context->device();
  const auto* threads = device->tensorflow_cpu_worker_threads();
  const int eigen = device->has_eigen_cpu_device() ? device->eigen_cpu_device()->numThreads() : 0;

  constexpr int64_t kWorthAThread = 1'000'000;
  std::vector<tf::tstring> names(threads->num_threads);
  tf::Shard(threads->num_threads, threads->workers, names.size(), kWorthAThread,
            [&](int64_t start, int64_t limit) {
              std::fill(names.begin() + start, names.begin() + limit, ThreadName(context->env()));
            });

  return {{"worker_threads", tf::Tensor(threads->num_threads)},
          {"eigen_threads", tf::Tensor(eigen)},
          {"max_parallelism", tf::Tensor(tf::GetPerThreadMaxParallelism())},
          {"thread", tf::Tensor(ThreadName(context->env()))},
          {"shard_threads", VectorOf(names)}};
}

class DeviceProbeOp : public NamedKernel {
 public:
  using NamedKernel::NamedKernel;

  void Compute(tf::OpKernelContext* context) override {
    OP_REQUIRES(context, !ChosenIsa().error, absl::InvalidArgumentError(ChosenIsa().error));
    OP_REQUIRES_OK(context, context->set_output("isa", tf::Tensor(ChosenIsa().name)));
    for (const Outputs& outputs : {ReportDevice(context), ReportThreads(context)}) {
      for (const auto& [name, tensor] : outputs) {
        OP_REQUIRES_OK(context, context->set_output(name, tensor));
      }
    }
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
