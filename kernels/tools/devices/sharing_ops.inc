// Ops that let a session, which has a device of its own, work on the eager context's resources.

REGISTER_OP("TfOps>OwningHandle")
    .Input("handle: resource")
    .Output("owning: resource")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::ScalarShape)
    .Doc("Returns a handle that points to the resource. A lookup table's handle only names it.");

REGISTER_OP("TfOps>AdoptVariable")
    .Input("owning: resource")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::NoOutputs)
    .Doc(R"(
Gives this device the variable under its handle's name, and ignores other resources.

AssignVariableOp and XLA find a variable by that name alone, and would otherwise create a new one.
)");

template <absl::Status (*Run)(tf::OpKernelContext*, const tf::ResourceHandle&)>
class HandleKernel : public NamedKernel {
 public:
  using NamedKernel::NamedKernel;

  void Compute(tf::OpKernelContext* context) final {
    OP_REQUIRES(context, context->input(0).NumElements() == 1,
                absl::InvalidArgumentError("the input must be a single handle"));
    OP_REQUIRES_OK(context, Run(context, context->input(0).flat<tf::ResourceHandle>()(0)));
  }
};

absl::Status OwningHandle(tf::OpKernelContext* context, const tf::ResourceHandle& handle) {
  // A mutex's ops find it by name too, but its class is private, so no other device can adopt it.
  if (handle.maybe_type_name().find("Mutex") != std::string::npos) {
    return absl::UnimplementedError("a tf.CriticalSection cannot be shared with a session");
  }
  tf::Tensor* output;
  TF_RETURN_IF_ERROR(context->allocate_output(0, {}, &output));
  tf::ResourceHandle& owning = output->scalar<tf::ResourceHandle>()() = handle;
  if (handle.IsRefCounting()) return absl::OkStatus();

  tf::ResourceBase* resource;  // The new handle takes over this reference.
  TF_RETURN_IF_ERROR(context->resource_manager()->Lookup(handle, &resource));
  owning = tf::ResourceHandle::MakeRefCountingHandle(resource, handle.device(),
                                                     handle.dtypes_and_shapes());
  owning.set_hash_code(handle.hash_code());
  owning.set_maybe_type_name(handle.maybe_type_name());
  return absl::OkStatus();
}

absl::Status AdoptVariable(tf::OpKernelContext* context, const tf::ResourceHandle& handle) {
  if (!handle.IsRefCounting() || !handle.ValidateType<tf::Var>().ok()) return absl::OkStatus();
  auto* variable = static_cast<tf::Var*>(handle.resource().get());
  variable->Ref();  // Create takes over this reference, even if it fails.
  const absl::Status status =
      context->resource_manager()->Create(handle.container(), handle.name(), variable);
  return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

REGISTER_KERNEL_BUILDER(Name("TfOps>OwningHandle").Device(tf::DEVICE_CPU),
                        HandleKernel<OwningHandle>);
REGISTER_KERNEL_BUILDER(Name("TfOps>AdoptVariable").Device(tf::DEVICE_CPU),
                        HandleKernel<AdoptVariable>);
