"""`tfops doctor` reports what is wrong with this machine's set-up, or with a library."""

from __future__ import annotations

import argparse
import json
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ...inspection import listed_symbols
from .findings import Finding
from .libraries import examine_libraries
from .machine import examine_machine, examine_tensorflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("libraries", nargs="*", type=Path, metavar="LIBRARY", help="a .so file, built by any means")
    add("--json", action="store_true", help="print one object instead")


def run(arguments: argparse.Namespace) -> int:
    findings = []
    for finding in _examine(arguments.libraries):
        findings.append(finding)
        if not arguments.json:
            print(_describe(finding, is_library=bool(arguments.libraries)), flush=True)
    is_ok = all(finding.status != "problem" for finding in findings)
    if arguments.json:
        print(json.dumps({"ok": is_ok, "findings": list(map(asdict, findings))}, indent=2))
    return 0 if is_ok else 1


def _examine(libraries: list[Path]) -> Iterator[Finding]:
    if not libraries:
        yield from examine_machine()
        return
    tensorflow, finding = examine_tensorflow()
    yield from examine_libraries(libraries, tensorflow) if tensorflow else [finding]


def _describe(finding: Finding, is_library: bool) -> str:
    status = "PROBLEM" if finding.status == "problem" else finding.status
    name = f"{finding.name} " if is_library else f"{finding.name:12}"
    fix = [f"Fix: {finding.fix}"] if finding.fix else []
    first, *rest = "\n".join([finding.message, *listed_symbols(finding.symbols), *fix]).split("\n")
    text = "\n".join(
        [f"{status:9}{name}{first}", *(textwrap.indent(line, " " * 9) for line in rest)]
    )
    return text.encode(errors="backslashreplace").decode()
