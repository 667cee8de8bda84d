"""Times deform_conv2d on other TensorFlow releases, beside the newest.

    python benchmarks/release_speed.py [PYTHON ...]

By default, it takes the environments of `make oldest` and scripts/test_versions.py.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from report import print_table, verdict
from turns import race

from tf_custom_ops.toolchain.machine import usable_cores

_ROOT = Path(__file__).resolve().parent.parent
_ENVIRONMENTS = (".venv-oldest", ".venv-versions/*")
_TASKS = ("inference", "gradient")
_TARGET = 1.3
# Importing TensorFlow to ask would take seconds.
_PRINT_VERSION = """
from importlib.metadata import distributions
for package in distributions():
    if package.metadata["Name"] in ("tensorflow", "tensorflow-cpu", "tensorflow_cpu"):
        print(package.version)
"""


def run(given: Sequence[str] = ()) -> None:
    found = [str(path) for name in _ENVIRONMENTS for path in _ROOT.glob(f"{name}/bin/python")]
    by_release = {_release_of(python): python for python in [*(given or found), sys.executable]}
    if len(by_release) == 1:
        print("\nNo other TensorFlow release was found. `make oldest` installs one.")
        return
    names = {release: "{}.{}".format(*release) for release in sorted(by_release, reverse=True)}
    newest = max(by_release)
    contestants = {release: f"tfops@{name}" for release, name in names.items()} | {newest: "tfops"}
    pythons = {contestants[release]: python for release, python in by_release.items()}
    times = race("release_contestants.py", pythons, "deform_conv2d", usable_cores(), _disagreement)
    rows = []
    for release, name in names.items():
        row = [name]
        ratios = [times[contestants[release], task] / times["tfops", task] for task in _TASKS]
        for task, ratio in zip(_TASKS, ratios):
            row += [f"{times[contestants[release], task]:.1f}", f"{ratio:.2f}x"]
        rows.append([*row, verdict(f"{_TARGET}x", max(ratios) <= _TARGET) * (release != newest)])
    header = ["TensorFlow", "inference", "ratio", "gradient", "ratio", "target"]
    print_table(f"deform_conv2d on {usable_cores()} threads, median milliseconds", header, rows)


def _release_of(python: str) -> tuple[int, int]:
    version = subprocess.check_output([python, "-c", _PRINT_VERSION], text=True)
    if not version:
        raise SystemExit(f"{python} has no TensorFlow")
    major, minor = version.split(".")[:2]
    return int(major), int(minor)


def _disagreement(_: str, ours: Any, theirs: Any) -> str:
    error, size = np.abs(ours - theirs).max(), np.abs(ours).max()
    return "" if error <= 1e-4 * size else f"they differ by {error}, where the largest is {size}"


if __name__ == "__main__":
    run(sys.argv[1:])
