// Turns TFOPS_DIFFERENTIABLE into kernels that have abi.h's `derive` step.

#ifndef TFOPS_INTERNAL_DERIVING_H_
#define TFOPS_INTERNAL_DERIVING_H_

#include "binding.h"
#include "recorded.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

// The `derive` step. The kernel's `data` is the same function for FirstOrder numbers, and that
// kernel's `next` is the function for SecondOrder numbers. builder/support.py looks for this name.
extern "C" TfOpsStatus tfops_derive(const TfOpsKernel* kernel, TfOpsCall* call,
                                    const TfOpsArgument* arguments,
                                    const TfOpsDerivative* derivative);

template <class Instantiate, class... Types>
struct Differentiable : ForTypes<Instantiate, Types...> {};

template <class... Types, class Instantiate>
Differentiable<Instantiate, Types...> MakeDifferentiable(Instantiate instantiate) {
  return {{instantiate}};
}

template <class T, class Instantiate>
void AddDifferentiable(KernelList& list, Instantiate instantiate) {
  static_assert(!IsComplex<T>::value,
                "no gradient is derived for complex numbers. Use TFOPS_TYPES and @tfops.gradient, "
                "or give the real and imaginary parts a last dimension of size 2");
  const KernelList added = list;
  AddKernels<Target::kCpu>(list, instantiate(static_cast<T*>(nullptr)));
  if constexpr (!std::is_integral_v<T> && !IsComplex<T>::value) {
    const TfOpsKernel* first = nullptr;
    KernelList end = &first;
    AddKernels<Target::kCpu>(end, instantiate((recording::Recorded<T, FirstOrder>*)nullptr));
    AddKernels<Target::kCpu>(end, instantiate((recording::Recorded<T, SecondOrder>*)nullptr));
    auto* kernel = const_cast<TfOpsKernel*>(*added);
    kernel->parameters = first->parameters;  // They differ only in is_recorded.
    kernel->derive = &tfops_derive;
    kernel->data = first;
  }
}

template <Target kTarget, class Instantiate, class... Types>
void AddKernels(KernelList& list, Differentiable<Instantiate, Types...> kernels) {
  static_assert(kTarget == Target::kCpu, "gradients are derived on the CPU. Use TFOPS_TYPES here");
  (AddDifferentiable<Types>(list, kernels.instantiate), ...);
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_DERIVING_H_
