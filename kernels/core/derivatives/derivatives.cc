// The `derive` step behind TFOPS_DIFFERENTIABLE. It belongs to the op's side of abi.h, and is
// linked only into libraries that derive something.
//
// The author's function runs again, on copies of its tensors that hold recording numbers
// (shadows.h). In reverse mode each thread records on its own tape (tapes.h), and sweeps it
// backwards (sweep.h). settings.h says when. Work is cut into fixed chunks (chunks.h), whose
// sums (sums.h) are added in order, so the number of threads never changes a bit.

#include <tfops/internal/deriving.h>

#include "forgetting.h"
#include "keeping.h"
#include "second_order.h"

namespace tfops::internal {
namespace {

// What ctx.Threads() says in reverse mode.
constexpr int kStatedThreads = 16;

// Presents shadows to the author's function, as a host would present tensors.
class Derivation : public TfOpsCall {
 public:
  Derivation(const TfOpsKernel& kernel, TfOpsCall& outer, Shadows& shadows)
      : TfOpsCall{&kHost, nullptr}, kernel_(kernel), outer_(outer), shadows_(shadows) {
    if (kernel.create) ThrowIfError(kernel.create(shadows.arguments(), &state_));
  }
  ~Derivation() {
    if (kernel_.destroy) kernel_.destroy(state_);
  }

  void RunForward() {
    RunFunction();
    shadows_.WriteTangents();
  }

  // Each attempt starts from the same settings, so the bits never depend on earlier calls.
  void RunReverse() {
    Settings settings = FirstSettings(shadows_, outer_.host->count_threads(&outer_));
    while (true) {
      shadows_.ClearGradients();
      if (settings.Forgets()) {
        pass_ = std::make_unique<ForgettingPass>(outer_, shadows_, settings);
      } else {
        pass_ = std::make_unique<KeepingPass>(outer_, shadows_, settings);
      }
      if (pass_->Run([this] { RunFunction(); })) return shadows_.WriteGradients();
      settings = std::exchange(pass_, nullptr)->NextSettings();
    }
  }

 private:
  void RunFunction() { ThrowIfError(kernel_.run(&kernel_, state_, this, shadows_.arguments())); }

  static Derivation& From(TfOpsCall* call) { return *static_cast<Derivation*>(call); }

  static const TfOpsHost kHost;

  const TfOpsKernel& kernel_;
  TfOpsCall& outer_;
  Shadows& shadows_;
  void* state_ = nullptr;
  std::unique_ptr<Pass> pass_;  // Only in reverse mode.
};

const TfOpsHost Derivation::kHost = {
    sizeof(TfOpsHost),
    [](TfOpsCall* call, const TfOpsWork* work) -> TfOpsStatus {
      Derivation& self = From(call);
      if (!self.pass_ || work->total <= 0) return self.outer_.host->shard(&self.outer_, work);
      TFOPS_RETURN_STATUS_OF(self.pass_->Shard(*work));
    },
    [](TfOpsCall* call) {
      // A function that divides its work by this must not change the order of the sums.
      Derivation& self = From(call);
      return self.pass_ ? kStatedThreads : self.outer_.host->count_threads(&self.outer_);
    },
    [](TfOpsCall* call, const int64_t* dims, int rank, size_t bytes, void** data) {
      TfOpsCall& outer = From(call).outer_;
      return outer.host->allocate_scratch(&outer, dims, rank, bytes, data);
    },
    [](TfOpsCall* call, void* data) {
      TfOpsCall& outer = From(call).outer_;
      outer.host->free_scratch(&outer, data);
    },
    [](TfOpsCall* call, int output, const int64_t* sizes, int count,
       TfOpsArgument* to) -> TfOpsStatus {
      TFOPS_RETURN_STATUS_OF(*to = From(call).shadows_.AllocateOutput(output, sizes, count));
    },
    [](TfOpsCall* call, const void* data, int64_t index) {
      TfOpsCall& outer = From(call).outer_;
      return outer.host->read_text(&outer, data, index);
    },
    [](TfOpsCall*, void*, int64_t, TfOpsText) { return TfOpsStatus{}; },
    [](TfOpsCall* call, TfOpsFinish finish, void* data) {
      TfOpsCall& outer = From(call).outer_;
      return outer.host->defer(&outer, finish, data);
    },
};

void Derive(const TfOpsKernel& plain, TfOpsCall& call, const TfOpsArgument* arguments,
            const TfOpsDerivative& derivative) {
  const auto* first_order = static_cast<const TfOpsKernel*>(plain.data);
  const TfOpsKernel& kernel = derivative.direction_count ? *first_order->next : *first_order;
  Shadows shadows(kernel, call, arguments, derivative);
  Derivation derivation(kernel, call, shadows);
  derivative.weights ? derivation.RunReverse() : derivation.RunForward();
}

}  // namespace

extern "C" {

Tape* tfops_tape() noexcept {
  static thread_local Tape tape;
  return &tape;
}

TfOpsStatus tfops_derive(const TfOpsKernel* kernel, TfOpsCall* call, const TfOpsArgument* arguments,
                         const TfOpsDerivative* derivative) {
  TFOPS_RETURN_STATUS_OF(Derive(*kernel, *call, arguments, *derivative));
}

}  // extern "C"
}  // namespace tfops::internal
