"""What a build shows while it runs."""

import io
import re
import sys

import pytest
from support import one_op, returning

import tf_custom_ops as tfops
from tf_custom_ops.base import progress

pytestmark = pytest.mark.slow


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def sources(write, tmp_path):
    # The folder's name makes the text new to the cache.
    return [write("a.cc", one_op("Shown")), write("b.cc", returning(1, f"// {tmp_path}"))]


def test_the_total_stays_what_it_was_at_the_start(sources, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    tfops.build(sources, progress=True)
    counts = re.findall(r"(\d+)/(\d+) \[", sys.stderr.getvalue())
    assert (counts[0], counts[-1]) == (("0", "3"), ("3", "3"))
    assert {total for _, total in counts} == {"3"}


@pytest.mark.parametrize(("wanted", "log"), [(True, "tfops: building a\n"), (False, "")])
def test_a_log_gets_one_line(wanted, log, sources, capsys):
    tfops.build(sources, progress=wanted)
    assert capsys.readouterr().err == log


@pytest.mark.parametrize(("quiet_seconds", "log"), [(0.01, "tfops: building a\n"), (3600, "")])
def test_by_default_only_a_slow_build_shows(quiet_seconds, log, sources, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
    tfops.build(sources)
    assert capsys.readouterr().err == log
