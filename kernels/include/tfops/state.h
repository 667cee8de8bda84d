// What a call may change: a tf.Variable, or an object of your own that a tfops.State holds.
//
//   struct Counter {
//     int64_t count = 0;
//     void Serialize(tfops::Archive& archive) { archive(count); }
//   };
//
//   void Count(tfops::Context&, tfops::State<Counter> counter, tfops::Out<int64_t, 0> y) {
//     y() = ++counter->count;
//   }
//
//   TFOPS_OP("Count").Input("counter: state Counter").Output("y: int64[]").Cpu(Count);
//
// builder/support.py links the host's code for both into a library that includes this header.

#ifndef TFOPS_STATE_H_
#define TFOPS_STATE_H_

#include <memory>

#include "internal/archive.h"
#include "op.h"

namespace tfops {

// The elements of an input that is declared as "name: variable T[...]". The variable is locked
// until the function returns, and no tensor that was read from it earlier sees the changes.
template <class T, int Rank>
using InOut = View<T, Rank>;

// Points to the object of an input that is declared as "name: state Label". A call with a State<T>
// has the object to itself, while calls with a State<const T> may overlap. A new state is a T().
template <class T>
class State {
 public:
  TFOPS_INLINE explicit State(T* object) : object_(object) {}
  TFOPS_INLINE T& operator*() const { return *object_; }
  TFOPS_INLINE T* operator->() const { return object_; }

 private:
  T* object_;
};

#pragma GCC visibility push(hidden)
namespace internal {

template <class T>
struct StateClass {
  static_assert(std::is_default_constructible_v<T>, "a state's class needs a default constructor");
  static_assert(kHasSerialize<T>,
                "checkpoints need a public method in the state's class: "
                "void Serialize(tfops::Archive& archive) { archive(member, other_member); }");

  static T* Load(const TfOpsText* saved) {
    auto object = std::make_unique<T>();
    if (saved) Archive::Load({saved->data, saved->length}, *object);
    return object.release();
  }
  static TfOpsStatus Create(const TfOpsText* saved, void** object) {
    TFOPS_RETURN_STATUS_OF(*object = Load(saved));
  }
  static TfOpsStatus Save(void* object, void (*write)(void*, TfOpsText), void* sink) {
    TFOPS_RETURN_STATUS_OF(const std::string bytes = Archive::Save(*static_cast<T*>(object));
                           write(sink, {bytes.data(), bytes.size()}));
  }
  static void Destroy(void* object) { delete static_cast<T*>(object); }

  static constexpr TfOpsStateClass kClass = {sizeof(TfOpsStateClass), &Create, &Save, &Destroy};
};

template <class T>
struct Binding<State<T>> {
  static constexpr TfOpsParameter kParameter = {std::is_const_v<T> ? kTfOpsConstState : kTfOpsState,
                                                kTfOpsOne,
                                                kTfOpsNoDType,
                                                0,
                                                false,
                                                false,
                                                &StateClass<std::remove_const_t<T>>::kClass};
  static State<T> Make(TfOpsCall*, const Argument& given) {
    return State<T>(static_cast<T*>(given.data));
  }
};

}  // namespace internal
#pragma GCC visibility pop
}  // namespace tfops

#endif  // TFOPS_STATE_H_
