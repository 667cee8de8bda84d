"""Keeping a library's own object files, since its sources may be edited or deleted after a load.

They go into one archive, which a single pin keeps in the cache. extracting.py reads it on demand.
"""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import LoadError
from ..base.files import digest_bytes
from ..cache.pins import Pin
from ..cache.store import OBJECTS, Cache
from .inputs import Inputs
from .plan import Plan

_CONTENTS = "contents.json"
# These compiler flags add libraries to the link, or are meant for the linker alone.
_AFFECTS_LINKING = re.compile(r"-(fopenmp|pthread|f(no-)?sanitize|fprofile|-coverage|[lL].|Wl,).*")


@dataclass(frozen=True)
class KeptObjects:
    """The lists have one element for each source, in the order of linking."""

    names: list[str]
    source_digests: list[str]
    ldflags: list[str]
    has_state: bool
    code: list[bytes]

    @classmethod
    def read(cls, path: Path) -> KeptObjects:
        data = path.read_bytes() if path.is_file() else b""
        if not path.stem.endswith(digest_bytes(data)):
            raise LoadError(f"{path} has been removed or changed. Load the library again.")
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            contents = json.loads(archive.read(_CONTENTS))
            code = [archive.read(f"{number}.o") for number in range(len(contents["names"]))]
        return cls(**contents, code=code)


def keep(
    plan: Plan, made: Mapping[Path, tuple[Path, Inputs]], has_state: bool, cache: Cache
) -> Pin | None:
    """`made` has each source's object file and inputs. Returns None if they cannot serve again."""
    # Objects of a CUDA build call its launchers, and those of -flto hold no machine code.
    if plan.cuda or _optimises_at_link_time(plan.user_cflags):
        return None
    contents = {
        "names": [source.name for source in plan.sources],
        "source_digests": [made[source][1].digests[str(source)] for source in plan.sources],
        "ldflags": linking_flags(plan.user_cflags, plan.ldflags),
        "has_state": has_state,
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:  # A ZipInfo has a fixed date.
        archive.writestr(zipfile.ZipInfo(_CONTENTS), json.dumps(contents))
        for number, source in enumerate(plan.sources):
            archive.writestr(zipfile.ZipInfo(f"{number}.o"), made[source][0].read_bytes())
    return cache.put(OBJECTS, f"{plan.name}.zip", data.getvalue())


def linking_flags(cflags: Sequence[str], ldflags: Sequence[str]) -> list[str]:
    return [*filter(_AFFECTS_LINKING.fullmatch, cflags), *ldflags]


def _optimises_at_link_time(cflags: Sequence[str]) -> bool:
    choices = [flag for flag in cflags if re.fullmatch(r"-f(no-)?lto(=.*)?", flag)]
    return bool(choices) and choices[-1] != "-fno-lto"
