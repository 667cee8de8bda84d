"""Where an #include leads, and where it should lead when that file is gone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .code import Code, Span
from .declarations import declarations
from .fixes import Edit, Fix
from .proofs import Proof
from .roots import Roots

WORK_SHARDER = "tensorflow/core/util/work_sharder.h"

_COPY = "a copy of work_sharder.h"
_SYSTEM_DIRS = ("/usr/include", "/usr/local/include")
# Tried in turn, each on the result of those before, until TensorFlow has the header.
_MOVES = [
    (r"^(third_party/|external/)+(eigen3|eigen_archive|com_google_absl|org_tensorflow)/", ""),
    (r"^third_party/(tensorflow|absl|tsl|xla)/", r"\1/"),
    (r"^(tensorflow_core/|tensorflow/tensorflow/)", "tensorflow/"),
    (r"\.proto\.h$", ".pb.h"),
    (r"^unsupported/Eigen/CXX11/FixedPoint$", "xla/tsl/framework/fixedpoint/FixedPoint.h"),
    (r"^tensorflow/core/kernels/(bounds_check\.h)", r"tensorflow/core/framework/\1"),
    (r"^tensorflow/core/kernels/(image_resizer_state\.h)", r"tensorflow/core/util/\1"),
    (r"^tensorflow/core/kernels/(eigen_\w+_convolutions\.h)", r"xla/tsl/framework/convolution/\1"),
    (r"^tensorflow/core/kernels/(\w+\.h)", r"tensorflow/core/kernels/image/\1"),
    (r"^tensorflow/core/kernels/image/", "tensorflow/core/kernels/linalg/"),
    (r"^tensorflow/core/util/cuda_", "tensorflow/core/util/gpu_"),
    (r"^tensorflow/core/lib/core/casts\.h", "absl/base/casts.h"),
    (r"^tensorflow/core/(lib/core|public|platform/(default|posix))/", "tensorflow/core/platform/"),
    (r"^tensorflow/core/platform/integral_types\.h", "tensorflow/core/platform/types.h"),
    (r"^tensorflow/core/platform/(tensor\w*\.h)", r"tensorflow/core/framework/\1"),
    (r"^tensorflow/core/framework/selective_", "tensorflow/core/framework/registration/"),
    (r"^tensorflow/core/lib/gtl/optional\.h", "absl/types/optional.h"),
    (r"^tensorflow/core/lib/gtl/stl_util\.h", "absl/algorithm/container.h"),
    (r"^tensorflow/core/util/ptr_util\.h", "absl/memory/memory.h"),
    (r"^tensorflow/(compiler/xla/)?stream_executor/lib/", "tensorflow/core/platform/"),
    (r"^tensorflow/(compiler/xla/)?stream_executor/", "xla/stream_executor/"),
    (r"^tensorflow/compiler/xla/", "xla/"),
    (r"^tensorflow/tsl/", "tsl/"),
    (r"^tsl/", "xla/tsl/"),
    (r"^xla/tsl/", "tsl/"),
    (r"^work_sharder\.h", WORK_SHARDER),
]
_SHARDER_NAMES = {"Shard", "Sharder", "ScopedPerThreadMaxParallelism"}
_SHARDER_NAMES |= {"GetPerThreadMaxParallelism", "SetPerThreadMaxParallelism"}


@dataclass(frozen=True)
class Include:
    span: Span  # Of the name, with its quotes.
    name: str
    own_file: Path | None  # The user's file that it leads to, once fixed.
    fix: Fix | None
    replaced_file: Path | None = None  # One of the user's that the fix passes over.
    doubt: str = ""  # Why a file with that name was not taken for it.


@dataclass(frozen=True)
class SearchPath:
    own: Sequence[str]
    tensorflow: str
    _roots: Roots = field(default_factory=Roots)

    def includes(self, code: Code) -> list[Include]:
        found = list(self._follow_all(code))
        # A later line may show where the folder came from, and so settle an earlier one.
        return list(self._follow_all(code)) if any(item.doubt for item in found) else found

    def _follow_all(self, code: Code) -> Iterator[Include]:
        for line in code.directives:
            named = re.compile(r'\s*("[^"]+"|<[^>]+>)').match(code.masked, line.start("rest"))
            if line["verb"] == "include" and named:
                yield self._follow(code, Span(*named.span(1)))

    def in_tensorflow(self, name: str) -> bool:
        return os.path.isfile(f"{self.tensorflow}/{name}")

    def _follow(self, code: Code, span: Span) -> Include:
        name, is_quoted = code.text[span.start + 1 : span.end - 1], code.text[span.start] == '"'

        def fixed(label: str, new_name: str, own_file: Path | None = None) -> Include:
            quotes = '""' if is_quoted or own_file else "<>"
            edit = Edit(*span, f"{quotes[0]}{new_name}{quotes[1]}")
            complaint, silent = (re.escape(name),), new_name == WORK_SHARDER
            fix = Fix(label, code, span.start, (edit,), complaint, sure=True, silent=silent)
            if own_file:  # The compiler has folders of its own, and what it finds there is meant.
                end = len(code.text)
                fix = replace(fix, proofs=(Proof((end, end), "Missing", name),))
            return Include(span, name, own_file, fix)

        folders = [*([code.path.parent] if is_quoted else []), *map(Path, self.own)]
        if found := next((f / name for f in folders if os.path.isfile(f / name)), None):
            if _is_copied_sharder(found):
                return replace(fixed(_COPY, WORK_SHARDER), replaced_file=found)
            return Include(span, name, found.absolute(), None)
        if self.in_tensorflow(name) or any(os.path.isfile(f"{d}/{name}") for d in _SYSTEM_DIRS):
            return Include(span, name, None, None)

        meant, candidates = self._roots.find(code.path, name, is_quoted)
        if copy := next(filter(_is_copied_sharder, [meant] if meant else candidates), None):
            return replace(fixed(_COPY, WORK_SHARDER), replaced_file=copy)
        if meant:
            relative = os.path.relpath(meant, os.path.realpath(code.path.parent))
            return fixed("includes from the repository's root", relative, meant)
        if moved := self._moved(name):
            return fixed("moved headers", moved)
        doubt = (
            f"Nothing shows that {name} means {' or '.join(map(str, candidates))}. Pass the folder "
            f"that holds {name} in include_dirs, or change the #include to a relative path"
        )
        return Include(span, name, None, None, doubt=doubt if candidates else "")

    def _moved(self, name: str) -> str | None:
        for pattern, replacement in _MOVES:
            name = re.sub(pattern, replacement, name)
            if self.in_tensorflow(name):
                return name
        return None


def _is_copied_sharder(path: Path) -> bool:
    """A copy may be out of date. One that its user has added to is theirs."""
    if path.name != "work_sharder.h":
        return False
    code = Code(path)
    declared = declarations(code)
    return (
        "namespace tensorflow" in code.masked
        and not re.search(r"#\s*define\s+(?!\w*SHARDER_H)", code.masked)
        and {declaration.name for declaration in declared} <= _SHARDER_NAMES
        and [item.name for item in declared].count("Shard") == 1
        and not any(item.has_body for item in declared if item.kind == "function")
    )
