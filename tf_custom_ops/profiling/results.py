"""What `tfops.profile` returns."""

from __future__ import annotations

from typing import Any

from ..base.files import StrPath
from . import tables, trace
from .timings import Timings


class Profile(Timings):
    """The result of `tfops.profile`. It prints as a table, and `Timings` lists its attributes."""

    def plot_timeline(self, path: StrPath | None = None) -> Any:
        """Each thread's kernels and blocks, as a Matplotlib figure. Saves it if given a path."""
        return _plots().saved(_plots().timeline(self), path)

    def plot_scaling(self, path: StrPath | None = None) -> Any:
        """The speed-up by thread count, as a Matplotlib figure. Saves it if given a path."""
        return _plots().saved(_plots().scaling(self), path)

    def write_trace(self, path: StrPath) -> None:
        """Writes the run in Chrome's trace format, which Perfetto and chrome://tracing open."""
        trace.write(self, path)

    def __repr__(self) -> str:
        return tables.as_text(self)

    def _repr_html_(self) -> str:
        return tables.as_html(self) + str(_plots().as_html(self))


def _plots() -> Any:
    from . import plots  # noqa: PLC0415  Matplotlib takes a second to import.

    return plots
