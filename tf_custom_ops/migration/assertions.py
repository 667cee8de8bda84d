"""Compile-time assertions, which keep a fix from being applied to a type it was not meant for.

A pattern cannot tell the type of `x`, and in a macro or a template `x` may have several. So the
fixed copy asserts the type wherever it is used. `tfops migrate` writes fixes without assertions.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

HEADER_NAME = "tfops-assertions.h"
# The header includes nothing, so that the source's own macros still precede every other header.
HEADER = """#pragma GCC system_header
namespace tfops_assertions {
template <class T> T&& Some();
template <class T> struct Itself { using type = T; };
template <class T> struct Itself<T&> : Itself<T> {};
template <class T> struct Itself<T&&> : Itself<T> {};
template <class T> struct Itself<const T> : Itself<T> {};
template <class T, class = void> struct Pointee : Itself<void> {};
template <class T> struct Pointee<T, decltype(void(*Some<T>()))> : Itself<decltype(*Some<T>())> {};
template <class T, class = void> struct Element : Pointee<T> {};
template <class T>
struct Element<T, decltype(void(Some<T>().begin()))> : Pointee<decltype(Some<T>().begin())> {};

template <bool Value> struct Truth { static constexpr bool value = Value; };
template <class Wanted, class T> struct Is : Truth<false> {};
template <class T> struct Is<T, T> : Truth<true> {};
template <class Wanted, class T> struct IsNot : Truth<!Is<Wanted, T>::value> {};
// Braces refuse a conversion that could change a value.
template <class Wanted, class T, class = void> struct Fits : Truth<false> {};
template <class Wanted, class T>
struct Fits<Wanted, T, decltype(void(Wanted{Some<T&>()}))> : Truth<true> {};

template <int Number, bool Holds> struct Assertion;
template <int Number> struct Assertion<Number, true> {};

template <int Number, class String, class View> struct NoView : String {
  explicit NoView(const String& text) : String(text) {}
  operator View() const = delete;
};
}  // namespace tfops_assertions

// Unlike a function, the comma operator keeps a temporary alive for a reference bound to it.
#define TFOPS_ASSERT_TYPE(number, claim, Wanted, of, ...)                                    \\
  (static_cast<void>(sizeof(::tfops_assertions::Assertion<number, ::tfops_assertions::claim< \\
       Wanted, typename ::tfops_assertions::of<decltype((__VA_ARGS__))>::type>::value>)),    \\
   __VA_ARGS__)
"""
_FAILED = re.compile(
    r"\b(?:Assertion<(\d+), false>|NoView<(\d+),|NoView<.*Number = (\d+)|tfops_found_header_(\d+))"
)

Subject = Literal["Itself", "Pointee", "Element"]


class Assertion(NamedTuple):
    """A claim about the type of the expression at `span`, or of its pointee or its elements.

    "NoView" claims that no string_view of that string is taken, and "Missing" that the compiler
    finds no header named `wanted`.
    """

    span: tuple[int, int]
    claim: Literal["Is", "IsNot", "Fits", "NoView", "Missing"]
    wanted: str = ""
    of: Subject = "Itself"

    def brackets(self, number: int) -> tuple[str, str]:
        """The C++ to put before and after the expression. A failure's error quotes `number`."""
        mark = f" /*{number}*/"  # Equal edits at one place are merged, so make this one differ.
        if self.claim == "Missing":
            error = f"#error tfops_found_header_{number}"
            return "", f"\n#if __has_include(<{self.wanted}>)\n{error}\n#endif\n"
        if self.claim == "NoView":
            wrapper = f"::tfops_assertions::NoView<{number}, ::std::string, ::std::string_view>"
            return f"({wrapper}(", f"{mark}))"
        return f" TFOPS_ASSERT_TYPE({number}, {self.claim}, {self.wanted}, {self.of}, ", f"{mark})"


def failed_in(log: str) -> set[int]:
    return {int("".join(groups)) for groups in _FAILED.findall(log)}
