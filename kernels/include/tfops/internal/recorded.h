// The number that stands for T while a derivative is computed. See docs/gradients.md.
//
// Every operation returns a plain Recorded, of the precision that C++ would give it. Expression
// templates would record less, but ordinary code does not compile with them: `c ? a * b : a`, a
// lambda with two returns, or Lerp(a, b, t - 1) for a template with one type.

#ifndef TFOPS_INTERNAL_RECORDED_H_
#define TFOPS_INTERNAL_RECORDED_H_

#include <type_traits>

#include "tape.h"

namespace tfops {
namespace internal::recording {
template <class V, class Link>
class Recorded;
}  // namespace internal::recording

namespace internal {

template <class T>
struct NumberTraits {
  using Plain = T;
  using Link = void;
  template <class V>
  using With = V;
};
template <class V, class L>
struct NumberTraits<recording::Recorded<V, L>> {
  using Plain = V;
  using Link = L;
  template <class Other>
  using With = recording::Recorded<Other, L>;
};

template <class T>
constexpr bool kIsRecorded = !std::is_void_v<typename NumberTraits<T>::Link>;

// What converts to any type at all is no number. parameters.h fills structs from such objects.
template <class T>
constexpr bool kIsNumber =
    kIsRecorded<T> || (std::is_convertible_v<T, double> && !std::is_convertible_v<T, void*>);

template <class V, class Link>
struct Widened<recording::Recorded<V, Link>> {
  using type = recording::Recorded<Wide<V>, Link>;
};

}  // namespace internal

// The dtype that T stands for, such as float.
template <class T>
using Plain = typename internal::NumberTraits<std::remove_cv_t<T>>::Plain;

// Whether T records. Use it to keep code for plain numbers, such as intrinsics, out of the
// gradient.
template <class T>
constexpr bool kRecords = internal::kIsRecorded<std::remove_cv_t<T>>;

// The floating type V, with a derivative whenever T has one: `tfops::Like<T, double> sum = 0`.
template <class T, class V>
using Like = typename internal::NumberTraits<std::remove_cv_t<T>>::template With<V>;

// The plain number in x. No derivative passes through it.
template <class T>
TFOPS_ANYWHERE constexpr Plain<T> Value(const T& x) {
  if constexpr (internal::kIsRecorded<T>) {
    return x.tfops_value;
  } else {
    return x;
  }
}

namespace internal {

// Valid only if both are numbers and at least one of them records.
template <class A, class B>
using Either = std::enable_if_t<(kIsRecorded<A> || kIsRecorded<B>) && kIsNumber<A> && kIsNumber<B>,
                                std::conditional_t<kIsRecorded<A>, A, B>>;

// Valid if any of the three records.
template <class A, class B, class C>
using AnyOf = Either<std::conditional_t<kIsRecorded<A>, A, B>, C>;

// The type of a * b.
template <class A, class B, class Recording = Either<A, B>>
using Promoted = Like<Recording, decltype(Plain<A>() * Plain<B>())>;

template <class Result, class T>
TFOPS_INLINE constexpr typename Result::Link LinkOf([[maybe_unused]] const T& x) {
  if constexpr (kIsRecorded<T>) {
    return x.tfops_link;
  } else {
    return {};
  }
}

// The result of an operation on a and b, either of which may be plain.
template <class Result, class Slope, class A, class B>
TFOPS_INLINE constexpr Result Chained(Plain<Result> value, const A& a, Slope slope_a, const B& b,
                                      Slope slope_b, const Curvature& curvature = {}) {
  return {value,
          Result::Link::Chain(LinkOf<Result>(a), slope_a, LinkOf<Result>(b), slope_b, curvature)};
}

template <class Link>
struct Linked {
  TFOPS_INLINE constexpr Linked() = default;
  template <class V>
  TFOPS_INLINE constexpr Linked(V, const Link& link) : tfops_link(link) {}
  template <class V>
  TFOPS_INLINE constexpr void tfops_set(V, const Link& link) {
    tfops_link = link;
  }

  Link tfops_link;
};

// `c ? x : 0.5 * x` mixes two precisions, and compiles only if one class derives from the other.
// Its result then has the lower precision.
template <class V, class Link>
using BaseOfRecorded = std::conditional_t<
    (sizeof(V) <= sizeof(float)), Linked<Link>,
    recording::Recorded<std::conditional_t<std::is_same_v<V, double>, float, double>, Link>>;

}  // namespace internal

// Argument-dependent lookup finds the operators here, and the functions of functions.h.
namespace internal::recording {

template <class V, class L>
class Recorded : public BaseOfRecorded<V, L> {
  using Base = BaseOfRecorded<V, L>;
  template <class T>
  using IfNumber = std::enable_if_t<kIsNumber<T>, int>;

 public:
  using Link = L;

  TFOPS_INLINE constexpr Recorded() = default;
  TFOPS_INLINE constexpr Recorded(const Recorded&) = default;
  TFOPS_INLINE constexpr Recorded(V value, const Link& link)
      : Base(value, link), tfops_value(value) {}
  template <class T, IfNumber<T> = 0>
  TFOPS_INLINE constexpr Recorded(const T& x)
      : Recorded(static_cast<V>(Value(x)), LinkOf<Recorded>(x)) {}

  TFOPS_INLINE constexpr Recorded& operator=(const Recorded& x) {
    tfops_set(x.tfops_value, x.tfops_link);
    if (MayBeOutput()) {
      Tape& tape = *tfops_tape();
      if (Offset(tape) < tape.output_bytes) {
        tape.NoteWritten(Offset(tape) / sizeof(Recorded), this->tfops_link.id);
      }
    }
    return *this;
  }

  template <class T, IfNumber<T> = 0>
  TFOPS_INLINE constexpr Recorded& operator+=(const T& x) {
    if (!SpendsOn(x, 1)) return *this = *this + x;
    tfops_set(tfops_value + Value(x), this->tfops_link);
    return *this;
  }
  template <class T, IfNumber<T> = 0>
  TFOPS_INLINE constexpr Recorded& operator-=(const T& x) {
    if (!SpendsOn(x, -1)) return *this = *this - x;
    tfops_set(tfops_value - Value(x), this->tfops_link);
    return *this;
  }
  template <class T, IfNumber<T> = 0>
  TFOPS_INLINE constexpr Recorded& operator*=(const T& x) {
    return *this = *this * x;
  }
  template <class T, IfNumber<T> = 0>
  TFOPS_INLINE constexpr Recorded& operator/=(const T& x) {
    return *this = *this / x;
  }
  TFOPS_INLINE constexpr Recorded& operator++() { return *this += 1; }
  TFOPS_INLINE constexpr Recorded& operator--() { return *this -= 1; }
  TFOPS_INLINE constexpr Recorded operator++(int) {
    const Recorded before = *this;
    return ++*this, before;
  }
  TFOPS_INLINE constexpr Recorded operator--(int) {
    const Recorded before = *this;
    return --*this, before;
  }

  TFOPS_INLINE constexpr explicit operator bool() const { return tfops_value != 0; }
  template <class T, std::enable_if_t<
                         kIsNumber<T> && !kIsRecorded<T> && !std::is_same<T, bool>::value, int> = 0>
  explicit operator T() const {
    static_assert(sizeof(T) == 0,
                  "this cast would drop a derivative. To keep it, cast to T, tfops::Wide<T> or "
                  "tfops::Like<T, double>. If none is needed, cast tfops::Value(x)");
    return {};
  }

  TFOPS_INLINE constexpr void tfops_set(V value, const Link& link) {
    Base::tfops_set(value, link);
    tfops_value = value;
  }

  V tfops_value = {};

 private:
  // The compiler knows the size of a local variable, which then stays in registers.
  TFOPS_INLINE constexpr bool MayBeOutput() const {
    return !TFOPS_IS_CONSTANT && __builtin_object_size(this, 0) == SIZE_MAX;
  }
  TFOPS_INLINE uintptr_t Offset(const Tape& tape) const {
    return reinterpret_cast<uintptr_t>(this) - tape.outputs;
  }

  // A sum in an output needs no entry: each term has the output's own gradient.
  template <class T>
  TFOPS_INLINE constexpr bool SpendsOn([[maybe_unused]] const T& term, [[maybe_unused]] int sign) {
    if constexpr (kIsRecorded<T> && !Link::kNeedsCurvature) {
      if (!MayBeOutput()) return false;
      Tape& tape = *tfops_tape();
      if (Offset(tape) >= tape.summed_bytes) return false;
      const uintptr_t element = Offset(tape) / sizeof(Recorded);
      const double weight = static_cast<const Wide<V>*>(tape.weights)[element];
      tape.Seed(term.tfops_link.id, sign * weight);
      const Id before = this->tfops_link.id, spent = tape.first_spent + element;
      if (before != spent) {
        tape.Seed(before, weight);
        this->tfops_link.id = spent;
        ++tape.spent_count;
      }
      return true;
    } else {
      return false;
    }
  }
};

template <class A, class B, class Result = Promoted<A, B>>
TFOPS_INLINE constexpr Result operator+(const A& a, const B& b) {
  const Plain<Result> value = Value(a) + Value(b);
  if constexpr (!kIsRecorded<A>) {
    return {value, b.tfops_link};
  } else if constexpr (!kIsRecorded<B>) {
    return {value, a.tfops_link};
  } else {
    return Chained<Result>(value, a, 1.f, b, 1.f);
  }
}

template <class A, class B, class Result = Promoted<A, B>>
TFOPS_INLINE constexpr Result operator-(const A& a, const B& b) {
  const Plain<Result> value = Value(a) - Value(b);
  if constexpr (!kIsRecorded<B>) {
    return {value, a.tfops_link};
  } else {
    return Chained<Result>(value, a, 1.f, b, -1.f);
  }
}

template <class A, class B, class Result = Promoted<A, B>>
TFOPS_INLINE constexpr Result operator*(const A& a, const B& b) {
  const Plain<Result> x = Value(a), y = Value(b);
  return Chained<Result>(x * y, a, y, b, x, {0, 1, 1, 0});
}

template <class A, class B, class Result = Promoted<A, B>>
TFOPS_INLINE constexpr Result operator/(const A& a, const B& b) {
  const Plain<Result> x = Value(a), y = Value(b), value = x / y, inverse = 1 / y;
  const double mixed = -1.0 * inverse * inverse;
  return Chained<Result>(value, a, inverse, b, -value * inverse,
                         {0, mixed, mixed, -2 * mixed * static_cast<double>(value)});
}

template <class V, class Link>
TFOPS_INLINE constexpr Recorded<Wide<V>, Link> operator+(const Recorded<V, Link>& x) {
  return x;
}

template <class V, class Link>
TFOPS_INLINE constexpr Recorded<Wide<V>, Link> operator-(const Recorded<V, Link>& x) {
  return Chained<Recorded<Wide<V>, Link>>(-Value(x), x, -1.f, 0, 0.f);
}

#define TFOPS_INTERNAL_COMPARISON(sign)                               \
  template <class A, class B, class = Either<A, B>>                   \
  TFOPS_INLINE constexpr bool operator sign(const A& a, const B& b) { \
    return Value(a) sign Value(b);                                    \
  }
TFOPS_INTERNAL_COMPARISON(==)
TFOPS_INTERNAL_COMPARISON(!=)
TFOPS_INTERNAL_COMPARISON(<)
TFOPS_INTERNAL_COMPARISON(<=)
TFOPS_INTERNAL_COMPARISON(>)
TFOPS_INTERNAL_COMPARISON(>=)
#undef TFOPS_INTERNAL_COMPARISON

template <class Stream, class V, class Link>
TFOPS_INLINE auto operator<<(Stream& stream, const Recorded<V, Link>& x)
    -> decltype(stream << Value(x)) {
  return stream << Value(x);
}

}  // namespace internal::recording

}  // namespace tfops

#endif  // TFOPS_INTERNAL_RECORDED_H_
