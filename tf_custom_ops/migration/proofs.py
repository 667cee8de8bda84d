"""Claims about types, which the compiler proves in the fixed copies before a fix may stay.

A pattern cannot tell what `x` is in a macro or a template, where it may be several things. So the
copy asks the compiler at every use. A migration writes the fixes without their proofs.
"""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

HEADER_NAME = "tfops-proofs.h"
# It includes nothing, so that the source's own macros still come before every other header.
HEADER = """#pragma GCC system_header
namespace tfops_proofs {
template <class T> T&& Some();
template <class T> struct Bare { using type = T; };
template <class T> struct Bare<T&> : Bare<T> {};
template <class T> struct Bare<T&&> : Bare<T> {};
template <class T> struct Bare<const T> : Bare<T> {};

template <class T> struct Itself : Bare<T> {};
template <class T, class = void> struct Pointee : Bare<void> {};
template <class T> struct Pointee<T, decltype(void(*Some<T>()))> : Bare<decltype(*Some<T>())> {};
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

template <int Number, bool Holds> struct Proof;
template <int Number> struct Proof<Number, true> {};

template <int Number, class String, class View> struct NoView : String {
  explicit NoView(const String& text) : String(text) {}
  operator View() const = delete;
};
}  // namespace tfops_proofs

// Unlike a function, a comma keeps a temporary alive for a reference that is bound to it.
#define TFOPS_PROVE(number, claim, Wanted, of, ...)                                       \\
  (static_cast<void>(sizeof(::tfops_proofs::Proof<number, ::tfops_proofs::claim<Wanted,   \\
       typename ::tfops_proofs::of<decltype((__VA_ARGS__))>::type>::value>)), __VA_ARGS__)
"""
_REFUTED = re.compile(
    r"\b(?:Proof<(\d+), false>|NoView<(\d+),|NoView<.*Number = (\d+)|tfops_finds_the_header_(\d+))"
)

Claim = Literal["Is", "IsNot", "Fits", "NoView", "Missing"]
Subject = Literal["Itself", "Pointee", "Element"]


class Proof(NamedTuple):
    """A claim about the expression at `span`.

    "NoView" says that no view of that string is taken, and "Missing" that the compiler finds no
    header with the name `wanted`.
    """

    span: tuple[int, int]
    claim: Claim
    wanted: str = ""
    of: Subject = "Itself"

    def opening(self, number: int) -> str:
        if self.claim == "Missing":
            return f"\n#if __has_include(<{self.wanted}>)\n#error tfops_finds_the_header_{number}"
        if self.claim == "NoView":
            return f"(::tfops_proofs::NoView<{number}, ::std::string, ::std::string_view>("
        return f" TFOPS_PROVE({number}, {self.claim}, {self.wanted}, {self.of}, "

    def closing(self, number: int) -> str:
        """The number keeps two proofs' brackets at one place from being taken for one edit."""
        ending = {"Missing": "\n#endif\n", "NoView": "))"}.get(self.claim, ")")
        return f" /*{number}*/{ending}"


def refuted_in(log: str) -> set[int]:
    return {int("".join(groups)) for groups in _REFUTED.findall(log)}
