"""Compares the cost that tfops.profile recommends with the best, and times the idle hooks."""

from __future__ import annotations

import functools
import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from racing import compare, fastest
from report import print_table, verdict

import tf_custom_ops as tfops
from tf_custom_ops.toolchain.compiler import find_compiler

_OPS = Path(__file__).with_name("ops")
_COSTS = [0, *(factor * 10**power for power in range(8) for factor in (1, 2, 3, 5))]
# Units, steps in each, and whether later units take longer. A step takes 1 to 2 ns.
_CASES = [
    (100, 10, False),
    (1000, 3, False),
    (1000, 30, False),
    (100, 1000, False),
    (100, 3000, False),
    (1000, 1000, False),
    (1000, 1000, True),
    (64, 100_000, True),
    (10_000, 1000, False),
]


def run() -> None:
    spin = tfops.load(_OPS / "spin_kernel.cc").spin_kernel
    _recommendations(spin)
    _idle_overhead(spin)


def _recommendations(spin: Any) -> None:
    import tensorflow as tf

    rows, ratios = [], []
    for units, steps, uneven in _CASES:
        x = tf.random.stateless_uniform([units], seed=[0, 0])
        call = functools.partial(spin, x, steps, uneven=uneven)
        true = tfops.profile(spin, x, steps, 0, uneven, recommend=False).calls[0].measured_cost
        best, _ = fastest({cost: functools.partial(call, cost) for cost in _COSTS}, 4)
        for error, declared in {"low": int(true / 1000), "high": int(true * 1000)}.items():
            found = tfops.profile(spin, x, steps, declared, uneven).calls[0].recommendation
            assert found
            at_best = functools.partial(call, best)
            *_, before = compare(functools.partial(call, declared), at_best, 1.5)
            *_, seconds, after = compare(functools.partial(call, found.cost_per_unit), at_best, 1.5)
            ratios.append(after)
            rows.append(
                [
                    f"{units:,} x {steps:,}{', uneven' * uneven}",
                    f"{seconds * 1e6:.0f}",
                    f"{declared:,} ({error})",
                    "keep" if found.within_noise else f"{found.cost_per_unit:,}",
                    f"{found.gain:.2f}",
                    f"{before:.2f}",
                    f"{after:.2f}",
                    verdict("1.10", after <= 1.1),
                ]
            )
    header = ["units x steps", "best, us", "declared", "advice", "kernel's gain", "before", "after"]
    title = "Costs 1000x off: an eager call's time over its time at the best cost"
    print_table(title, [*header, "target"], rows)
    print(f"\nWorst of {len(ratios)} cases, after the advice: {max(ratios):.2f}")


def _idle_overhead(spin: Any) -> None:
    """Times eager calls after a profile and a check, while their servers are still running."""
    import tensorflow as tf

    declared = tfops.load(_OPS / "spin.cc").spin
    tiny, medium = tf.ones([8]), tf.ones([1000])
    tfops.check(declared, tiny, 1, -1, checks="sharding")
    unwatched = (
        f"{os.environ.get('CXXFLAGS', '')} -include {shlex.quote(str(_OPS / 'unwatched.h'))}"
    )
    with mock.patch.dict(os.environ, CXXFLAGS=unwatched):
        bare = tfops.load_inline((_OPS / "spin.cc").read_text().replace('"Spin"', '"Spun"'))
    assert b"tfops_enter_shard" not in bare.path.read_bytes()

    pairs = {
        "hand-written, over a plain build": (spin, _built_plainly().spun_kernel, 5000),
        "TFOPS_OP, over a runtime without hooks": (declared, bare.spun, -1),
    }
    rows = []
    for name, (ours, theirs, cost) in pairs.items():
        for x, steps in ((tiny, 1), (medium, 300)):
            calls = [functools.partial(op, x, steps, cost) for op in (ours, theirs)]
            seconds, _, ratio = compare(calls[0], calls[1], 15)
            rows.append(
                [name, f"{seconds * 1e6:.1f}", f"{ratio:.3f}", verdict("1.01", ratio <= 1.01)]
            )
    print_table("An eager call when no profile runs", ["op", "us", "ratio", "target"], rows)


def _built_plainly() -> Any:
    import tensorflow as tf

    source = (_OPS / "spin_kernel.cc").read_text().replace("SpinKernel", "SpunKernel")
    flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
    with tempfile.TemporaryDirectory() as folder:
        command = [*find_compiler().command, "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC", "-xc++"]
        output = f"{folder}/plain.so"
        subprocess.run([*command, "-", *flags, "-o", output], input=source.encode(), check=True)
        return tf.load_op_library(output)
