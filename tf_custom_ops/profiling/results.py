"""What `tfops.profile` returns."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..base.errors import Error
from ..base.files import StrPath
from ..builder.outputs import write_output
from . import tables
from .timings import Block, Kernel, ShardCall, Timings


class Profile(Timings):
    """The result of `tfops.profile`. It prints as a table, and `Timings` lists its attributes."""

    def plot_timeline(self, path: StrPath | None = None) -> Any:
        """Each thread's kernels and blocks, as a Matplotlib figure. Saves it if given a path."""
        return _saved(_plots().timeline(self), path)

    def plot_scaling(self, path: StrPath | None = None) -> Any:
        """The speed-up by thread count, as a Matplotlib figure. Saves it if given a path."""
        return _saved(_plots().scaling(self), path)

    def write_trace(self, path: StrPath) -> None:
        """Writes the run in Chrome's trace format, which Perfetto and chrome://tracing open."""
        _write_trace(self, path)

    def __repr__(self) -> str:
        return tables.as_text(self)

    def _repr_html_(self) -> str:
        return tables.as_html(self) + str(_plots().as_html(self))


def _plots() -> Any:
    from . import plots  # noqa: PLC0415  Matplotlib takes a second to import.

    return plots


def _write_trace(profile: Timings, path: StrPath) -> None:
    events = [_event(kernel, kernel.op, "kernel") for kernel in profile.kernels]
    for call in profile.calls:
        details = ("total", "cost_per_unit", "measured_cost", "imbalance")
        events.append(_event(call, f"Shard in {call.op}", "shard", *details))
        events += [_event(block, call.op, "block", "start", "limit") for block in call.shards]
    names = [("process_name", 0, profile.name)]
    names += [("thread_name", t, f"thread {t}") for t in sorted({e["tid"] for e in events})]
    events += [
        {"ph": "M", "name": kind, "pid": 0, "tid": thread, "args": {"name": name}}
        for kind, thread, name in names
    ]
    _save(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode())


def _saved(figure: Any, path: StrPath | None) -> Any:
    if path is not None:
        kind = Path(path).suffix[1:].lower() or "png"
        if kind not in figure.canvas.get_supported_filetypes():
            raise Error(f"Cannot save a picture as {path}: use .png, .svg or .pdf")
        _save(path, _plots().render(figure, kind))
    return figure


def _save(path: StrPath, data: bytes) -> None:
    write_output(Path(path).resolve(), data, failure=Error)


def _event(span: Kernel | ShardCall | Block, name: str, kind: str, *details: str) -> dict[str, Any]:
    return {
        "ph": "X",
        "name": name,
        "cat": kind,
        "pid": 0,
        "tid": span.thread,
        "ts": round(span.began * 1e6, 3),
        "dur": round(span.seconds * 1e6, 3),
        "args": {detail: getattr(span, detail) for detail in details},
    }
