"""Runs the tests on each supported TensorFlow, in an environment of its own, and with clang++.

    python scripts/test_versions.py                     every run of the table below
    python scripts/test_versions.py 2.15 clang          some of them
    python scripts/test_versions.py 2.18 -- -m "not slow"    what follows -- goes to pytest

An environment takes about 2 GB, and is kept for the next run.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent


class Run(NamedTuple):
    tensorflow: str
    python: str
    compiler: str = "g++"


# pip would choose releases that do not work together. docs/reference.md gives the reasons.
PINS = {
    "2.16": ["keras<3.16"],
    "2.17": ["keras<3.16"],
    "2.20": ["numpy<2.6"],
    "2.21": ["numpy<2.6"],
}


# Together, these runs cover the oldest and the newest Python that these releases allow.
RUNS = {
    "2.15": Run("2.15", "3.9"),
    "2.16": Run("2.16", "3.10"),
    "2.17": Run("2.17", "3.11"),
    "2.18": Run("2.18", "3.12"),
    "2.19": Run("2.19", "3.12"),
    "2.20": Run("2.20", "3.13"),
    "2.21": Run("2.21", "3.13"),
    "2.22": Run("2.22", "3.14"),
    "clang": Run("2.22", "3.14", "clang++"),
}


def environment_for(run: Run, folder: Path) -> Path:
    """Returns the environment's Python. pip runs every time, to pick up changed dependencies."""
    python = folder / f"tensorflow-{run.tensorflow}-python-{run.python}" / "bin" / "python"
    if not python.with_name("pip").exists():
        base = shutil.which(f"python{run.python}")
        if base is None:
            raise FileNotFoundError(f"python{run.python} is not on PATH")
        subprocess.run([base, "-m", "venv", python.parent.parent], check=True)
    install = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    wanted = [f"tensorflow=={run.tensorflow}.*", "--editable", f"{ROOT}[test]"]
    subprocess.run([*install, *wanted, *PINS.get(run.tensorflow, [])], check=True)
    return python


def run_tests(run: Run, python: Path, pytest_arguments: list[str]) -> tuple[bool, str]:
    """Returns whether the tests passed, and a line that counts their results."""
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.xml")
        settings = {
            "CXX": run.compiler,
            "TFOPS_CACHE_DIR": str(python.parent.parent / f"cache-{run.compiler}"),
        }
        command = [str(python), "-m", "pytest", "--numprocesses=2", "--dist=loadfile"]
        command += [f"--junitxml={results}", *pytest_arguments]
        status = subprocess.run(command, cwd=ROOT, env={**os.environ, **settings}).returncode
        if not results.exists():
            return False, f"pytest ended with status {status}"
        counts = next(ElementTree.parse(results).iter("testsuite")).attrib
    failed, skipped = int(counts["failures"]) + int(counts["errors"]), int(counts["skipped"])
    passed = int(counts["tests"]) - failed - skipped
    return status == 0, f"{passed} passed, {failed} failed, {skipped} skipped"


def main(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--python", help="a version such as 3.11, in place of each run's own")
    parser.add_argument("--folder", type=Path, default=ROOT / ".venv-versions")
    parser.add_argument("--install-only", action="store_true")
    arguments = parser.parse_args(words[:split])
    if unknown := [name for name in arguments.runs if name not in RUNS]:
        parser.error(f"there is no run {unknown[0]}; there are {', '.join(RUNS)}")

    rows, all_passed = [], True
    for name in arguments.runs or RUNS:
        run = RUNS[name]._replace(python=arguments.python or RUNS[name].python)
        try:
            python = environment_for(run, arguments.folder.absolute())
        except (OSError, subprocess.CalledProcessError) as error:
            passed, outcome = False, f"not installed: {error}"
        else:
            passed, outcome = (
                (True, "installed")
                if arguments.install_only
                else run_tests(run, python, words[split + 1 :])
            )
        all_passed &= passed
        rows.append(f"| {' | '.join(run)} | {outcome} |")
    print("| TensorFlow | Python | Compiler | Result |\n| --- | --- | --- | --- |", *rows, sep="\n")
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
