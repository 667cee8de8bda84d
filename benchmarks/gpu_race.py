"""The timing half of gpu_kernels.py. It checks that torchvision agrees, then times both."""

from __future__ import annotations

import ctypes
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torchvision  # noqa: F401  It registers torch.ops.torchvision.
from report import print_table, verdict
from workloads import POOLED, SAMPLING_RATIO, WORKLOADS, Workload

TARGET = 2
ROUNDS, CALLS = 15, 20
SCRATCH_BYTES = 16 << 20
POOL, POOL_GRADIENT, ALIGN, ALIGN_GRADIENT = range(4)

Call = Callable[[], Any]


class Request(ctypes.Structure):
    """The struct of the same name in gpu/exports.cc."""

    _fields_ = (
        ("sizes", ctypes.c_int64 * 9),
        ("addresses", ctypes.c_void_p * 6),
        ("scale", ctypes.c_float),
    )


class Pair(NamedTuple):
    name: str
    ours: Call
    theirs: Call
    has_target: bool = True


def pairs(library: ctypes.CDLL, workload: Workload, device: str) -> list[Pair]:
    arrays = workload.features(), workload.output_gradient(), workload.rois()
    features, grad, rois = (torch.from_numpy(array).to(device) for array in arrays)
    argmax = torch.empty(grad.shape, dtype=torch.int16, device=device)
    scratch = torch.empty(SCRATCH_BYTES, dtype=torch.uint8, device=device)
    stream = torch.cuda.current_stream().cuda_stream if device == "cuda" else 0

    def ours(kernel: int, deterministic: bool = False) -> Call:
        given, like = (features, grad) if kernel in (POOL, ALIGN) else (grad, features)

        def call() -> Any:
            output = torch.empty_like(like)
            sizes = (*workload.shape, workload.boxes, POOLED, SAMPLING_RATIO, deterministic)
            addresses = [tensor.data_ptr() for tensor in (rois, given, output, argmax, scratch)]
            request = Request((*sizes, SCRATCH_BYTES), (*addresses, stream), workload.scale)
            if library.launch(kernel, ctypes.byref(request)):
                raise RuntimeError("the launch failed")
            return output.permute(0, 3, 1, 2)

        return call

    ops, bins = torch.ops.torchvision, (workload.scale, POOLED, POOLED)
    maps, upstream = (tensor.permute(0, 3, 1, 2).contiguous() for tensor in (features, grad))
    _, their_argmax = ops.roi_pool(maps, rois, *bins)
    sampling = (SAMPLING_RATIO, True)

    def pool_gradient() -> Any:
        return ops._roi_pool_backward(upstream, rois, their_argmax, *bins, *maps.shape)

    def align_gradient() -> Any:
        return ops._roi_align_backward(upstream, rois, *bins, *maps.shape, *sampling)

    return [
        Pair("roi_pool", ours(POOL), lambda: ops.roi_pool(maps, rois, *bins)[0]),
        Pair("roi_pool gradient", ours(POOL_GRADIENT), pool_gradient),
        Pair("the same, deterministic", ours(POOL_GRADIENT, True), pool_gradient, False),
        Pair("roi_align", ours(ALIGN), lambda: ops.roi_align(maps, rois, *bins, *sampling)),
        Pair("roi_align gradient", ours(ALIGN_GRADIENT), align_gradient),
        Pair("the same, deterministic", ours(ALIGN_GRADIENT, True), align_gradient, False),
    ]


def on_gpu(call: Call) -> float:
    """Returns the GPU's time. A long matrix product is queued first, to hide Python's time."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    square = torch.ones(6144, 6144, device="cuda")
    torch.mm(square, square)
    start.record()
    for _ in range(CALLS):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000 / CALLS


def on_cpu(call: Call) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def race(path: Path, device: str) -> None:
    library, is_gpu = ctypes.CDLL(str(path)), device == "cuda"
    measure, rounds = (on_gpu, ROUNDS) if is_gpu else (on_cpu, 1)
    rows = []
    for name, workload in WORKLOADS.items():
        for pair in pairs(library, workload, device):
            # torchvision's CUDA build fuses products, which moves its samples by a rounding error.
            torch.testing.assert_close(pair.ours(), pair.theirs(), rtol=1e-3, atol=1e-3)
            turns = [(measure(pair.ours), measure(pair.theirs)) for _ in range(rounds)]
            ours, theirs = map(statistics.median, zip(*turns))
            met = verdict(f"{TARGET}x", theirs >= TARGET * ours) * (is_gpu and pair.has_target)
            rows.append(
                [name, pair.name, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}x", met]
            )
    where = torch.cuda.get_device_name() if is_gpu else "the CPU, which says nothing of a GPU"
    header = ["Workload", "Kernel", "Ours", "torchvision", "Ratio", "Target"]
    print_table(f"Microseconds on {where}", header, rows)
