"""Times a first build and a cached load beside the plain g++ recipe and tf.load_op_library."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from report import print_table, verdict

_SOURCE = Path(__file__).parent.parent / "examples" / "scale.cc"
_BUILD_ROUNDS, _LOAD_ROUNDS = 5, 3


def run() -> None:
    samples = defaultdict(list)
    for round_number in range(_BUILD_ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(_SOURCE, folder)
            steps = ["plain_build", "first_build", "build_without_fixes"]
            steps += ["plain_load", "cached_load"] * 2 if round_number < _LOAD_ROUNDS else []
            for step in steps:
                samples[step].append(float(run_step([sys.executable, __file__, step], folder)))

    median = {step: statistics.median(seconds) for step, seconds in samples.items()}
    ratio = median["first_build"] / median["plain_build"]
    extra = median["cached_load"] - median["plain_load"]
    with_fixes = median["first_build"] / median["build_without_fixes"]
    rows = [
        [
            "first build and load, empty cache",
            *(f"{median[step]:.1f}" for step in ("first_build", "plain_build")),
            f"{ratio:.2f} of plain",
            verdict("0.55", ratio <= 0.55),
        ],
        [
            "the same, against fixes=False",
            *(f"{median[step]:.1f}" for step in ("first_build", "build_without_fixes")),
            f"{with_fixes:.2f} of it",
            verdict("1, within 0.05 of noise", with_fixes <= 1.05),
        ],
        [
            "load, cached",
            *(f"{median[step]:.3f}" for step in ("cached_load", "plain_load")),
            f"{extra:.3f} s more",
            verdict("0.1 s", extra < 0.1),
        ],
    ]
    print_table(f"{_SOURCE.name}, median seconds", ["", "tfops", "plain", "result", "target"], rows)


def run_step(command: list[str], folder: str) -> str:
    """Runs `command` with a build cache of its own in `folder`, and returns what it printed."""
    environment = {**os.environ, "TFOPS_CACHE_DIR": f"{folder}/cache", "CXX": "g++"}
    # An installed package has bytecode, so the rounds must not pay for compiling the Python.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    child = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if child.returncode != 0:
        raise SystemExit(child.stderr)
    return child.stdout


def plain_build(source: str) -> str:
    import tensorflow as tf

    flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
    command = ["g++", "-O2", "-shared", "-fPIC", source, "-o", "plain.so", *flags]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return "./plain.so"


def _time_step(step: str) -> float:
    """Runs in a new process. Every step needs TensorFlow, so importing it is not timed."""
    import tensorflow as tf

    fixes = step != "build_without_fixes"
    if not fixes:
        os.environ["TFOPS_CACHE_DIR"] += "-empty"
    start = time.perf_counter()
    if step == "plain_build":
        plain_build(_SOURCE.name)
    if step.startswith("plain"):
        library = tf.load_op_library("./plain.so")
    else:
        import tf_custom_ops as tfops

        library = tfops.load(_SOURCE.name, fixes=fixes)
    seconds = time.perf_counter() - start
    if library.scale([2.0], factor=3.0).numpy().tolist() != [6.0]:
        raise SystemExit(f"{step} gave a wrong answer")
    return seconds


if __name__ == "__main__":
    print(_time_step(sys.argv[1]))
