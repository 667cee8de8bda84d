// The custom call's target, from TensorFlow 2.18 on: a handler of XLA's typed FFI.

#ifndef TFOPS_XLA_TYPED_TARGET_H_
#define TFOPS_XLA_TYPED_TARGET_H_

#include <string>
#include <utility>
#include <vector>

#include "hosted_kernel.h"
#include "tensorflow/core/platform/threadpool.h"
#include "xla/ffi/api/ffi.h"
#include "xla/xla_data.pb.h"

namespace xla::ffi {
const XLA_FFI_Api* GetXlaFfiApi();  // Its header clashes with the one above.
}

namespace tfops::xla_bridge {
namespace {

namespace ffi = ::xla::ffi;

constexpr auto kApiVersion = xla::API_VERSION_TYPED_FFI;

// XLA carries on from whichever thread finished its last step, which is often one of the intra-op
// pool. A Shard there would wait for that pool: it would lose a thread, and hang once all had. So
// such a call moves to one of these, which take the part of TensorFlow's inter-op threads.
tf::thread::ThreadPool& Callers() {
  static auto* const pool =
      new tf::thread::ThreadPool(tf::Env::Default(), "tfops_xla_caller",
                                 HostDevice().tensorflow_cpu_worker_threads()->num_threads);
  return *pool;
}

bool IsOnWorkerThread() {
  return HostDevice().tensorflow_cpu_worker_threads()->workers->CurrentThreadId() >= 0;
}

absl::Status Run(const std::vector<void*>& operands, const std::vector<void*>& results) {
  const auto kernel = HostedKernel::For(operands[0]);
  return kernel.ok() ? (*kernel)->Run(operands.data() + 1, results.data()) : kernel.status();
}

ffi::Future Handle(ffi::RemainingArgs args, ffi::RemainingRets rets) {
  std::vector<void*> operands(args.size()), results(rets.size());
  for (size_t i = 0; i < args.size(); ++i)
    operands[i] = args.get<ffi::AnyBuffer>(i)->untyped_data();
  for (size_t i = 0; i < rets.size(); ++i) {
    results[i] = rets.get<ffi::AnyBuffer>(i).value()->untyped_data();
  }
  ffi::Promise promise;
  ffi::Future future(promise);
  auto call = [promise, operands = std::move(operands), results = std::move(results)]() mutable {
    const absl::Status status = Run(operands, results);
    if (status.ok()) return promise.SetAvailable();
    promise.SetError({static_cast<ffi::ErrorCode>(status.code()), std::string(status.message())});
  };
  IsOnWorkerThread() ? Callers().Schedule(std::move(call)) : call();
  return future;
}

XLA_FFI_DEFINE_HANDLER(kHandler, Handle, ffi::Ffi::Bind().RemainingArgs().RemainingRets());

void RegisterTarget(const char* name) {
  ffi::Ffi::RegisterStaticHandler(ffi::GetXlaFfiApi(), name, "Host", kHandler);
}

}  // namespace
}  // namespace tfops::xla_bridge

#endif  // TFOPS_XLA_TYPED_TARGET_H_
