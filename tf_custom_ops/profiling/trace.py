"""A profile in Chrome's trace event format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..base.errors import Error
from ..base.files import StrPath
from ..builder.outputs import write_output
from .timings import Block, Kernel, ShardCall, Timings


def write(profile: Timings, path: StrPath) -> None:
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
    save(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode())


def save(path: StrPath, data: bytes) -> None:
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
