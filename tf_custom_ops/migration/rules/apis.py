"""Functions and types that were renamed, or whose parameters changed."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from ..assertions import Assertion
from ..fixes import (
    ANYWHERE,
    Fix,
    insert,
    receiver_is,
    replace,
    wrap,
)
from ..reading.code import Code, Span, reachable
from ..reading.expressions import (
    PLAIN_NAME,
    QUALIFIERS,
    arguments,
    function_calls,
    member_calls,
    receiver_start,
)
from ..reading.project import Project
from .headers import UNDECLARED
from .statuses import CODES, camel_case

# The new name and its header. A new name with a namespace replaces the old qualifiers too.
_RENAMED = {
    "PersistentTensor": ("tensorflow::Tensor", ""),
    "IsLegacyScalar": ("tensorflow::TensorShapeUtils::IsScalar", ""),
    "IsLegacyVector": ("tensorflow::TensorShapeUtils::IsVector", ""),
    "tensorflow_gpu_device_info": ("tensorflow_accelerator_device_info", ""),
    "GpuDeviceInfo": ("AcceleratorDeviceInfo", ""),
    "optional": ("std::optional", "optional"),
    "nullopt": ("std::nullopt", "optional"),
    "MakeUnique": ("std::make_unique", "memory"),
    "WrapUnique": ("absl::WrapUnique", "absl/memory/memory.h"),
    "bit_cast": ("absl::bit_cast", "absl/base/casts.h"),
    "CUnescape": ("absl::CUnescape", "absl/strings/escaping.h"),
    "FromAbslStatus": ("absl::Status", ""),
    "ToAbslStatus": ("absl::Status", ""),
    "error_name": ("absl::StatusCodeToString", ""),
    **{f"kZeroPad{n}": (f"absl::kZeroPad{n}", "absl/strings/str_cat.h") for n in range(2, 17)},
    **{f"Is{code}": (f"absl::Is{code}", "") for code in map(camel_case, CODES.split("|")[1:])},
}
# The type for std::min and std::max, by the argument type that the error names.
_COMMON_TYPES = {
    "uint64_t": r"long long unsigned|unsigned long long|Uint64Max",
    "int64_t": r"(?<!unsigned )long long(?! unsigned)|\bInt64M(ax|in)",
    "int32_t": r"\bInt32M(ax|in)",
}
_CLASS_HEAD = r"\b(?:class|struct)\s+(\w+)\s*(?:<[^;{}]*?>\s*)?(?:final\s*)?(?::([^;{}]*))?"
_LONG_LONG = "int64 as long long"
_changed = functools.partial(Fix, "changed APIs")


def _renamed(code: Code, project: Project) -> Iterator[Fix]:
    for word, (text, header) in _RENAMED.items():
        for match in code.find(rf"({QUALIFIERS})\b({word})\b", word):
            # The user's function, or another library's, may do anything under the same name.
            is_foreign = project.declares(word) or not project.is_tensorflows_scope(match[1])
            if not is_foreign and not code.before(match.start(), r"include\s*<[^\n>]*"):
                edit = replace(code, match.span(0 if "::" in text else 2), text)
                errors = rf"\b{word}\b", UNDECLARED
                yield Fix("renamed APIs", code, match.start(2), [edit], errors, header=header)


def _persistent_tensors(code: Code, project: Project) -> Iterator[Fix]:
    """A kernel now keeps an ordinary Tensor in place of a PersistentTensor."""
    for call in member_calls(code, "allocate_persistent"):
        if len(call.arguments) < 4:
            continue
        kept, last = call.arguments[2:4]
        edits = [replace(code, call.name_span, "allocate_temp")]
        edits.append(replace(code, (kept.end, last.end), ""))
        if (pointer := code[last]).startswith("&"):
            edits += wrap(kept, f"{pointer[1:]} = ", "")
        elif not re.fullmatch(PLAIN_NAME, pointer):
            continue
        elif pointer not in ("nullptr", "NULL", "0"):  # A variable may be null at run time.
            edits += wrap(kept, f"{pointer} ? *{pointer} = {' '.join(code[kept].split())} : ", "")
        yield _changed(code, call.at, edits, ["allocate_persistent", "OpKernelCon"])
    for call in member_calls(code, rf"AccessTensor(?=\s*\({PLAIN_NAME}\))"):
        start, is_tensor = call.receiver.start, receiver_is(call, "::tensorflow::Tensor")
        edits = [insert(start, "(&" if call.prefix == "." else "(", start - call.end)]
        edits.append(replace(code, (call.start, call.end), ")"))
        yield _changed(code, call.at, edits, ["AccessTensor"], assertions=[is_tensor])


def _window_sizes(code: Code, project: Project) -> Iterator[Fix]:
    """The functions without a dilation are gone, and the V2 functions have taken their names."""
    for call in function_calls(code, "GetWindowedOutputSize(?:Verbose)?(?:V2)?", "GetWindowed"):
        name = call.name.removesuffix("V2")
        if name != call.name:
            edit = replace(code, (call.at + len(name), call.name_span.end), "")
        elif len(call.arguments) == (7 if "Verbose" in name else 6):
            edit = insert(call.arguments[2].start, "/*dilation_rate=*/1, ")
        else:
            continue
        if not project.declares(call.name):
            header = "tensorflow/core/framework/kernel_shape_util.h"
            yield _changed(code, call.at, [edit], [name], header=header)


def _debug_strings(code: Code, project: Project) -> Iterator[Fix]:
    """ResourceBase::DebugString became const, so a mutex that it locks has to be mutable."""
    # All overrides change together, or a subclass's would silently stop overriding its parent's.
    override = functools.partial(_changed, code, group="DebugString", triggers="DebugString")
    for match in code.find(r"\bDebugString\s*\(\s*\)(?=\s*(override|final|[;{]))", "DebugString"):
        head = code.before(match.start(), r"string\s+(?:(\w+)\s*(?:<[^<>]*>)?\s*::\s*)?")
        around = code.before(code.enclosing(match.start()), _CLASS_HEAD)
        if head and _has_outside_ancestor(head[1] or (around[1] if around else ""), project):
            # Without `override`, the error appears wherever the class is used.
            scope = None if match[1] == "override" else ANYWHERE
            error = r"DebugString|'override' hides|abstract class"
            yield override(match.start(), [insert(match.end(), " const")], [error], scope=scope)
    for lock in code.find(r"\b\w*_lock\s+\w+\s*[({]\s*(\w+)", "DebugString"):
        for member in code.find(rf"(?<=[;:{{}}])\s*({QUALIFIERS}mutex\s+{lock[1]}\b)"):
            edit = insert(member.start(1), "mutable ")
            yield _changed(code, lock.start(1), [edit], [r"const [\w:]*mutex"])


def _has_outside_ancestor(name: str, project: Project) -> bool:
    """Whether the class inherits from one outside the user's files, as ResourceBase is."""
    bases: dict[str, list[str]] = {}
    for head in (head for code in project.files for head in code.find(rf"{_CLASS_HEAD}\{{")):
        listed = re.sub(r"<.*?>+", "", head[2] or "", flags=re.S)
        bases.setdefault(head[1], []).extend(re.findall(r"(\w+)\s*(?:,|\Z)", listed))
    ancestors = reachable(bases.get(name, ()), lambda base: " ".join(bases.get(base, ())))
    return not ancestors.issubset(bases)


def _min_and_max(code: Code, project: Project) -> Iterator[Fix]:
    """std::min and std::max want one type, and int64 is no longer the type of 1LL or kint64max."""
    for call in function_calls(code, "max|min"):
        values = call.arguments[:2]
        if values and code[values[0]].startswith("{"):
            values = arguments(code, values[0].start)
        span = Span(receiver_start(code, call.opening), call.end)
        before = code.statement_before(span.start)
        # The result may refer to a converted argument, which lasts only for the statement.
        if len(values) < 2 or ("return" in before and code.result_type(span.start, "&")):
            continue
        is_bound = re.search(r"&\s*\w+\s*[=({]", before)
        for name, other_type in _COMMON_TYPES.items():
            edits = [insert(call.name_span.end, f"<{name}>")]
            edits += wrap(span, f"static_cast<{name}>(") if is_bound else []
            errors = call.name, "conflicting types", other_type
            fit = [Assertion(value, "Fits", name) for value in values]
            advice = (
                f"The arguments of {call.name} have different types, and making both {name} "
                "could change a value. Give them one type"
            )
            yield Fix(_LONG_LONG, code, call.at, edits, errors, assertions=fit, advice=advice)


def _long_longs(code: Code, project: Project) -> Iterator[Fix]:
    """int64 was long long and is now long, which is another type with the same values."""
    for match in code.find(r"\b(unsigned\s+)?long\s+long(\s+int)?\b", "long"):
        edit = replace(code, match.span(), "uint64_t" if match[1] else "int64_t")
        errors = "long long", r"(?<!long )\blong\b(?! long)|int64"
        yield Fix(_LONG_LONG, code, match.start(), [edit], errors)


RULES = _renamed, _persistent_tensors, _window_sizes, _debug_strings, _min_and_max, _long_longs
