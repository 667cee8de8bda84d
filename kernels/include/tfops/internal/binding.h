// Turns a C++ kernel function into the TfOpsKernel of abi.h.

#ifndef TFOPS_INTERNAL_BINDING_H_
#define TFOPS_INTERNAL_BINDING_H_

#include <type_traits>
#include <utility>

#include "context.h"
#include "parameters.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// Without waiting, a fault on the GPU is blamed on some later op.
#ifdef TFOPS_DEBUG
constexpr bool kWaitsForGpu = true;
#else
constexpr bool kWaitsForGpu = false;
#endif

template <size_t kPosition, class T>
struct Kept {
  typename Owning<T>::type value;
};

template <class Function, class Positions, class... Parameters>
struct Steps;

template <class Function, size_t... kPositions, class... Parameters>
struct Steps<Function, std::index_sequence<kPositions...>, Parameters...> {
  // Attributes come last. Create makes the first one that is worth keeping and all after it.
  static constexpr size_t kFirstKept = [] {
    size_t first = 0;
    (void)((!IsWorthKeeping<Parameters>() && ++first) && ...);
    return first;
  }();
  static constexpr bool kHasState = kFirstKept < sizeof...(Parameters);

  static constexpr size_t FirstArgumentOf([[maybe_unused]] size_t position) {
    return (position + ... + (kPositions < position && kIsRagged<Parameters>));
  }

  struct State
      : Kept<kPositions, std::conditional_t<(kPositions < kFirstKept), bool, Parameters>>... {};

  template <size_t kPosition, class T>
  static auto Keep([[maybe_unused]] const Argument*& next) {
    if constexpr (kPosition < kFirstKept) {
      return false;
    } else {
      return AttrReader{next}.Read<T>();
    }
  }

  static TfOpsStatus Create(const Argument* arguments, void** state) {
    const Argument* next = arguments + FirstArgumentOf(kFirstKept);
    TFOPS_RETURN_STATUS_OF(*state = new State{{Keep<kPositions, Parameters>(next)}...});
  }

  static void Destroy(void* state) { delete static_cast<State*>(state); }

  template <size_t kPosition, class T>
  static TFOPS_INLINE decltype(auto) Get([[maybe_unused]] void* state,
                                         [[maybe_unused]] TfOpsCall* call,
                                         [[maybe_unused]] const Argument* arguments) {
    if constexpr (kPosition < kFirstKept) {
      constexpr size_t kFirst = FirstArgumentOf(kPosition);
      return Binding<T>::Make(call, arguments[kFirst]);
    } else {
      return (static_cast<const Kept<kPosition, T>*>(static_cast<State*>(state))->value);
    }
  }

  template <class AnyContext>
  static TfOpsStatus Run(const TfOpsKernel* kernel, [[maybe_unused]] void* state, TfOpsCall* call,
                         [[maybe_unused]] const Argument* arguments) {
    AnyContext context(call);
    const auto function = reinterpret_cast<Function>(kernel->function);
    TFOPS_RETURN_STATUS_OF(
        function(context, Get<kPositions, Parameters>(state, call, arguments)...);
        if constexpr (std::is_same_v<AnyContext, GpuContext>)
            FinishLaunches(*call->gpu, kWaitsForGpu));
  }
};

using KernelList = const TfOpsKernel**;  // The null link at the end of an op's list of kernels.

TFOPS_AT_LOAD inline TfOpsKernel* Append(KernelList& list, TfOpsDevice device, void (*function)()) {
  auto* kernel = new TfOpsKernel{};
  kernel->struct_size = sizeof(TfOpsKernel);
  kernel->device = device;
  kernel->function = function;
  *list = kernel;
  list = &kernel->next;
  return kernel;
}

// A build without CUDA checks a launcher's parameters, but never takes its address.
enum class Target { kCpu, kGpu, kGpuLeftOut };

template <Target kTarget, class Result, class First, class... Parameters>
void AddKernels(KernelList& list, Result (*function)(First, Parameters...)) {
  constexpr bool kIsCpu = kTarget == Target::kCpu;
  static_assert(!kIsCpu || std::is_same_v<std::decay_t<First>, Context>,
                "a kernel function's first parameter is tfops::Context&");
  static_assert(kIsCpu || std::is_same_v<std::decay_t<First>, GpuContext>,
                "a launcher's first parameter is tfops::GpuContext&");
  static_assert(std::is_void_v<Result>, "a kernel function returns void, and writes its outputs");
  static_assert(((!std::is_lvalue_reference_v<Parameters> ||
                  std::is_const_v<std::remove_reference_t<Parameters>>) &&
                 ...),
                "after the context, take parameters by value or by const reference");
  static_assert(!(std::is_empty_v<std::decay_t<Parameters>> || ...),
                "a struct of attributes needs at least one member");
  TfOpsKernel* kernel =
      Append(list, kIsCpu ? kTfOpsCpu : kTfOpsGpu, reinterpret_cast<void (*)()>(function));
  if constexpr ((kIsCompound<std::decay_t<Parameters>> || ...)) {
    (ParameterWriter{kernel, false}.Write<std::decay_t<Parameters>>(), ...);
  } else {
    static constexpr TfOpsParameter kParameters[] = {
        Binding<std::decay_t<Parameters>>::kParameter..., {}};
    kernel->parameters = kParameters;
    kernel->parameter_count = sizeof...(Parameters);
  }
  if constexpr (kTarget != Target::kGpuLeftOut) {
    using Its = Steps<decltype(function), std::index_sequence_for<Parameters...>,
                      std::decay_t<Parameters>...>;
    kernel->run = &Its::template Run<std::decay_t<First>>;
    if constexpr (Its::kHasState) {
      kernel->create = &Its::Create;
      kernel->destroy = &Its::Destroy;
    }
  }
}

template <Target kTarget, class Result, class First, class... Parameters>
void AddKernels(KernelList&, Result (*)(First, Parameters...) noexcept) {
  static_assert(!std::is_same_v<First, First>,
                "a failed check is an exception, so a kernel function cannot be noexcept");
}

// A lambda with no captures.
template <Target kTarget, class Lambda, class = decltype(&Lambda::operator())>
void AddKernels(KernelList& list, Lambda lambda) {
  AddKernels<kTarget>(list, +lambda);
}

// What TFOPS_TYPES makes: `instantiate` takes a null T*, and returns the function for T.
template <class Instantiate, class... Types>
struct ForTypes {
  Instantiate instantiate;
};

template <class... Types, class Instantiate>
ForTypes<Instantiate, Types...> MakeForTypes(Instantiate instantiate) {
  return {instantiate};
}

template <Target kTarget, class Instantiate, class... Types>
void AddKernels(KernelList& list, ForTypes<Instantiate, Types...> kernels) {
  (AddKernels<kTarget>(list, kernels.instantiate(static_cast<Types*>(nullptr))), ...);
}

// These add a launcher from its type alone. The pointer is null, and only carries that type.
template <class Function>
void AddLeftOut(KernelList& list, const Function*) {
  AddKernels<Target::kGpuLeftOut>(list, decltype(+std::declval<Function>()){});
}

template <class Instantiate, class... Types>
void AddLeftOut(KernelList& list, const ForTypes<Instantiate, Types...>*) {
  (AddKernels<Target::kGpuLeftOut>(list, std::invoke_result_t<Instantiate, Types*>{}), ...);
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_BINDING_H_
