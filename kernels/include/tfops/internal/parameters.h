// For each type that a kernel function can take: how to describe it to the host, and how to make
// it from what the host passes.

#ifndef TFOPS_INTERNAL_PARAMETERS_H_
#define TFOPS_INTERNAL_PARAMETERS_H_

#include <type_traits>

#include "dtypes.h"
#include "views.h"

#pragma GCC visibility push(hidden)
namespace tfops::internal {

template <class T>
constexpr TfOpsParameter Describe(TfOpsRole role, int rank, TfOpsCount count = kTfOpsOne) {
  using Element = std::remove_const_t<T>;
  static_assert(DTypeOf<Element>() != kTfOpsNoDType,
                "a tensor holds bool, integers, float, double, tfops::Float16, tfops::BFloat16, "
                "std::complex, std::string_view or std::string");
  return {role, count, DTypeOf<Element>(), rank, false, kIsRecorded<Element>, nullptr};
}

// The optional headers specialise these for a parameter that stands for several arguments. Its
// Binding has Write in place of kParameter.
template <class T>
constexpr bool kIsRagged = false;
template <class T>
constexpr bool kIsOnce = false;

// A number or a string: an attribute, or a scalar input that is taken by value.
template <class T, class = void>
struct Binding {
  static_assert(DTypeOf<T>() != kTfOpsNoDType,
                "after the context, a kernel function takes tfops::In, tfops::Out, "
                "tfops::DynamicOut, numbers, bool, std::string_view, std::string, std::vector, "
                "std::optional of a tensor, or a plain struct of attributes");
  static constexpr TfOpsParameter kParameter = {kTfOpsValue, kTfOpsOne,      DTypeOf<T>(), 0,
                                                false,       kIsRecorded<T>, nullptr};
  static T Make([[maybe_unused]] TfOpsCall* call, const Argument& given) {
    if (given.items) return FromItem<T>(*given.items);
    if constexpr (IsString<T>::value) {
      return ReadString<T>(call, given.data, 0);
    } else {
      return *static_cast<const T*>(given.data);
    }
  }
};

template <class T, int Rank>
struct Binding<View<T, Rank>> {
  static constexpr TfOpsParameter kParameter =
      Describe<T>(std::is_const_v<T> ? kTfOpsIn : kTfOpsOut, Rank);
  static View<T, Rank> Make(TfOpsCall* call, const Argument& given) {
    return {given.name, ElementsOf<T, Rank>(call, given), given.dims};
  }
};

template <class T, int Rank>
struct Binding<DynamicOut<T, Rank>> {
  static constexpr TfOpsParameter kParameter = Describe<T>(kTfOpsDynamicOut, Rank);
  static DynamicOut<T, Rank> Make(TfOpsCall* call, const Argument& given) {
    return {call, given.output};
  }
};

template <class Container>
constexpr TfOpsParameter ParameterHolding(TfOpsCount count) {
  constexpr TfOpsParameter kElement = Binding<typename Container::value_type>::kParameter;
  static_assert(kElement.count == kTfOpsOne, "a list holds numbers, bool, strings or tensors");
  return {kElement.role,        count,  kElement.dtype, kElement.rank, false,
          kElement.is_recorded, nullptr};
}

template <class List>
struct Binding<List, std::enable_if_t<IsList<List>::value>> {
  static constexpr TfOpsParameter kParameter = ParameterHolding<List>(kTfOpsList);
  static List Make([[maybe_unused]] TfOpsCall* call, const Argument& given) {
    using Element = typename List::value_type;
    List list;
    for (int64_t i = 0; i < given.dims[0]; ++i) {
      if constexpr (kParameter.role == kTfOpsValue) {
        list.push_back(FromItem<Element>(given.items[i]));
      } else {
        list.push_back(Binding<Element>::Make(call, static_cast<const Argument*>(given.data)[i]));
      }
    }
    return list;
  }
};

template <class Optional>
struct Binding<Optional, std::enable_if_t<IsOptional<Optional>::value>> {
  static constexpr TfOpsParameter kParameter = ParameterHolding<Optional>(kTfOpsOptional);
  static Optional Make(TfOpsCall* call, const Argument& given) {
    using Tensor = typename Optional::value_type;
    return given.name ? Optional(Binding<Tensor>::Make(call, given)) : Optional();
  }
};

// A plain struct stands for one attribute for each of its members. C++17 cannot list the members,
// so the struct is initialised from objects that convert to any type, which reveals each type.
template <class T>
constexpr bool kIsStruct = std::is_class_v<T> && std::is_aggregate_v<T>;

// Initialises Struct with as many copies of `converter` as it accepts.
template <class Struct, class Converter, class... Copies>
Struct FillStruct(long, const Converter&, const Copies&... copies) {
  static_assert(std::is_copy_assignable_v<Struct>,
                "a struct of attributes holds plain values: no references, constants or tensors");
  return Struct{copies...};
}
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
template <class Struct, class Converter, class... Copies,
          class = decltype(Struct{std::declval<Copies>()..., std::declval<Converter>()})>
Struct FillStruct(int, const Converter& converter, const Copies&... copies) {
  return FillStruct<Struct>(0, converter, copies..., converter);
}
#pragma GCC diagnostic pop

template <class T>
constexpr bool kIsCompound = kIsStruct<T> || kIsRagged<T> || kIsOnce<T>;

// Appends to a kernel's parameters. Only a function that takes a compound needs this.
struct ParameterWriter {
  template <class T>
  void Write() const {
    if constexpr (kIsStruct<T>) {
      FillStruct<T>(0, ParameterWriter{kernel, /*is_struct_member=*/true});
    } else if constexpr (kIsCompound<T>) {
      Binding<T>::Write(*this);
    } else {
      Append(Binding<T>::kParameter);
    }
  }
  template <class T>
  operator T() const {
    Write<T>();
    return T();
  }

  TFOPS_AT_LOAD void Append(TfOpsParameter parameter) const {
    auto* parameters = static_cast<TfOpsParameter*>(
        __builtin_realloc(const_cast<TfOpsParameter*>(kernel->parameters),
                          (kernel->parameter_count + 1) * sizeof(TfOpsParameter)));
    parameter.is_struct_member = is_struct_member;
    parameters[kernel->parameter_count++] = parameter;
    kernel->parameters = parameters;
  }

  TfOpsKernel* kernel;
  bool is_struct_member;
};

// The type in which a parameter is kept between calls.
template <class T>
struct Owning {
  using type = T;
};

// Makes attributes from consecutive arguments.
struct AttrReader {
  template <class T>
  typename Owning<T>::type Read() const {
    if constexpr (kIsStruct<T>) {
      return FillStruct<T>(0, *this);
    } else if constexpr (kIsOnce<T>) {
      return Binding<T>::MakeOwner(*this);
    } else {
      return Binding<T>::Make(nullptr, *next++);
    }
  }
  template <class T>
  operator T() const {
    return Read<T>();
  }
  const Argument*& next;
};

// Whether a T is made of attributes, and is worth keeping from one call to the next.
template <class T>
constexpr bool IsWorthKeeping() {
  if constexpr (IsList<T>::value) return Binding<T>::kParameter.role == kTfOpsValue;
  return kIsStruct<T> || kIsOnce<T>;
}

}  // namespace tfops::internal
#pragma GCC visibility pop

#endif  // TFOPS_INTERNAL_PARAMETERS_H_
