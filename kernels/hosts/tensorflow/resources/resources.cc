// Locks the variables and states of one call, by the rules in TensorFlow's resource_var.h.

#include "resources.h"

#include <tfops/memory.h>

#include <cstring>

#include "live_state.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tfops::internal {
namespace {

class LockedResources final : public Resources {
 public:
  LockedResources(tf::OpKernelContext* context, const Instance& instance) : context_(context) {
    const std::vector<TensorSpec>& specs = instance.expanded().inputs;
    inputs.reserve(specs.size());
    for (size_t i = 0; i < specs.size(); ++i) {
      inputs.push_back({&context->input(i), context->input(i).data()});
      if (specs[i].IsResource()) LookUp(i, specs[i], instance.ParameterOf(i));
    }
    // Every op locks in the order of the mutexes' addresses, so that no two wait for each other.
    std::stable_sort(held_.begin(), held_.end(),
                     [](auto& a, auto& b) { return a.variable->mu() < b.variable->mu(); });
    for (size_t i = 1; i < held_.size(); ++i) {
      if (held_[i - 1].variable != held_[i].variable) continue;
      ThrowInvalid(held_[i - 1].spec->name, " and ", held_[i].spec->name, " are the same ",
                   NameOf(held_[i].spec->kind), ". Pass a separate one for each");
    }
    for (Held& held : held_) held.spec->kind == Kind::kState ? OpenState(held) : OpenVariable(held);
  }

 private:
  struct Held {
    int input;
    const TensorSpec* spec;
    const TfOpsParameter* parameter;
    tf::core::RefCountPtr<tf::Var> variable;
    std::unique_ptr<tf::mutex_lock> exclusive;
    std::unique_ptr<tf::tf_shared_lock> shared;
  };

  void LookUp(int input, const TensorSpec& spec, const TfOpsParameter& parameter) {
    const tf::Tensor& handle = context_->input(input);
    if (handle.NumElements() != 1) ThrowInvalid(spec.name, " must be one handle");
    Held& held = held_.emplace_back(Held{input, &spec, &parameter});
    const absl::Status status =
        tf::LookupResource(context_, handle.flat<tf::ResourceHandle>()(0), &held.variable);
    if (status.ok()) return;
    ThrowIfError(
        absl::FailedPreconditionError(Cat(spec.name,
                                          " is no initialised variable on the CPU. Create it under "
                                          "tf.device(\"CPU\"). ",
                                          std::string(status.message()))));
  }

  static tf::Tensor& ValueOf(const Held& held, tf::DataType dtype) {
    const std::string& name = held.spec->name;
    if (!held.variable->is_initialized) {
      ThrowIfError(absl::FailedPreconditionError(Cat(name, " has not been initialised")));
    }
    tf::Tensor& value = *held.variable->tensor();
    if (dtype == tf::DT_VARIANT && (value.dtype() != dtype || value.dims() != 0)) {
      ThrowInvalid(name, " must be a tfops.State");
    }
    if (value.dtype() != dtype) {
      ThrowInvalid(name, " is a variable of ", tf::DataTypeString(value.dtype()),
                   ", but must be one of ", tf::DataTypeString(dtype));
    }
    return value;
  }

  void OpenVariable(Held& held) {
    held.exclusive = std::make_unique<tf::mutex_lock>(*held.variable->mu());
    tf::Tensor& value = ValueOf(held, ToTensorFlow(held.parameter->dtype));
    // A tensor that was read from the variable shares its memory, and must keep its values.
    if (!value.RefCountIsOne() && value.NumElements() > 0) {
      tf::Tensor copy = Allocate(value);
      AdviseHugePages(copy.data(), copy.TotalBytes());
      std::memcpy(copy.data(), value.data(), value.TotalBytes());
      value = std::move(copy);
    }
    inputs[held.input] = {&value, value.data()};
  }

  void OpenState(Held& held) {
    const bool only_reads = held.parameter->role == kTfOpsConstState;
    if (only_reads) {
      held.shared = std::make_unique<tf::tf_shared_lock>(*held.variable->mu());
      if (TakeAsItIs(held, only_reads)) return;
      held.shared.reset();
    }
    held.exclusive = std::make_unique<tf::mutex_lock>(*held.variable->mu());
    if (TakeAsItIs(held, only_reads)) return;

    // The variable keeps its old value unless the new object is complete.
    tf::Tensor& value = *held.variable->tensor();
    tf::Tensor made = Allocate(value);
    try {
      LiveState live(value.scalar<tf::Variant>()(), held.parameter->state, held.spec->state_label);
      inputs[held.input].data = live.object();
      made.scalar<tf::Variant>()() = std::move(live);
    } catch (const std::invalid_argument& error) {
      ThrowInvalid(held.spec->name, " cannot be used, since ", error.what());
    }
    value = std::move(made);
  }

  // A state is copied on write too, so a checkpoint that has read it never sees half an update.
  bool TakeAsItIs(const Held& held, bool only_reads) {
    const tf::Tensor& value = ValueOf(held, tf::DT_VARIANT);
    const auto* live = value.scalar<tf::Variant>()().get<LiveState>();
    if (!live || !live->Is(held.parameter->state, held.spec->state_label)) return false;
    if (!only_reads && (!value.RefCountIsOne() || live->is_shared())) return false;
    inputs[held.input].data = live->object();
    return true;
  }

  tf::Tensor Allocate(const tf::Tensor& like) const {
    tf::AllocatorAttributes as_for_variables;
    as_for_variables.set_gpu_compatible(true);
    as_for_variables.set_nic_compatible(true);
    tf::Tensor tensor;
    ThrowIfError(context_->allocate_temp(like.dtype(), like.shape(), &tensor, as_for_variables));
    return tensor;
  }

  tf::OpKernelContext* const context_;
  std::vector<Held> held_;
};

}  // namespace

bool CanLockResources() { return true; }

std::unique_ptr<Resources> LockResources(tf::OpKernelContext* context, const Instance& instance) {
  return std::make_unique<LockedResources>(context, instance);
}

}  // namespace tfops::internal
