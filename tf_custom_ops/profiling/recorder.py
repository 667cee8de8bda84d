"""The Python side of kernels/tools/probe/recorder.h, which records Shard calls inside a worker."""

from __future__ import annotations

import contextlib
import ctypes
import enum
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_bool, c_char_p, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import Error

MOST_RECORDS = 200_000

Form = enum.IntEnum("Form", "SHARD TIMED_SHARD PARALLEL_FOR FIXED_SIZE", start=0)

_KERNEL, _CALL, _BLOCK, _LAYOUT = (
    np.dtype([(name, np.int64) for name in fields.split()])
    for fields in (
        "op thread began ended",
        "number site op form total cost threads thread began ended",
        "call start limit thread began ended",
        "cost blocks first_size",
    )
)


class Records(NamedTuple):
    """Structured arrays, with times in nanoseconds of the monotonic clock."""

    kernels: Any
    calls: Any
    blocks: Any


class Recorder:
    def __init__(self) -> None:
        self._api = api = ctypes.CDLL(None)
        api.tfops_stop_recording.restype = c_bool
        api.tfops_op_name.restype = c_char_p

    def record(self, run: Callable[[], object]) -> Records:
        self._api.tfops_start_recording(c_int64(MOST_RECORDS))
        try:
            run()
        finally:
            has_fitted = self._api.tfops_stop_recording()
        if not has_fitted:
            raise Error(
                f"One run has more than {MOST_RECORDS:,} kernels, Shard calls and blocks, which is "
                "the limit. Profile a smaller part."
            )
        found = (c_int64 * 2 * 3)()
        self._api.tfops_records(found)
        return Records._make(
            np.frombuffer(ctypes.string_at(address, count * kind.itemsize), kind)
            for (address, count), kind in zip(found, (_KERNEL, _CALL, _BLOCK))
        )

    def op_name(self, op: int) -> str:
        return str(self._api.tfops_op_name(c_int64(op)).decode(errors="replace"))

    @contextlib.contextmanager
    def trying(self, site: int, cost: int | None) -> Iterator[None]:
        """Replaces the cost of one Shard call site. With None, the site keeps its own cost."""
        self._api.tfops_try_cost(c_int64(-1 if cost is None else site), c_int64(cost or 0))
        try:
            yield
        finally:
            self._api.tfops_try_cost(c_int64(-1), c_int64(0))

    def layouts(self, site: int, costs: Sequence[int], run: Callable[[], object]) -> Any:
        """The blocks that TensorFlow cuts for each cost, or none if the run misses the site."""
        layouts = np.zeros(len(costs), _LAYOUT)
        layouts["cost"] = costs
        address = c_void_p(layouts.ctypes.data)
        self._api.tfops_ask_layouts(c_int64(site), address, c_int64(len(costs)))
        try:
            self.record(run)
        finally:
            self._api.tfops_ask_layouts(c_int64(-1), None, c_int64(0))
        return layouts
