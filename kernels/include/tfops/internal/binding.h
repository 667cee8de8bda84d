// Describes a kernel function's parameters to the runtime, and calls it with the runtime's values.

#ifndef TFOPS_INTERNAL_BINDING_H_
#define TFOPS_INTERNAL_BINDING_H_

#include <type_traits>
#include <utility>

#include "context.h"
#include "dtypes.h"
#include "gpu_context.h"
#include "interface.h"
#include "views.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

template <class T>
constexpr DType ElementType() {
  static_assert(DTypeOf<T>() != DType::kNone && DTypeOf<T>() != DType::kString,
                "a tensor holds bool, integers, float, double, tfops::Float16, tfops::BFloat16 "
                "or std::complex");
  return DTypeOf<T>();
}

// An attribute, or a scalar input taken by value.
template <class T, bool = IsList<T>::value>
struct Binding {
  static_assert(DTypeOf<T>() != DType::kNone,
                "after the context, a kernel function takes tfops::In, tfops::Out, "
                "tfops::DynamicOut, numbers, bool, std::string_view, std::string or std::vector");
  static constexpr Parameter Describe() { return {Parameter::kValue, DTypeOf<T>(), 0}; }
  static T Make(void*, const Argument& given) {
    return given.items ? FromItem<T>(*given.items) : *static_cast<const T*>(given.data);
  }
};

template <class List>
struct Binding<List, true> {
  using Element = typename List::value_type;
  static_assert(DTypeOf<Element>() != DType::kNone, "a list holds numbers, bool or strings");
  static constexpr Parameter Describe() { return {Parameter::kList, DTypeOf<Element>(), 0}; }
  static List Make(void*, const Argument& given) {
    List list;
    for (int64_t i = 0; i < given.dims[0]; ++i) list.push_back(FromItem<Element>(given.items[i]));
    return list;
  }
};

template <class T, int Rank>
struct Binding<View<T, Rank>, false> {
  static constexpr Parameter Describe() {
    return {std::is_const_v<T> ? Parameter::kIn : Parameter::kOut,
            ElementType<std::remove_const_t<T>>(), Rank};
  }
  static View<T, Rank> Make(void*, const Argument& given) {
    return {given.name, static_cast<T*>(given.data), given.dims};
  }
};

template <class T, int Rank>
struct Binding<DynamicOut<T, Rank>, false> {
  static constexpr Parameter Describe() { return {Parameter::kDynamicOut, ElementType<T>(), Rank}; }
  static DynamicOut<T, Rank> Make(void* call, const Argument& given) {
    return {call, given.output};
  }
};

template <class List, class Tensor>
struct TensorListBinding {
  static constexpr Parameter Describe() {
    Parameter parameter = Binding<Tensor>::Describe();
    parameter.is_tensor_list = true;
    return parameter;
  }
  static List Make(void* call, const Argument& given) {
    List list;
    for (int64_t i = 0; i < given.dims[0]; ++i) {
      list.push_back(Binding<Tensor>::Make(call, static_cast<const Argument*>(given.data)[i]));
    }
    return list;
  }
};

template <template <class...> class List, class T, int Rank, class Allocator>
struct Binding<List<View<T, Rank>, Allocator>, false>
    : TensorListBinding<List<View<T, Rank>, Allocator>, View<T, Rank>> {};

template <template <class...> class List, class T, int Rank, class Allocator>
struct Binding<List<DynamicOut<T, Rank>, Allocator>, false>
    : TensorListBinding<List<DynamicOut<T, Rank>, Allocator>, DynamicOut<T, Rank>> {};

template <class Function, class Positions, class... Parameters>
struct Caller;

template <class Function, size_t... kPositions, class... Parameters>
struct Caller<Function, std::index_sequence<kPositions...>, Parameters...> {
  template <class AnyContext>
  static void Invoke(AnyContext& context, void (*function)(), [[maybe_unused]] void* call,
                     [[maybe_unused]] const Argument* arguments) {
    reinterpret_cast<Function>(function)(
        context, Binding<std::decay_t<Parameters>>::Make(call, arguments[kPositions])...);
  }

  static void OnCpu(void (*function)(), void* call, const Argument* arguments) {
    Context context(call);
    Invoke(context, function, call, arguments);
  }

  static void OnGpu(void (*function)(), void* call, const Argument* arguments) {
    GpuContext context(call, BeginLaunches(call));
    Invoke(context, function, call, arguments);
#ifdef TFOPS_DEBUG  // Otherwise a fault on the GPU is blamed on some later op.
    EndLaunches(context.stream(), /*wait=*/true);
#else
    EndLaunches(context.stream(), /*wait=*/false);
#endif
  }
};

// A launcher that is left out still has its parameters checked, but its address is never taken.
enum class Role { kCpu, kGpu, kGpuLeftOut };

template <Role kRole, class Result, class First, class... Parameters>
void AddKernels(Declaration* op, Result (*function)(First, Parameters...)) {
  constexpr bool kIsCpu = kRole == Role::kCpu;
  static_assert(!kIsCpu || std::is_same_v<std::decay_t<First>, Context>,
                "a kernel function's first parameter is tfops::Context&");
  static_assert(kIsCpu || std::is_same_v<std::decay_t<First>, GpuContext>,
                "a launcher's first parameter is tfops::GpuContext&");
  static_assert(std::is_void_v<Result>, "a kernel function returns void, and writes its outputs");
  static_assert(((!std::is_lvalue_reference_v<Parameters> ||
                  std::is_const_v<std::remove_reference_t<Parameters>>) &&
                 ...),
                "after the context, take parameters by value or by const reference");
  const Parameter parameters[] = {Binding<std::decay_t<Parameters>>::Describe()..., {}};
  using Call = Caller<decltype(function), std::index_sequence_for<Parameters...>, Parameters...>;
  Kernel kernel = {kIsCpu ? Device::kCpu : Device::kGpu, reinterpret_cast<void (*)()>(function),
                   nullptr};
  if constexpr (kRole == Role::kCpu) kernel.invoke = &Call::OnCpu;
  if constexpr (kRole == Role::kGpu) kernel.invoke = &Call::OnGpu;
  AddKernel(op, kernel, parameters, sizeof...(Parameters));
}

template <Role kRole, class Result, class First, class... Parameters>
void AddKernels(Declaration*, Result (*)(First, Parameters...) noexcept) {
  static_assert(!std::is_same_v<First, First>,
                "a failed check is an exception, so a kernel function cannot be noexcept");
}

// A lambda with no captures.
template <Role kRole, class Lambda, class = decltype(&Lambda::operator())>
void AddKernels(Declaration* op, Lambda lambda) {
  AddKernels<kRole>(op, +lambda);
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

template <Role kRole, class Instantiate, class... Types>
void AddKernels(Declaration* op, ForTypes<Instantiate, Types...> kernels) {
  (AddKernels<kRole>(op, kernels.instantiate(static_cast<Types*>(nullptr))), ...);
}

// The same from the type alone, of which the pointer is a null example.
template <class Function>
void AddLeftOut(Declaration* op, const Function*) {
  AddKernels<Role::kGpuLeftOut>(op, decltype(+std::declval<Function>()){});
}

template <class Instantiate, class... Types>
void AddLeftOut(Declaration* op, const ForTypes<Instantiate, Types...>*) {
  (AddKernels<Role::kGpuLeftOut>(op, std::invoke_result_t<Instantiate, Types*>{}), ...);
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_BINDING_H_
