"""Functions and types that were renamed, changed their parameters, or left a common header."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .code import PLAIN_NAME, QUALIFIERS, Code, Span
from .fixes import ANYWHERE, Fix, add_lines, insert, receiver_is, replace, wrap
from .project import Project
from .proofs import Proof
from .statuses import CODES, camel_case

_CHANGED = "changed APIs"
_FRAMEWORK = "tensorflow/core/framework"
# The new name of each, and its header. One with a namespace replaces the old qualifiers too.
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
# What other headers used to bring in.
_HEADERS = {
    r"InferenceContext|ShapeHandle|DimensionHandle": f"{_FRAMEWORK}/shape_inference.h",
    r"UnchangedShape\w*|ScalarShape|UnknownShape|NoOutputs": f"{_FRAMEWORK}/common_shape_fns.h",
    r"GetWindowedOutputSize\w*|Get3dOutputSize\w*": f"{_FRAMEWORK}/kernel_shape_util.h",
    r"FastBoundsCheck|SubtleMustCopy": f"{_FRAMEWORK}/bounds_check.h",
    r"TF_CALL_\w+": f"{_FRAMEWORK}/register_types.h",
    r"ResourceBase|ResourceMgr": f"{_FRAMEWORK}/resource_mgr.h",
    r"NodeDef": f"{_FRAMEWORK}/node_def.pb.h",
    r"TensorProto": f"{_FRAMEWORK}/tensor.pb.h",
    r"TensorShapeProto": f"{_FRAMEWORK}/tensor_shape.pb.h",
    r"Shard": "tensorflow/core/util/work_sharder.h",
    r"ThreadPool": "tensorflow/core/platform/threadpool.h",
    r"BlockingCounter": "tensorflow/core/platform/blocking_counter.h",
    r"Notification": "tensorflow/core/platform/notification.h",
    r"mutex_lock|tf_shared_lock": "tensorflow/core/platform/mutex.h",
    r"InvalidArgument|TF_RETURN_IF_ERROR": "tensorflow/core/platform/errors.h",
    r"ArraySlice|MutableArraySlice": "tensorflow/core/lib/gtl/array_slice.h",
    r"InlinedVector": "tensorflow/core/lib/gtl/inlined_vector.h",
    r"StringPiece": "tensorflow/core/platform/stringpiece.h",
    r"str_util": "tensorflow/core/platform/str_util.h",
    r"StrCat|StrAppend": "tensorflow/core/platform/strcat.h",
    r"Printf|Appendf": "tensorflow/core/platform/stringprintf.h",
    r"safe_strto\w+": "tensorflow/core/platform/numbers.h",
    r"numeric_limits": "limits",
    r"u?int(?:8|16|32|64)_t": "cstdint",
}
# What std::min or std::max is to take, by the type that does not fit. kint64max has a class now.
_COMMON_TYPES = {
    "uint64_t": r"long long unsigned|unsigned long long|Uint64Max",
    "int64_t": r"(?<!unsigned )long long(?! unsigned)|\bInt64M(ax|in)",
    "int32_t": r"\bInt32M(ax|in)",
}
_CLASS_HEAD = r"\b(?:class|struct)\s+(\w+)\s*(?:<[^;{}]*?>\s*)?(?:final\s*)?(?::([^;{}]*))?"
_UNDECLARED = (
    r"not (been )?declared|undeclared|not a member|does not name|no (member|type|template) "
)
_UNDECLARED += r"|unknown type|incomplete"


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    for rule in (_renamed, _persistent_tensors, _window_sizes, _debug_strings, _lost_includes):
        yield from rule(code, project)
    yield from _extremes(code)
    yield from _long_longs(code)


def _lost_includes(code: Code, project: Project) -> Iterator[Fix]:
    included = [item.name for items in project.includes.values() for item in items]
    uses_tensorflow = any("tensorflow/" in name for name in included)
    for pattern, header in _HEADERS.items():
        if "/" not in header or (uses_tensorflow and project.search_path.in_tensorflow(header)):
            for match in code.find(rf"\b(?:{pattern})\b"):
                is_macro = match[0].startswith("TF_CALL")  # It is then taken for a declaration.
                complaint = ("expected|specifier",) if is_macro else (match[0], _UNDECLARED)
                yield Fix("missing includes", code, match.start(), (), complaint, header=header)
    for match in code.find(r"\b(ThreadPoolDevice|eigen_cpu_device|eigen_device|device)\b"):
        if not project.defines("EIGEN_USE_THREADS"):
            lines = ["#ifndef EIGEN_USE_THREADS", "#define EIGEN_USE_THREADS", "#endif"]
            edits = (add_lines(code, 0, lines, rank=-2),)
            complaint = "ThreadPoolDevice", "incomplete|undefined"
            yield Fix("EIGEN_USE_THREADS", code, match.start(), edits, complaint)


def _renamed(code: Code, project: Project) -> Iterator[Fix]:
    for word, (text, header) in _RENAMED.items():
        for match in code.find(rf"({QUALIFIERS})\b({word})\b", word):
            # A function of the user's or of another library may do anything under that name.
            if project.has_own(word) or not project.is_tensorflows_scope(match[1]):
                continue
            if re.search(r"include\s*<[^\n>]*\Z", code.masked[: match.start()][-200:]):
                continue
            edits = (replace(code, match.span(0 if "::" in text else 2), text),)
            at, complaint = match.end() - len(word), (rf"\b{word}\b", _UNDECLARED)
            yield Fix("renamed APIs", code, at, edits, complaint, header=header)


def _persistent_tensors(code: Code, project: Project) -> Iterator[Fix]:
    """A kernel now keeps an ordinary tensor."""
    for match in code.find(r"(?:\.|->)\s*(allocate_persistent)\s*\(", "allocate_persistent"):
        arguments = code.arguments(match.end() - 1)
        if len(arguments) >= 4:
            kept, access = (code.masked[slice(*span)] for span in arguments[2:4])
            edits = [replace(code, match.span(1), "allocate_temp")]
            edits += [replace(code, (arguments[2].end, arguments[3].end), "")]
            if access.startswith("&"):
                edits += wrap(arguments[2], f"{access[1:]} = ", "")
            elif not re.fullmatch(PLAIN_NAME, access):
                continue
            elif access not in ("nullptr", "NULL", "0"):  # It may still be null when it runs.
                edits += wrap(
                    arguments[2], f"{access} ? *{access} = {' '.join(kept.split())} : ", ""
                )
            complaint = "allocate_persistent", "OpKernelCon"
            yield Fix(_CHANGED, code, match.start(1), tuple(edits), complaint)
    for match in code.find(rf"(\.|->)\s*(AccessTensor)\s*\({PLAIN_NAME}\)", "AccessTensor"):
        start, end = code.receiver_start(match.start()), match.end()
        opening = insert(start, "(&" if match[1] == "." else "(", start - end)
        edits = [opening, replace(code, (match.start(), end), ")")]
        proofs = (receiver_is(code, match, "::tensorflow::Tensor"),)
        yield Fix(_CHANGED, code, match.start(2), tuple(edits), ("AccessTensor",), proofs=proofs)


def _window_sizes(code: Code, project: Project) -> Iterator[Fix]:
    """The forms without a dilation are gone, and the others have taken their names."""
    for match in code.find(r"\b(GetWindowedOutputSize(Verbose)?)(V2)?\s*\(", "GetWindowed"):
        arguments = code.arguments(match.end() - 1)
        header = f"{_FRAMEWORK}/kernel_shape_util.h"
        if project.has_own(match[1] + (match[3] or "")):
            continue
        if match[3]:
            edits = [replace(code, match.span(3), "")]
        elif len(arguments) == (7 if match[2] else 6):
            edits = [insert(arguments[2].start, "/*dilation_rate=*/1, ")]
        else:
            continue
        yield Fix(_CHANGED, code, match.start(), tuple(edits), (match[1],), header=header)


def _debug_strings(code: Code, project: Project) -> Iterator[Fix]:
    """ResourceBase made it const, and so a mutex that it locks has to be mutable."""
    for match in code.find(r"\b(DebugString)\s*\(\s*\)(?=\s*(override|final|[;{]))", "DebugString"):
        head = code.masked[: match.start()][-200:]
        declares = re.search(r"string\s+(?:(\w+)\s*(?:<[^<>]*>)?\s*::\s*)?\Z", head)
        if declares and _inherits_debug_string(
            declares[1] or _class_at(code, match.start()), project
        ):
            # Without `override`, the error is wherever the class is used.
            scope = ANYWHERE if match[2] != "override" else None
            complaint = r"DebugString|'override' hides|abstract class"
            edits = [insert(match.end(), " const")]
            # All change together, or a subclass's would silently stop overriding its parent's.
            yield Fix(
                _CHANGED,
                code,
                match.start(),
                tuple(edits),
                (complaint,),
                scope=scope,
                leads="DebugString",
                follows="DebugString",
            )
    for lock in code.find(r"\b\w*_lock\s+\w+\s*[({]\s*(\w+)", "DebugString"):
        for member in code.find(rf"(?<=[;:{{}}])\s*({QUALIFIERS}mutex\s+{lock[1]}\b)"):
            edits = [insert(member.start(1), "mutable ")]
            yield Fix(_CHANGED, code, lock.start(1), tuple(edits), (r"const [\w:]*mutex",))


def _class_at(code: Code, position: int) -> str:
    head = re.search(rf"{_CLASS_HEAD}\Z", code.masked[: code.enclosing(position)][-500:])
    return head[1] if head else ""


def _inherits_debug_string(name: str, project: Project) -> bool:
    """Whether the class has an ancestor from outside the user's files, as ResourceBase is."""
    bases: dict[str, list[str]] = {}
    for code in project.files:
        for head in code.find(rf"{_CLASS_HEAD}\{{"):
            listed = re.sub(r"<.*?>+", "", head[2] or "", flags=re.S)
            bases.setdefault(head[1], []).extend(re.findall(r"(\w+)\s*(?:,|\Z)", listed))
    family = list(bases.get(name, ()))
    for base in family:
        family += [parent for parent in bases.get(base, ()) if parent not in family]
    return any(base not in bases for base in family)


def _extremes(code: Code) -> Iterator[Fix]:
    """std::min and std::max want one type, and int64 is no longer that of 1LL or kint64max."""
    for match in code.find(r"\b(max|min)\s*\("):
        values = code.arguments(match.end() - 1)[:2]
        if values and code.masked[values[0].start] == "{":
            values = code.arguments(values[0].start)
        span = Span(code.receiver_start(match.end() - 1), code.closing(match.end() - 1) + 1)
        before = code.masked[code.statement_at(span.start).start : span.start]
        # The result may refer to a converted argument, which ends with the statement.
        if len(values) < 2 or ("return" in before and code.result_type(span.start, "&")):
            continue
        is_bound = re.search(r"&\s*\w+\s*[=({]", before)
        for name, other_type in _COMMON_TYPES.items():
            copying = wrap(span, f"static_cast<{name}>(") if is_bound else ()
            yield Fix(
                "int64 as long long",
                code,
                match.start(),
                (insert(match.end(1), f"<{name}>"), *copying),
                (match[1], "conflicting types", other_type),
                proofs=tuple(Proof(value, "Fits", name) for value in values),
                refusal=f"The arguments of {match[1]} have different types, and making both {name} "
                "could change a value. Give them one type",
            )


def _long_longs(code: Code) -> Iterator[Fix]:
    """int64 was long long, and is now long. Both have the same values."""
    for match in code.find(r"\b(unsigned\s+)?long\s+long(\s+int)?\b", "long"):
        edits = [replace(code, match.span(), "uint64_t" if match[1] else "int64_t")]
        complaint = ("long long", r"(?<!long )\blong\b(?! long)|int64")
        yield Fix("int64 as long long", code, match.start(), tuple(edits), complaint)
