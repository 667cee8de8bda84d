"""Facts about a library that are linked into it as symbols, for whoever loads it later."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..base.files import digest_values
from ..cache.store import Cache
from ..inspection.trial import DEPENDS_ON_NAMES
from ..toolchain import instructions
from .diagnostics import tool_error
from .inputs import Inputs
from .plan import Plan
from .tools import Tools

_OP_NAME = rb"(?:\btype_string(?:_view)?|\b(?:def|node_def)\(\)\s*\.\s*op)\s*\(\s*\)"
_COMPARED = re.compile(
    rb"%s\s*(?:[=!]=|\.(?:compare|r?find|\w+_with))|(?:[=!]=|With\(|Contains\()[\w\s.>()-]*%s"
    % (_OP_NAME, _OP_NAME)
)
# Flags that read or write files, each matched together with the flag before it.
_IRRELEVANT = re.compile(r"-(include|imacros|M[FTQ]) .*|.* -(include|imacros|M|save-temps)\S*")
_FIXED_RESOURCE = re.compile(rb'\b(?:LookupOrCreate|Create)\s*(?:<[^;(]*>)?\s*\([^;,]*,\s*"')
_MESSAGE = re.compile(rb"errors::|Error\s*\(|LOG\w*\s*\(|TraceMe|<<")


def instruction_marks(plan: Plan, cache: Cache, tools: Tools) -> list[str]:
    """The compiler is asked, since a wrapper script or `-march` can choose instructions too."""
    key = digest_values("instructions", plan.toolchain_key())
    if (features := cache.read_record(key)) is None:
        pairs = zip(["", *plan.cflags], plan.cflags)
        chosen = [flag for before, flag in pairs if not _IRRELEVANT.fullmatch(f"{before} {flag}")]
        command = [*plan.compiler.command, *chosen, "-dM", "-E", "-x", "c++", os.devnull]
        status, macros, log = tools.run(command)
        if status != 0:
            raise tool_error("Asking the compiler for its instruction sets", status, log)
        features = instructions.features_among(re.findall(r"#define (\w+)", os.fsdecode(macros)))
        cache.write_record(key, features)
    return [instructions.MARK + name for name in features]


def naming_marks(plan: Plan, objects: Iterable[Inputs]) -> list[str]:
    """Marks a library that cannot run under a prefix, beside another version.

    A kernel that branches on its op's name would take another branch. One that keeps a resource
    under a fixed name would find the other version's.
    """
    not_own = plan.system_dirs(plan.sources[0])
    files = {path for part in objects for path in part.sources() if not path.startswith(not_own)}
    return (
        [DEPENDS_ON_NAMES]
        if any(_depends_on_names(Path(path).read_bytes()) for path in files)
        else []
    )


def _depends_on_names(text: bytes) -> bool:
    if b"resource_manager" in text and _FIXED_RESOURCE.search(text):
        return True
    for use in re.finditer(_OP_NAME, text):
        start = max(text.rfind(mark, 0, use.start()) for mark in (b";", b"{", b"}")) + 1
        statement = text[start : text.find(b";", use.end())]
        if _COMPARED.search(statement) or not _MESSAGE.search(statement):
            return True
    return False
