// An object that is made once for a kernel, from the op's attributes.
//
//   void IdOf(tfops::Context&, std::string_view word, tfops::Out<int32_t, 0> id,
//             tfops::Once<Vocabulary, std::string> vocabulary) {
//     id() = vocabulary->Find(word);
//   }
//
//   TFOPS_OP("IdOf").Input("word: string[]").Output("id: int32[]").Attr("vocabulary: string")
//       .Cpu(IdOf);

#ifndef TFOPS_ONCE_H_
#define TFOPS_ONCE_H_

#include "op.h"

namespace tfops {

// Stands for one attribute for each of Attributes, and points to the T that was constructed from
// them. Calls share the object and may overlap, so it is const. A std::string_view that the
// constructor takes stays valid for as long as the object lives.
template <class T, class... Attributes>
class Once {
  static_assert(sizeof...(Attributes) > 0,
                "list the types of the attributes, as in tfops::Once<Vocabulary, std::string>. An "
                "object that needs none can be a static const variable in the function");

 public:
  TFOPS_INLINE explicit Once(const T* object) : object_(object) {}
  TFOPS_INLINE const T& operator*() const { return *object_; }
  TFOPS_INLINE const T* operator->() const { return object_; }

 private:
  const T* object_;
};

#pragma GCC visibility push(hidden)
namespace internal {

template <class T, class... Attributes>
constexpr bool kIsOnce<Once<T, Attributes...>> = true;

template <class T, class... Attributes>
struct Owning<Once<T, Attributes...>> {
  struct type : Once<T, Attributes...> {
    explicit type(Attributes... values) : Once<T, Attributes...>(new T(std::move(values)...)) {}
    type(const type&) = delete;
    ~type() { delete this->operator->(); }
  };
};

template <class T, class... Attributes>
struct Binding<Once<T, Attributes...>> {
  using Owner = typename Owning<Once<T, Attributes...>>::type;

  static void Write(const ParameterWriter& writer) {
    (ParameterWriter{writer.kernel, /*is_struct_member=*/true}.Write<Attributes>(), ...);
  }
  // Braces make the compiler read the attributes in order.
  static Owner MakeOwner(const AttrReader& reader) { return Owner{reader.Read<Attributes>()...}; }
};

}  // namespace internal
#pragma GCC visibility pop
}  // namespace tfops

#endif  // TFOPS_ONCE_H_
