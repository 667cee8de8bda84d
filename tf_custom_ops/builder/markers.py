"""Facts about a library that are linked into it as symbols, for whoever loads it later."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ..base.files import digest_values
from ..base.text import read_text
from ..inspection import DEPENDS_ON_NAMES
from ..toolchain import instructions
from .diagnostics import tool_error
from .inputs import Inputs
from .plan import Plan
from .workspace import Workspace

_OP_NAME = r"(?:\btype_string(?:_view)?|\b(?:def|node_def)\(\)\s*\.\s*op)\s*\(\s*\)"
_COMPARED = re.compile(
    rf"{_OP_NAME}\s*(?:[=!]=|\.(?:compare|r?find|\w+_with))"
    rf"|(?:[=!]=|With\(|Contains\()[\w\s.>()-]*{_OP_NAME}"
)
# Flags that read or write files, each matched together with the flag before it.
_IRRELEVANT = re.compile(r"-(include|imacros|M[FTQ]) .*|.* -(include|imacros|M|save-temps)\S*")
_FIXED_RESOURCE = re.compile(r'\b(?:LookupOrCreate|Create)\s*(?:<[^;(]*>)?\s*\([^;,]*,\s*"')
_MESSAGE = re.compile(r"errors::|Error\s*\(|LOG\w*\s*\(|TraceMe|<<")


def instruction_markers(plan: Plan, work: Workspace) -> list[str]:
    """The compiler is asked, since a wrapper script or `-march` can choose instructions too."""
    key = digest_values("instructions", plan.command_key())
    if (features := work.cache.read_record(key)) is None:
        pairs = zip(["", *plan.cflags], plan.cflags)
        chosen = [flag for before, flag in pairs if not _IRRELEVANT.fullmatch(f"{before} {flag}")]
        command = [*plan.compiler.command, *chosen, "-dM", "-E", "-x", "c++", os.devnull]
        status, macros, log = work.run(command)
        if status != 0:
            raise tool_error("Asking the compiler for its instruction sets", status, log)
        features = instructions.features_among(re.findall(r"#define (\w+)", os.fsdecode(macros)))
        work.cache.write_record(key, features)
    return [instructions.MARK + name for name in features]


def naming_markers(plan: Plan, objects: Iterable[Inputs]) -> list[str]:
    """Marks a library that cannot run under a prefix, beside another version.

    A kernel that branches on its op's name would take another branch. One that keeps a resource
    under a fixed name would find the other version's.
    """
    not_own = plan.system_dirs(plan.sources[0])
    files = {path for part in objects for path in part.reads.files if not path.startswith(not_own)}
    return (
        [DEPENDS_ON_NAMES] if any(_depends_on_names(read_text(path).text) for path in files) else []
    )


def _depends_on_names(text: str) -> bool:
    if "resource_manager" in text and _FIXED_RESOURCE.search(text):
        return True
    for use in re.finditer(_OP_NAME, text):
        start = max(text.rfind(mark, 0, use.start()) for mark in (";", "{", "}")) + 1
        statement = text[start : text.find(";", use.end())]
        if _COMPARED.search(statement) or not _MESSAGE.search(statement):
            return True
    return False
