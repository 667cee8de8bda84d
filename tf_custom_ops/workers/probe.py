"""The Python side of kernels/tools/probe, which steers Shard and guards tensors inside a worker."""

from __future__ import annotations

import contextlib
import ctypes
import enum
from collections.abc import Iterator
from ctypes import byref, c_bool, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path

from ..builder.library import build_plain_library
from ..builder.recipe import Recipe
from ..toolchain.package import PROBE

# A small overrun lands in this margin and harms nothing, so the memory check can report it.
WIDE_MARGIN = 16 << 10
# In place of an allocation's number: concurrent calls meet where their kernels start.
AT_START = -2

Cut = enum.IntEnum("Cut", "NATURAL WHOLE UNITS UNEVEN", start=0)
Order = enum.IntEnum("Order", "FORWARD REVERSED THREADS LOCKSTEP WATCHED", start=0)
Protection = enum.IntEnum("Protection", "UNKNOWN NONE ATOMICS", start=0)


class _Guards(ctypes.Structure):
    _fields_ = (("largest", c_uint64), ("margin", c_uint64), ("fill", c_int32))


class Overrun(ctypes.Structure):
    _fields_ = tuple((name, c_int64) for name in ("buffer", "size", "first", "last"))


class SplitCounts(ctypes.Structure):
    _fields_ = (("calls", c_int64), ("most_units", c_int64))


class Overlap(ctypes.Structure):
    _fields_ = (
        ("element", c_int64),
        ("first", c_int64 * 2),
        ("second", c_int64 * 2),
        ("protection", c_int32),
    )


def build_probe() -> Path:
    cflags = ["-fvisibility=hidden", "-fno-sanitize=all", "-fno-lto", "-pthread", "-w"]
    return build_plain_library(Recipe([PROBE], {"cflags": cflags, "ldflags": ["-ldl"]}))


class Probe:
    def __init__(self, largest_tensor: int) -> None:
        self._api = api = ctypes.CDLL(None)
        api.tfops_guard.restype = c_bool
        api.tfops_buffer_count.restype = api.tfops_buffer_number.restype = c_int64
        self._usual = _Guards(largest_tensor, WIDE_MARGIN, -1)

    def start_guarding(self) -> bool:
        """Gives each new tensor its own pages. Returns False if address space is short."""
        return bool(self._api.tfops_guard(byref(self._usual)))

    @contextlib.contextmanager
    def guarding(self, fill: int, margin: int, largest: int | None = None) -> Iterator[None]:
        """Fills new tensors and their margins with `fill`. Any access beyond a margin crashes."""
        self._api.tfops_guard(byref(_Guards(largest or self._usual.largest, margin, fill)))
        try:
            yield
        finally:
            self.start_guarding()

    def buffer_count(self) -> int:
        """Buffers are numbered in the order of their allocation."""
        return int(self._api.tfops_buffer_count())

    def buffer_at(self, address: int) -> int | None:
        number = int(self._api.tfops_buffer_number(c_void_p(address)))
        return None if number < 0 else number

    def take_overrun(self, first_buffer: int) -> Overrun | None:
        overrun = Overrun()
        self._api.tfops_take_overrun(c_int64(first_buffer), byref(overrun))
        return overrun if overrun.size >= 0 else None

    @contextlib.contextmanager
    def forcing(self, cut: Cut, order: Order, seed: int = 0) -> Iterator[SplitCounts]:
        """Forces how Shard cuts and orders its blocks. The counts are filled in on exit."""
        counts = SplitCounts()
        self._api.tfops_force(cut, order, c_uint64(seed))
        try:
            yield counts
        finally:
            self._api.tfops_split_counts(byref(counts))
            self._api.tfops_force(Cut.NATURAL, Order.FORWARD, c_uint64(0))

    def watch(self, buffer: int, element_bytes: int, examine: bool) -> None:
        """Chooses the buffer whose writes `Order.WATCHED` records.

        With `examine`, the probe also finds out whether a lock protects the overlap that the last
        run found.
        """
        self._api.tfops_watch(c_int64(buffer), c_int64(element_bytes), c_bool(examine))

    def overlap(self) -> Overlap | None:
        overlap = Overlap()
        self._api.tfops_overlap(byref(overlap))
        return overlap if overlap.element >= 0 else None

    @contextlib.contextmanager
    def interleaving_calls(self, allocation: int, seed: int) -> Iterator[None]:
        """Two concurrent calls wait for each other at that allocation, then go on in lockstep."""
        self._api.tfops_interleave_calls(c_int64(allocation), c_uint64(seed))
        try:
            yield
        finally:
            self._api.tfops_interleave_calls(c_int64(-1), c_uint64(0))
