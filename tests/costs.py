"""Two pytest options that keep the suite fast: --costs and --warm."""

import collections
import contextlib
import os
import re
import sys

import psutil
import pytest

_COMPILER = re.compile(r"(\S*/)?(\S*(g\+\+|c\+\+|clang)\S*|g?cc|nvcc)$")
_DOES_WORK = {"-c", "-o", "-E", "-fsyntax-only"}  # Asking for its version is no compile.
_LEAST_SECONDS_SHOWN = 1


def pytest_addoption(parser):
    parser.addoption(
        "--costs",
        action="store_true",
        help="list the CPU seconds of each file and costly test, with their child processes",
    )
    parser.addoption(
        "--warm",
        action="store_true",
        help="for a second run: fail each test that runs the compiler and is not marked slow",
    )


def pytest_configure(config):
    if config.getoption("costs"):
        config.pluginmanager.register(Costs())
    if config.getoption("warm"):
        config.pluginmanager.register(CompilerGuard())


def cpu_seconds():
    """The CPU time of this process and all its descendants, whether they have ended or not."""
    total, this = 0.0, psutil.Process()
    for process in [this, *this.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


class Costs:
    """Measures CPU time, which unlike pytest's durations does not depend on the machine's load."""

    def __init__(self):
        self.counted = 0.0
        self.seconds = collections.Counter()
        self.quick_seconds = collections.Counter()

    def pytest_collection_finish(self):
        self.counted = cpu_seconds()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call):
        report = yield
        if call.when == "teardown":
            before, self.counted = self.counted, cpu_seconds()
            report.cpu_seconds = self.counted - before  # xdist sends it on with the report.
        return report

    def pytest_runtest_logreport(self, report):
        seconds = getattr(report, "cpu_seconds", 0)
        for name in ("all tests", report.fspath, report.nodeid.partition("[")[0]):
            self.seconds[name] += seconds
            self.quick_seconds[name] += 0 if "slow" in report.keywords else seconds

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("CPU seconds: in all, and in the quick set")
        for name, seconds in self.seconds.most_common():
            if seconds >= _LEAST_SECONDS_SHOWN:
                terminalreporter.line(f"{seconds:7.1f} {self.quick_seconds[name]:6.1f}  {name}")


class CompilerGuard:
    """Sees the programs that this process starts, but not those that its children start."""

    def __init__(self):
        self.commands = []
        sys.addaudithook(self.notice)

    def notice(self, event, arguments):
        if event == "subprocess.Popen":
            words = [*map(os.fsdecode, arguments[1])]
            does_work = _DOES_WORK.intersection(words) and "--dryrun" not in words
            if does_work and any(map(_COMPILER.match, words[:2])):
                self.commands.append(" ".join(words))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        commands, self.commands = self.commands, []
        if commands and report.passed and not item.get_closest_marker("slow"):
            report.outcome = "failed"
            report.longrepr = f"It runs the compiler, so it must be marked slow:\n{commands[0]}"
        return report
