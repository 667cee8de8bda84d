"""Times several implementations (contestants) in turns, each in a process of its own."""

from __future__ import annotations

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Tasks = dict[str, Callable[[], Any]]
_ROUNDS = 9
_SETTLE_SECONDS = 0.05  # Lets the last contestant's threads stop spinning.
_CALLS_PER_TURN = 7
_SECONDS_PER_TURN = 0.4


def race(
    script: str,
    pythons: dict[str, str],
    case: str,
    threads: int,
    disagreement: Callable[[str, Any, Any], str] = lambda *_: "",
) -> dict[tuple[str, str], float]:
    """Returns median milliseconds by contestant and task, or stops if their answers differ.

    A contestant may run in several Pythons, under names such as "tfops@2.15".
    """
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        arguments = [case, str(threads), folder if len(pythons) > 1 else ""]
        workers = {
            name: stack.enter_context(
                subprocess.Popen(
                    [python, Path(__file__).with_name(script), name, *arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for name, python in pythons.items()
        }
        turns = [(name, task) for name in workers for task in _reply(name, workers[name])]
        for name, task in turns:
            if name != "tfops" and (path := Path(folder, f"{name}-{task}.npz")).exists():
                with np.load(Path(folder, f"tfops-{task}.npz")) as ours, np.load(path) as theirs:
                    for key in ours:
                        if words := disagreement(name, ours[key], theirs[key]):
                            raise SystemExit(f"{case}, {task}, against {name}: {words}")
        for path in Path(folder).iterdir():
            path.unlink()  # Otherwise its write to disk would compete with the timing.

        samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        last = None
        for name, task in turns * _ROUNDS:
            time.sleep(0 if name == last else _SETTLE_SECONDS)
            last = name
            print(task, file=workers[name].stdin, flush=True)
            samples[name, task] += _reply(name, workers[name])
    return {turn: 1000 * statistics.median(seconds) for turn, seconds in samples.items()}


def _reply(name: str, worker: subprocess.Popen[str]) -> Any:
    line = worker.stdout.readline() if worker.stdout else ""
    if not line:
        raise SystemExit(f"{name} stopped; its error is above")
    return json.loads(line)


def serve(setups: Sequence[Any], set_up: Callable[[Any, str, int], Tasks]) -> None:
    """Runs in a contestant's process: saves its answers, lists its tasks, and times requests.

    A contestant that runs alone is given no folder for its answers.
    """
    name, case, threads, folder = sys.argv[1:]
    (setup,) = (setup for setup in setups if setup.__name__ == name.partition("@")[0])
    tasks = set_up(setup, case, int(threads))
    for task, run in tasks.items():
        if folder and (answer := run()) is not None:
            arrays = answer if isinstance(answer, (list, tuple)) else [answer]
            np.savez(Path(folder, f"{name}-{task}.npz"), *map(np.asarray, arrays))
            del answer, arrays  # LiteRT refuses to run while a view of its memory exists.
    print(json.dumps(list(tasks)), flush=True)
    for line in sys.stdin:
        print(json.dumps(_take_turn(tasks[line.strip()])), flush=True)


def _take_turn(task: Callable[[], Any]) -> list[float]:
    task()  # Another contestant has just emptied the processor's caches.
    seconds: list[float] = []
    while len(seconds) < _CALLS_PER_TURN and sum(seconds) < _SECONDS_PER_TURN:
        start = time.perf_counter()
        task()
        seconds.append(time.perf_counter() - start)
    return seconds
