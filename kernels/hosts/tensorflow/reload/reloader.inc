// Opens an edited library with its registrations held back, then registers what Python asks for.

#include <atomic>
#include <string>
#include <vector>

#include "../registry.h"
#include "reloader.h"
#include "tensorflow/core/framework/common_shape_fns.h"

namespace tfops::reload {
namespace {

using Factory = tf::kernel_factory::OpKernelFactory;

struct HeldKernel {
  std::string definition, class_name;
  std::unique_ptr<Factory> factory;
};

struct Held {
  std::vector<tf::OpRegistrationData> ops;
  std::vector<HeldKernel> kernels;
  std::string error, reply;
};

Held* held = nullptr;  // Python runs one reload at a time.
thread_local bool holding = false;

// A shape function that forwards to the newest one. A later reload then swaps only a pointer, which
// is safe while other threads infer shapes.
struct LatestShapeFn {
  absl::Status operator()(tf::shape_inference::InferenceContext* context) const {
    const tf::OpShapeInferenceFn& function = *latest->load();
    return function ? function(context) : tf::shape_inference::UnknownShape(context);
  }
  std::atomic<const tf::OpShapeInferenceFn*>* latest;
};

// Old functions are never freed, since they may be running.
void ReplaceShapeFn(tf::OpShapeInferenceFn& registered, const tf::OpShapeInferenceFn& function) {
  const auto* kept = new tf::OpShapeInferenceFn(function);
  if (const auto* forwarder = registered.target<LatestShapeFn>()) {
    *forwarder->latest = kept;
  } else {
    registered.swap(*new tf::OpShapeInferenceFn(
        LatestShapeFn{new std::atomic<const tf::OpShapeInferenceFn*>(kept)}));
  }
}

const tf::KernelDef* NewKernelDef(Bytes serialized) {
  auto* parsed = new tf::KernelDef;  // The registrar deletes it.
  if (!parsed->ParseFromString(std::string(serialized.data, serialized.size))) parsed->Clear();
  return parsed;
}

}  // namespace

bool HoldOp(const void* op) {
  if (holding) held->ops.push_back(*static_cast<const tf::OpRegistrationData*>(op));
  return holding;
}

bool HoldOpBuilder(void* builder) {
  if (!holding) return false;
  const auto& wrapper = *static_cast<tf::register_op::OpDefBuilderWrapper*>(builder);
  const absl::Status status = wrapper.builder().Finalize(&held->ops.emplace_back());
  if (!status.ok()) held->error = std::string(status.message());
  return true;
}

bool HoldKernel(const void* definition, Text class_name, void* factory) {
  if (!holding) return false;
  const std::unique_ptr<const tf::KernelDef> owned(static_cast<const tf::KernelDef*>(definition));
  held->kernels.push_back({owned->SerializeAsString(),
                           std::string(class_name.data, class_name.size),
                           std::move(*static_cast<std::unique_ptr<Factory>*>(factory))});
  return true;
}

const char* Open(const char* path) {
  delete held;
  held = new Held;
  holding = true;
  if (!dlopen(path, RTLD_NOW | RTLD_LOCAL)) held->error = dlerror();
  holding = false;
  return held->error.empty() ? nullptr : held->error.c_str();
}

Bytes HeldOp(size_t index) {
  if (index >= held->ops.size()) return {nullptr, 0};
  held->reply = held->ops[index].op_def.SerializeAsString();
  return {held->reply.data(), held->reply.size()};
}

Bytes HeldKernelDef(size_t index) {
  if (index >= held->kernels.size()) return {nullptr, 0};
  return {held->kernels[index].definition.data(), held->kernels[index].definition.size()};
}

void RegisterOp(size_t index, const char* name) {
  tf::OpRegistrationData op = held->ops[index];
  op.op_def.set_name(name);
  if (const tf::OpRegistrationData* registered = tf::OpRegistry::Global()->LookUp(name)) {
    // The registry cannot replace an op. The cast is safe, since the object itself is not const.
    return ReplaceShapeFn(const_cast<tf::OpShapeInferenceFn&>(registered->shape_inference_fn),
                          op.shape_inference_fn);
  }
  RegisterNewOp(op);
}

void RegisterKernel(size_t index, Bytes definition) {
  auto& kernel = held->kernels[index];
  tf::kernel_factory::OpKernelRegistrar(NewKernelDef(definition), kernel.class_name,
                                        std::move(kernel.factory));
}

void RegisterRefusal(Bytes definition, const char* message) {
  const absl::Status refusal = absl::NotFoundError(message);
  RegisterNewKernel(NewKernelDef(definition), "tfops::RemovedKernel", [refusal](auto* context) {
    context->SetStatus(refusal);
    return nullptr;
  });
}

}  // namespace tfops::reload
