"""What a source does before it includes op_kernel.h, which a precompiled header must do too."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .compile import command_for
from .plan import Plan
from .workspace import Workspace

KERNEL_HEADER = "tensorflow/core/framework/op_kernel.h"

_MARK = b"tfops_reached_op_kernel_h"
# The real headers take a second to preprocess. The missing file ends the run early.
_STUB_HEADERS = {
    KERNEL_HEADER: _MARK + b";\n#include <tfops/no such header>\n",
    "tensorflow/core/framework/op.h": b"",
    "tensorflow/core/framework/shape_inference.h": b"",
    "tensorflow/core/framework/common_shape_fns.h": b"",
}
_LINE = re.compile(
    rb'^# \d+ "(?P<file>.*)"[ \d]*$|^#(?P<verb>define|undef|pragma) +(?P<name>\w+).*', re.M
)
_HARMLESS_PRAGMA = re.compile(rb"#pragma +(once|(GCC|clang) diagnostic)\b")


def header_text(
    plan: Plan, source: Path, work: Workspace, folder: Path, headers: Sequence[str]
) -> bytes | None:
    """Returns a header that the source could start with to no effect, or None if there is none.

    Macros such as EIGEN_USE_THREADS change what TensorFlow's headers declare, so the header repeats
    the source's macros that `headers` mention. Others stay out, so that sources can share it.
    """
    output, reached, _ = _preprocess(plan, source, work, folder).partition(_MARK)
    if not reached:
        return None

    not_own = ("<", *plan.system_dirs(source))
    tensorflows = (
        f"{folder}/",
        plan.tensorflow.include_dir,
        os.path.realpath(plan.tensorflow.include_dir),
    )
    directives, own, late = [], False, False
    for line in _LINE.finditer(output):
        if line["file"] is not None:
            late = late or os.fsdecode(line["file"]).startswith(tensorflows)
            own = not os.fsdecode(line["file"]).startswith((*not_own, *tensorflows))
        elif own and line["verb"] != b"pragma":
            directives.append((line, late))
        elif own and not _HARMLESS_PRAGMA.match(line[0]):
            return None

    mentioned = _mentioned([line for line, _ in directives], headers)
    kept = [(line, late) for line, late in directives if line["name"] in mentioned]
    if any(late for _, late in kept):  # The macro would affect headers that precede it.
        return None
    names = sorted(mentioned)
    return b"\n".join(
        [
            *(b'#pragma push_macro("%s")' % name for name in names),
            *(line[0] for line, _ in kept),
            b'#include "%s"' % KERNEL_HEADER.encode(),
            *(b'#pragma pop_macro("%s")' % name for name in names),
            b"",
        ]
    )


def _preprocess(plan: Plan, source: Path, work: Workspace, folder: Path) -> bytes:
    for name, text in _STUB_HEADERS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text)
    command = command_for(plan, source, folder / "source.cc", [f"-I{folder}"])
    return work.run([*(word for word in command if word != "-c"), "-E", "-dD"])[1]


def _mentioned(directives: list[re.Match[bytes]], headers: Sequence[str]) -> set[bytes]:
    if not directives:
        return set()
    bodies = [line[0][line.end("name") - line.start() :] for line in directives]
    text = b"\n".join(
        [*bodies, *(Path(path).read_bytes() for path in headers if os.path.isfile(path))]
    )
    # A pattern that starts with the name is searched for much faster than one with a lookbehind.
    names = {line["name"] for line in directives}
    return {name for name in names if re.search(rb"%s(?<!\w%s)\b" % (name, name), text)}
