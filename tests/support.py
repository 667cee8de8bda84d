"""Helpers that tests in several folders share."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from forking import run_forked

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
TFOPS = [sys.executable, "-m", "tf_custom_ops"]
# GNU ld takes ten seconds longer to read TensorFlow's library, but gold forgives a wrong order.
QUICK_LINKER = ["-fuse-ld=gold"] if shutil.which("ld.gold") else []


IS_CLANG = "clang" in os.environ.get("CXX", "")


def names_clause(text, pattern, line, first_line):
    """Whether `text` has `pattern` with the clause's line. clang 14 gives TFOPS_OP's first line."""
    return any(pattern.format(n) in text for n in [line, *[first_line] * IS_CLANG])


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


COMPILERS = [pytest.param(name, marks=needs(name)) for name in ("g++", "clang++")]


def returning(expression, prelude=""):
    """A source with no TensorFlow header, which compiles in a moment."""
    return f'{prelude}\nextern "C" int value() {{ return {expression}; }}\n'


def value_of(library):
    import tensorflow  # noqa: F401  Brings in the library that every build is linked to.

    return ctypes.CDLL(str(library)).value()


def run(command, *, check=True, cwd=None, timeout=500, **environment):
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def run_python(code, *arguments, **options):
    return run([sys.executable, "-c", textwrap.dedent(code), *arguments], **options)


def run_tfops(*arguments, **options):
    """Runs the `tfops` command in a fork. Use TFOPS for the commands that need no TensorFlow."""
    return run_forked("-m", "tf_custom_ops", *arguments, **options)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


class CountingCompiler:
    """A script that runs the real compiler, logs each compile, and runs optional shell hooks."""

    def __init__(self, folder):
        self.path, self._log = folder / "c++", folder / "log"
        self.before, self.after = folder / "before.sh", folder / "after.sh"
        self._log.touch()
        real = os.environ.get("CXX") or ("g++" if shutil.which("g++") else "c++")
        log, before, after = (shlex.quote(str(p)) for p in (self._log, self.before, self.after))
        self.path.write_text(
            textwrap.dedent(f"""\
                #!/bin/sh
                for word; do [ "$previous" = -c ] && source=$word; previous=$word; done
                case $source in ""|*/reload/hooks.cc) exec {real} "$@"; esac
                printf '%s\\n' "$source" >> {log}
                [ -e {before} ] && . {before}
                {real} "$@" || exit
                [ -e {after} ] && . {after}
                exit 0
            """)
        )
        self.path.chmod(0o755)

    def compiled(self):
        """The names of the sources compiled since the last call."""
        names = sorted(Path(line).name for line in self._log.read_text().splitlines())
        self._log.write_text("")
        return names


def one_op(name, body="y() = 1;", clauses="", parameters=""):
    """The source of a TFOPS_OP with a scalar output. Its body is on line 3, its clauses on 7."""
    return f"""#include <tfops/op.h>
void Run(tfops::Context& ctx, tfops::Out<float, 0> y{parameters}) {{
  {body}
}}
TFOPS_OP("{name}")
    .Output("y: float[]")
    {clauses}
    .Cpu(Run);
"""


def scaling(name, factor, attribute="", prelude=""):
    """The source of a TFOPS_OP that multiplies a vector by a C++ expression."""
    parameter, clause = (
        (f", int {attribute}", f'.Attr("{attribute}: int")') if attribute else ("", "")
    )
    return f"""#include <tfops/op.h>
{prelude}
void Run(tfops::Context&, tfops::In<float, 1> x, tfops::Out<float, 1> y{parameter}) {{
  for (int64_t i = 0; i < y.size(); ++i) y(i) = x(i) * ({factor});
}}
TFOPS_OP("{name}").Input("x: float[n]").Output("y: float[n]"){clause}.Cpu(Run);
"""


def value_and_slope(function):
    """Returns the value and the derivative of a function of a vector, at [1.0]."""
    import tensorflow as tf

    x = tf.constant([1.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return float(y[0]), float(tape.gradient(y, x)[0])


def run_tests(*arguments, **environment):
    """Runs part of this suite again, under settings that are fixed when a process starts."""
    command = ["-m", "pytest", "-pno:cacheprovider", *arguments]
    assert " passed" in run_forked(*command, cwd=ROOT / "tests", **environment).stdout


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
