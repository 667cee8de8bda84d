// The custom call's target, from TensorFlow 2.18 on: a handler of XLA's typed FFI.

#pragma once

#include "handler_registration.h"
#include "hosted_kernel.h"
#include "tensorflow/core/platform/threadpool.h"
#include "xla/xla_data.pb.h"

namespace tfops::xla_bridge {
namespace {

constexpr auto kApiVersion = xla::API_VERSION_TYPED_FFI;

// XLA carries on from whichever thread finished its last step, which is often one of the intra-op
// pool. A Shard there would wait for that pool: that costs a thread, and hangs once all wait. So
// such a call moves to this pool, which plays the role of TensorFlow's inter-op threads.
tf::thread::ThreadPool& Callers() {
  static auto* const pool =
      new tf::thread::ThreadPool(tf::Env::Default(), "tfops_xla_caller",
                                 HostDevice().tensorflow_cpu_worker_threads()->num_threads);
  return *pool;
}

bool IsOnWorkerThread() {
  return HostDevice().tensorflow_cpu_worker_threads()->workers->CurrentThreadId() >= 0;
}

std::vector<void*> DataOf(void** buffers, int64_t count) {
  std::vector<void*> data(count);
  for (int64_t i = 0; i < count; ++i) data[i] = static_cast<XLA_FFI_Buffer*>(buffers[i])->data;
  return data;
}

XLA_FFI_Error* Run(const std::vector<void*>& operands, const std::vector<void*>& results) {
  const auto kernel = HostedKernel::For(operands[0]);
  const absl::Status status =
      kernel.ok() ? (*kernel)->Run(operands.data() + 1, results.data()) : kernel.status();
  if (status.ok()) return nullptr;
  const std::string message(status.message());
  XLA_FFI_Error_Create_Args args{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message.c_str(),
                                 static_cast<XLA_FFI_Error_Code>(status.code())};
  return xla::ffi::GetXlaFfiApi()->XLA_FFI_Error_Create(&args);
}

void Finish(XLA_FFI_Future* future, XLA_FFI_Error* error) {
  XLA_FFI_Future_SetError_Args failed{XLA_FFI_Future_SetError_Args_STRUCT_SIZE, nullptr, future,
                                      error};
  XLA_FFI_Future_SetAvailable_Args done{XLA_FFI_Future_SetAvailable_Args_STRUCT_SIZE, nullptr,
                                        future};
  const XLA_FFI_Api* api = xla::ffi::GetXlaFfiApi();
  error ? api->XLA_FFI_Future_SetError(&failed) : api->XLA_FFI_Future_SetAvailable(&done);
}

XLA_FFI_Error* Handle(XLA_FFI_CallFrame* frame) {
  // Registering a handler calls it once, to ask for its version.
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)->metadata = {
        XLA_FFI_Metadata_STRUCT_SIZE,
        {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR}};
    return nullptr;
  }
  const std::vector<void*> operands = DataOf(frame->args.args, frame->args.size);
  const std::vector<void*> results = DataOf(frame->rets.rets, frame->rets.size);
  if (!IsOnWorkerThread()) return Run(operands, results);

  XLA_FFI_Future_Create_Args created{XLA_FFI_Future_Create_Args_STRUCT_SIZE};
  if (XLA_FFI_Error* error = frame->api->XLA_FFI_Future_Create(&created)) return error;
  frame->future = created.future;
  Callers().Schedule([=] { Finish(created.future, Run(operands, results)); });
  return nullptr;
}

std::string RegisterTarget(const char* name) { return RegisterHandler(name, Handle); }

}  // namespace
}  // namespace tfops::xla_bridge
