"""Child processes that start with TensorFlow imported and unused, which saves each some 6 s.

They are forks of one server, so they skip Python's start and exit, and variables such as
LD_PRELOAD have no effect on them. A test of those needs `run_python`.
"""

import gc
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
    """Like `run_python`. `program` is its text, a Path, or "-m" with a module's name after it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(program, str) and program != "-m":
            text, program = program, folder / "program.py"
            program.write_text(textwrap.dedent(text))
        argv = [*map(str, [program, *arguments])]
        changes = {key: str(value) for key, value in environment.items()}
        search_path = [*filter(None, changes.get("PYTHONPATH", "").split(os.pathsep))]
        settings = (cwd or os.getcwd(), {**os.environ, **changes}, search_path, folder)
        child = _CONTEXT.Process(target=_run, args=(argv, *settings))
        child.start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"still running after {timeout} s"
        finally:
            child.kill()
        output, errors = ((folder / stream).read_text() for stream in ("1", "2"))
    assert child.exitcode == 0 or not check, output + errors
    return subprocess.CompletedProcess(argv, child.exitcode, output, errors)


def _run(argv, cwd, variables, search_path, folder):
    gc.freeze()  # Otherwise the first full collection copies every page of the server.
    for stream in (1, 2):
        os.dup2(os.open(folder / str(stream), os.O_WRONLY | os.O_CREAT), stream)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd)
    sys.path[:0] = [str(cwd), *search_path]
    if argv[0] == "-m":
        sys.argv[:] = argv[1:]
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:] = argv
        sys.path.insert(0, os.path.dirname(argv[0]))  # As Python does for a script.
        runpy.run_path(argv[0], run_name="__main__")
