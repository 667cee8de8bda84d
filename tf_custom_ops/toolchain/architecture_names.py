"""Reading the names of GPU architectures, as users write them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..base.errors import BuildError

ALL = "all"
_SPELLINGS = r"(?:sm_|compute_)?(\d{1,2})\.?(\d)(a?)(?:\+ptx)?"


def parse(given: object, origin: str) -> list[str]:
    """Returns names such as "86" and "90a", or ["all"], or an empty list if none is given."""
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    words = [word for item in listed for word in re.findall(r"[^\s,;]+", str(item).lower())]
    if words == [ALL]:
        return words
    names = set()
    for word in words:
        if not (match := re.fullmatch(_SPELLINGS, word)):
            raise BuildError(
                f"{origin} has {word!r}. Name architectures as in 8.6 or sm_86, or give {ALL!r}."
            )
        names.add("".join(match.groups()))
    return sorted(names, key=lambda name: (number_of(name), name))


def number_of(name: str) -> int:
    return int(name.rstrip("a"))
