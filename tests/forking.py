"""Child processes that start with TensorFlow imported and unused, which spares each some 7 s.

They skip Python's start and exit, so PYTHONPATH has no effect. For those, use `run_python`.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tensorflow"])


def run_forked(program, *arguments, check=True, cwd=None, timeout=500, **environment):
    """Like `run_python`. `program` is its text, or a Path."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        script = program if isinstance(program, Path) else folder / "program.py"
        if script is not program:
            script.write_text(textwrap.dedent(program))
        argv = [*map(str, [script, *arguments])]
        variables = {**os.environ, **{key: str(value) for key, value in environment.items()}}
        child = _CONTEXT.Process(target=_run, args=(argv, cwd or os.getcwd(), variables, folder))
        child.start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"still running after {timeout} s"
        finally:
            child.kill()
        output, errors = ((folder / stream).read_text() for stream in ("1", "2"))
    assert child.exitcode == 0 or not check, output + errors
    return subprocess.CompletedProcess(argv, child.exitcode, output, errors)


def _run(argv, cwd, variables, folder):
    for stream in (1, 2):
        os.dup2(os.open(folder / str(stream), os.O_WRONLY | os.O_CREAT), stream)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd)
    sys.argv[:], sys.path[:0] = argv, [str(cwd)]
    runpy.run_path(argv[0], run_name="__main__")
