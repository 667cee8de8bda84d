"""The elements of string tensors became tstring, which has few of std::string's members."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .code import QUALIFIERS, Code, Span
from .fixes import ANYWHERE, Edit, Fix, call_as_function, insert, replace, wrap
from .project import Project

_ELEMENTS = "string tensors"
_NO_DATA_TYPE = r"DataTypeToEnum<.*basic_string|(?s:basic_string.*Data Type not supported)"
# What std::string_view has and tstring lacks. Through a view, a write does not compile.
_READERS = r"r?find|find_(?:first|last)(?:_not)?_of|copy|c?r(?:begin|end)|cbegin|cend|compare"
_STRING = rf"(?<![\w:]){QUALIFIERS}(?<!\w)string\b(?!\s*(?:::|[({{]))"
_TAKES_ELEMENT_TYPE = re.compile(
    r"(?:(?:\.|->|\btemplate)\s*(?:flat|scalar|vec|matrix|tensor|shaped|flat_\w+_dims|"
    r"unaligned_flat|unaligned_shaped|TypeConstraint)|\b(?:TTypes|DataTypeToEnum))"
    r"\s*<\s*(?:const\s+)?\Z"
)


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    yield from _tensor_elements(code, project)
    yield from _references(code)
    yield from _element_members(code)
    yield from _results_by_pointer(code)
    yield from _writers(code)


def _tensor_elements(code: Code, project: Project) -> Iterator[Fix]:
    for match in code.find(_STRING, "string"):
        start, end = match.span()
        before, after = code.masked[max(0, start - 80) : start], code.masked[end : end + 80]
        edits = (_tstring(code, match.span()),)
        if _TAKES_ELEMENT_TYPE.search(before):
            own = re.search(r"(\w+)\s*<\s*(const\s+)?\Z", before)
            # The user's own class may have a member of that name.
            sure = not (own and project.declares_template(own[1]))
            yield Fix(_ELEMENTS, code, start, edits, ("basic_string",), sure)
        elif re.match(r"\s*(const\s*)?[&*]", after):
            yield Fix(_ELEMENTS, code, start, edits, ("tstring|bind non-const", "basic_string"))
        elif re.search(r"[<(,]\s*\Z", before) and re.match(r"\s*[>),]", after):
            complaint = f"{_NO_DATA_TYPE}|tstring.*basic_string"
            yield Fix(_ELEMENTS, code, start, edits, (complaint,))
            # g++ does not say where the class of a virtual function was instantiated.
            user = re.search(r"(\w+)\s*([<(])[^<>()]*\Z", before)
            if user and user[2] == "<" and project.declares_template(user[1]):
                named = (_NO_DATA_TYPE, rf"\b{user[1]}<")
                yield Fix(_ELEMENTS, code, start, edits, named, scope=ANYWHERE)
            elif user and "REGISTER" in user[1]:
                yield Fix(_ELEMENTS, code, start, edits, (_NO_DATA_TYPE,), scope=ANYWHERE)


def _references(code: Code) -> Iterator[Fix]:
    """A `const string&` to an element compiles, but is then to a copy, which soon ends."""
    typed = rf"<\s*(?:const\s+)?{_STRING}\s*>"
    maps = [m[1] for m in code.find(rf"(\w+)\s*[=(][^;=]*?{typed}\s*\([^;()]*\)\)?\s*;", "string")]
    maps += [m[1] for m in code.find(rf"TTypes\s*{typed}\s*::\s*\w+[\s&]+(\w+)", "TTypes")]
    element = rf"(?:[^;]*{typed}\s*\([^;()]*\)|{'|'.join(maps) or '(?!)'})\s*\([^;]*\)\s*;"
    has_views = re.search(r"StringPiece|string_view", code.masked)
    for match in code.find(rf"({_STRING})\s*(?:const\s*)?&\s*(\w+)\s*=\s*{element}", "string"):
        # Where nothing outlives the copy, it can stay one, with all of std::string's members.
        name = match[2]
        escapes = rf"\b{name}\s*\.\s*(data|c_str|begin)\b|&\s*{name}\b|return\s+{name}\s*;"
        if has_views or re.search(escapes, code.masked[match.end() :]):
            yield Fix(_ELEMENTS, code, match.start(), (_tstring(code, match.span(1)),), sure=True)
    for match in code.find(rf"\breturn\s+{element}", "return"):
        if result := code.result_type(match.start(), rf"({_STRING})\s*(?:const\s*)?&"):
            yield Fix(_ELEMENTS, code, match.start(), (_tstring(code, result.span(1)),), sure=True)


def _tstring(code: Code, span: tuple[int, int]) -> Edit:
    # A bare `string` may be std's, in which case a bare `tstring` would be unknown.
    opened = re.search(r"^using\s+namespace\s+tensorflow\s*;", code.masked[: span[0]], re.M)
    is_bare = opened and code.masked[slice(*span)] == "string"
    return replace(code, span, "tstring" if is_bare else "tensorflow::tstring")


def _element_members(code: Code) -> Iterator[Fix]:
    edits: tuple[Edit, ...]
    for match in code.find(rf"(?:\.|->)\s*(substr|at|front|{_READERS})\s*\("):
        if match[1] in ("at", "front"):
            index = "operator[](0" if match[1] == "front" else "operator[]("
            edits = (replace(code, (match.start(1), match.end()), index),)
        else:
            kind = "std::string(" if match[1] == "substr" else "absl::string_view("
            edits = call_as_function(code, match, kind, ").", match.start(1))
        yield Fix(_ELEMENTS, code, match.start(1), edits, (rf"\b{match[1]}\b", "tstring"))
    for match in code.find(r"(?<![\s+])\s*(\+=)\s*(?=([^;{}]*);)", "+="):
        start, end = code.receiver_start(match.start()), match.end(2)
        if match[2].count("(") != match[2].count(")"):
            continue
        # A std::string takes a character too, which append does not.
        is_text = re.fullmatch(r'"_*"\s*', match[2])
        member = ".append(" if is_text else ".append(std::string() += "
        edits = (replace(code, match.span(), member), insert(end, ")"))
        if code.masked[start - 1 : start] == "*":
            edits += wrap((start - 1, match.start()), "(")
        # clang++ does not name the type.
        complaint = (r"\+='.*tstring|no viable overloaded '\+='",)
        yield Fix(_ELEMENTS, code, match.start(1), edits, complaint)


def _results_by_pointer(code: Code) -> Iterator[Fix]:
    """Readers such as ReadNBytes now fill a tstring, so the variable has to be one."""
    declared = {}
    for match in code.find(rf"({_STRING})\s+(\w+)\s*;|[(,]\s*&\s*(\w+)(?=\s*[,)])", "string"):
        if match[2]:
            declared[match[2]] = match.span(1)
        elif match[3] in declared:
            edits = (_tstring(code, declared[match[3]]),)
            yield Fix(
                _ELEMENTS, code, match.start(3), edits, (r"string ?\*.* to '[\w:]*tstring ?\*",)
            )


def _writers(code: Code) -> Iterator[Fix]:
    """Functions that write to a std::string, given an element's address."""
    complaint = (r"tstring ?\*",)
    for match in code.find(r"(?:\.|->)\s*(SerializeToString)\s*\(", "SerializeToString"):
        edits = call_as_function(code, match, "tensorflow::SerializeToTString(", ", ")
        header = "tensorflow/core/platform/protobuf.h"
        yield Fix(_ELEMENTS, code, match.start(1), edits, complaint, header=header)
    for match in code.find(rf"{QUALIFIERS}\b(StrAppend)\s*\(", "StrAppend"):
        target, *parts = code.arguments(match.end() - 1) or [Span(0, 0)]
        if parts:
            edits = (
                replace(code, match.span(), "("),
                replace(code, (target.end, parts[0].start), ")->append(absl::StrCat("),
                insert(parts[-1].end, ")"),
            )
            header = "absl/strings/str_cat.h"
            yield Fix(_ELEMENTS, code, match.start(1), edits, complaint, header=header)
