"""Which TensorFlow a library was built for, told from the names that it uses."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ..toolchain.installation import Installation
from .problems import Problem

# Read from the wheels of each release. Abseil's release is a part of its symbols' names.
_BY_ABSEIL = {
    "lts_2020_02_25": "2.3 or 2.4",
    "lts_2020_09_23": "2.5",
    "lts_20210324": "2.6 to 2.8",
    "lts_20211102": "2.9",
    "lts_20220623": "2.10 to 2.12",
    "lts_20230125": "2.13 to 2.15",
    "lts_20230802": "2.16 to 2.19",
    "lts_20250127": "2.20",
    "lts_20250814": "2.21",
    "lts_20260526": "2.22",
}
_BY_SONAME = {
    "libtensorflow_framework.so": "1.4 to 1.13",
    "libtensorflow_framework.so.1": "1.14 or 1.15",
}
_ABSEIL = re.compile(r"lts_\d{4}_?\d\d_?\d\d")


def built_for(release: str, installed: str) -> Problem:
    message = f"was built for TensorFlow {release}, and this is TensorFlow {installed}."
    fix = "A library fits one TensorFlow only. Rebuild it from its sources, with `tfops build`."
    return Problem("tensorflow-version", message, fix)


def release_by_soname(names: Collection[str]) -> str | None:
    """A library for TensorFlow 1 may even load, and register its ops in that release's library."""
    found = (
        f"{release} (it needs {name})" for name, release in _BY_SONAME.items() if name in names
    )
    return next(found, None)


def release_by_symbols(unresolved: Sequence[str], tensorflow: Installation) -> str | None:
    """The other TensorFlow release that the unresolved symbols point to, if any."""
    symbols = " ".join(unresolved)
    wanted, installed = _ABSEIL.search(symbols), _abseil_release(tensorflow)
    if wanted and installed and wanted[0] != installed:
        return f"{_BY_ABSEIL.get(wanted[0], 'of another release')} (it uses Abseil {wanted[0]})"
    if re.search(r"N3tsl6Status(?!\w*4absl)", symbols):
        return "2.11 or 2.12 (it uses the class tsl::Status)"
    if re.search(r"N10tensorflow6Status[\dCDE]|N10tensorflow\S*NS_6StatusE", symbols):
        return "2.10 or older (it uses the class tensorflow::Status)"
    return None


def _abseil_release(tensorflow: Installation) -> str | None:
    options = Path(tensorflow.include_dir, "absl/base/options.h")
    text = options.read_text(errors="replace") if options.is_file() else ""
    match = re.search(r"^#define ABSL_OPTION_INLINE_NAMESPACE_NAME (\w+)", text, re.MULTILINE)
    return match[1] if match else None
