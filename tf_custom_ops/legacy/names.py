"""Functions and types that were renamed, changed their parameters, or left a common header."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .code import QUALIFIERS, Code
from .fixes import ANYWHERE, Fix, add_lines, insert, replace, wrap
from .project import Project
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
    "int64_t": r"long long|\bInt(32|64)M(ax|in)",
}
_UNDECLARED = (
    r"not (been )?declared|undeclared|not a member|does not name|no (member|type|template) "
)
_UNDECLARED += r"|unknown type|incomplete"


def find_fixes(code: Code, project: Project) -> Iterator[Fix]:
    for rule in (_renamed, _persistent_tensors, _window_sizes, _debug_strings, _long_longs):
        yield from rule(code)
    yield from _lost_includes(code, project)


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


def _renamed(code: Code) -> Iterator[Fix]:
    for word, (text, header) in _RENAMED.items():
        qualifiers = QUALIFIERS if "::" in text else ""
        for match in code.find(rf"{qualifiers}\b{word}\b", word):
            if re.search(r"include\s*<[^\n>]*\Z", code.masked[: match.start()][-200:]):
                continue
            edits = (replace(code, match.span(), text),)
            at, complaint = match.end() - len(word), (rf"\b{word}\b", _UNDECLARED)
            yield Fix("renamed APIs", code, at, edits, complaint, header=header)


def _persistent_tensors(code: Code) -> Iterator[Fix]:
    """A kernel now keeps an ordinary tensor."""
    for match in code.find(r"(?:\.|->)\s*(allocate_persistent)\s*\(", "allocate_persistent"):
        arguments = code.arguments(match.end() - 1)
        if len(arguments) >= 4:
            access = code.masked[slice(*arguments[3])]
            edits = [replace(code, match.span(1), "allocate_temp")]
            edits += [replace(code, (arguments[2].end, arguments[3].end), "")]
            if access not in ("nullptr", "NULL", "0"):
                pointer = access[1:] if access.startswith("&") else f"*({access})"
                edits += wrap(arguments[2], f"{pointer} = ", "")
            yield Fix(_CHANGED, code, match.start(1), tuple(edits), ("allocate_persistent",))
    for match in code.find(r"(\.|->)\s*(AccessTensor)\s*\(", "AccessTensor"):
        start, end = code.receiver_start(match.start()), code.closing(match.end() - 1) + 1
        opening = insert(start, "(&" if match[1] == "." else "(", start - end)
        edits = [opening, replace(code, (match.start(), end), ")")]
        yield Fix(_CHANGED, code, match.start(2), tuple(edits), ("AccessTensor",))


def _window_sizes(code: Code) -> Iterator[Fix]:
    """The forms without a dilation are gone, and the others have taken their names."""
    for match in code.find(r"\b(GetWindowedOutputSize(Verbose)?)(V2)?\s*\(", "GetWindowed"):
        arguments = code.arguments(match.end() - 1)
        header = f"{_FRAMEWORK}/kernel_shape_util.h"
        if match[3]:
            edits = [replace(code, match.span(3), "")]
        elif len(arguments) == (7 if match[2] else 6):
            edits = [insert(arguments[2].start, "/*dilation_rate=*/1, ")]
        else:
            continue
        yield Fix(_CHANGED, code, match.start(), tuple(edits), (match[1],), header=header)


def _debug_strings(code: Code) -> Iterator[Fix]:
    """ResourceBase made it const, and so a mutex that it locks has to be mutable."""
    for match in code.find(r"\b(DebugString)\s*\(\s*\)(?=\s*(override|final|[;{]))", "DebugString"):
        declares = re.search(
            r"string\s+(\w+\s*(<[^<>]*>)?\s*::\s*)?\Z", code.masked[: match.start()]
        )
        if declares:
            # Without `override`, the error is wherever the class is used.
            scope = ANYWHERE if match[2] != "override" else None
            complaint = r"DebugString|'override' hides|abstract class"
            edits = [insert(match.end(), " const")]
            yield Fix(_CHANGED, code, match.start(), tuple(edits), (complaint,), scope=scope)
    for lock in code.find(r"\b\w*_lock\s+\w+\s*[({]\s*(\w+)", "DebugString"):
        for member in code.find(rf"(?<=[;:{{}}])\s*({QUALIFIERS}mutex\s+{lock[1]}\b)"):
            edits = [insert(member.start(1), "mutable ")]
            yield Fix(_CHANGED, code, lock.start(1), tuple(edits), (r"const [\w:]*mutex",))


def _long_longs(code: Code) -> Iterator[Fix]:
    """int64 was long long, and is now long."""
    for match in code.find(r"\b(?:max|min)(?=\s*\((?!\s*\)))"):
        for name, other_type in _COMMON_TYPES.items():
            edits = [insert(match.end(), f"<{name}>")]
            conflict = (match[0], "conflicting types", other_type)
            yield Fix("int64 as long long", code, match.start(), tuple(edits), conflict)
    for match in code.find(r"\b(unsigned\s+)?long\s+long(\s+int)?\b", "long"):
        edits = [replace(code, match.span(), "uint64_t" if match[1] else "int64_t")]
        complaint = ("long long", r"(?<!long )\blong\b(?! long)|int64")
        yield Fix("int64 as long long", code, match.start(), tuple(edits), complaint)
