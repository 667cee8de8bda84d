// The ONNX Runtime host. It makes each op an operator in the domain that the library's label names.

#include <list>

#include "kernel.h"

namespace tfops::internal {
namespace {

// The signature does the checking, so every operator takes any number of tensors of any type.
struct Operator : ort::CustomOp {
  explicit Operator(const Signature& signature)
      : ort::CustomOp{}, declared_name(signature.name), name(signature.name) {
    // An ONNX operator's name must be an identifier. The converter spells it in the same way.
    std::replace(name.begin(), name.end(), '>', '_');
    version = ort::kApiVersion;
    GetName = [](const CustomOp* op) { return static_cast<const Operator*>(op)->name.c_str(); };
    GetExecutionProviderType = [](const CustomOp*) { return "CPUExecutionProvider"; };
    GetInputTypeCount = GetOutputTypeCount = [](const CustomOp*) { return size_t{1}; };
    GetInputType = GetOutputType = [](const CustomOp*, size_t) { return ort::kAnyType; };
    GetInputCharacteristic = [](const CustomOp*, size_t) { return ort::kVariadic; };
    GetOutputCharacteristic = GetInputCharacteristic;
    GetInputMemoryType = [](const CustomOp*, size_t) { return ort::kDefaultMemory; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](const CustomOp*) { return 0; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](const CustomOp*) { return 0; };
    CreateKernelV2 = Create;
    KernelComputeV2 = Compute;
    KernelDestroy = [](void* kernel) { delete static_cast<OnnxKernel*>(kernel); };
  }

  static ort::Status* Create(const CustomOp* op, const ort::Api* api, const ort::KernelInfo* info,
                             void** kernel) {
    const std::string& op_name = static_cast<const Operator*>(op)->declared_name;
    try {
      *kernel = new OnnxKernel(*api, info, op_name);
      return nullptr;
    } catch (...) {
      return StatusOfException(*api, op_name);
    }
  }

  static ort::Status* Compute(void* created, ort::KernelContext* context) {
    OnnxKernel& kernel = *static_cast<OnnxKernel*>(created);
    try {
      OnnxCall call(kernel, context);
      kernel.node.Run(call);
      return nullptr;
    } catch (...) {
      return StatusOfException(kernel.api, kernel.op_name);
    }
  }

  const std::string& declared_name;
  std::string name;
};

// Sessions borrow a domain and its operators, and may outlive static objects when a process exits.
// So there is one domain for each copy of the runtime in the process, and it is never freed.
ort::Domain* DomainFor(const ort::Api& api) {
  static auto& operators = *new std::list<Operator>;
  static auto& domains = *new std::map<const ort::Api*, ort::Domain*>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = domains.find(&api); found != domains.end()) return found->second;
  const std::vector<const Signature*>& signatures = HostedOps();
  ort::Domain* domain;
  ThrowIfError(api, api.CreateCustomOpDomain(tfops_label, &domain));
  for (const Signature* signature : signatures) {
    ThrowIfError(api, api.CustomOpDomain_Add(domain, &operators.emplace_back(*signature)));
  }
  return domains[&api] = domain;
}

}  // namespace

// SessionOptions.register_custom_ops_library calls this.
extern "C" __attribute__((visibility("default"))) void* RegisterCustomOps(void* options,
                                                                          const void* api_base) {
  const auto& base = *static_cast<const ort::ApiBase*>(api_base);
  const ort::Api* api = base.GetApi(ort::kApiVersion);
  try {
    if (!api) {
      throw std::runtime_error(Cat("this library needs ONNX Runtime 1.", ort::kApiVersion,
                                   " or later, but this is ", base.GetVersionString()));
    }
    return api->AddCustomOpDomain(static_cast<ort::SessionOptions*>(options), DomainFor(*api));
  } catch (...) {
    return StatusOfException(*base.GetApi(1), tfops_label);  // Every version can report errors.
  }
}

}  // namespace tfops::internal
