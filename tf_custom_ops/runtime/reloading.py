"""Putting an edited library in the place of its earlier versions.

TensorFlow cannot unregister a kernel, so the new ones are registered with a higher priority.
"""

from __future__ import annotations

import copy
import shutil
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..cache.store import Cache
from ..errors import LoadError
from ..inspection.problems import Unusable
from ..inspection.trial import Registrations, Trial
from ..toolchain.installation import find_tensorflow
from . import batching, gradients, interfaces, tf_private
from .clashes import describe_kernel
from .library import Library
from .reloader import Reloader
from .wrappers import BAD_DOC_ADVICE, wrappers_in

Kernels = dict[str, list[Any]]  # KernelDefs, by the registered name of their op.

_MOST_WAIT_SECONDS = 10

_reloader: Reloader | None = None


def reload_library(
    path: Path,
    found: Registrations,
    earlier: Mapping[str, list[Any]],
    is_open: bool,
    build_reloader: Callable[[], Path],
) -> tuple[Library, Kernels]:
    """Returns the library and its kernels. If it raises, nothing has been replaced."""
    global _reloader
    reloader = _reloader = _reloader or Reloader(build_reloader())
    ops, kernels = _open(reloader, path, found, is_open)

    names = {op.name: interfaces.name_for(op) for op in ops}
    for op in ops:
        op.name = names[op.name]
    try:
        module = tf_private.generate_wrappers(ops)
    except (SyntaxError, ValueError) as error:
        raise LoadError(f"Cannot reload {path}: {error}. {BAD_DOC_ADVICE}.") from error

    for index, (declared, name) in enumerate(names.items()):
        reloader.register_op(index, name)
        gradients.inherit(name, interfaces.current_name(declared))
        interfaces.set_current_name(declared, name)
    by_op: dict[str, dict[int, Any]] = defaultdict(dict, {name: {} for name in names.values()})
    for index, kernel in enumerate(kernels):
        kernel.op = interfaces.current_name(kernel.op)
        by_op[kernel.op][index] = kernel
    for name, added in by_op.items():
        _outrank(reloader, name, added, earlier.get(name, []))
    batching.add_rules(ops)
    _forget_kernels(list(by_op))
    tf_private.forget_forward_mode_traces()

    wrappers = {
        interfaces.TEMPORARY_PREFIX.sub("", key): f for key, f in wrappers_in(module).items()
    }
    library = Library(path, [names[declared] for declared in found.ops], wrappers)
    return library, {name: list(added.values()) for name, added in by_op.items()}


def _forget_kernels(op_names: list[str]) -> None:
    """An eager call in progress hands its old kernel on to any that starts before it ends.

    So this needs a round in which no calls overlap. It needs two, since a call can also put the
    old kernel back into the cache.
    """
    deadline, clean_rounds = time.monotonic() + _MOST_WAIT_SECONDS, 0
    while time.monotonic() < deadline:
        before = tf_private.eager_calls(op_names)
        tf_private.forget_kernels()
        seen = running = before | tf_private.eager_calls(op_names)
        while running and time.monotonic() < deadline:
            time.sleep(0.001)
            now = tf_private.eager_calls(op_names)
            seen, running = seen | now, running & now
        is_clean = not running and len({thread for thread, _ in seen}) <= 1
        clean_rounds = clean_rounds + 1 if is_clean else 0
        if clean_rounds == 2:
            return
    warnings.warn(
        f"Other threads kept calling the reloaded ops for {_MOST_WAIT_SECONDS} s, so eager calls "
        "may go on running the old code. Let them finish, and call tf.random.set_seed, which "
        "clears TensorFlow's kernel cache.",
        stacklevel=9,
    )


def _open(
    reloader: Reloader, path: Path, found: Registrations, is_open: bool
) -> tuple[list[Any], list[Any]]:
    try:
        with Cache.from_environment().work_folder() as folder, Trial(find_tensorflow()) as trial:
            duplicate = Path(shutil.copy(path, folder))
            trial.rehearse_reload(path, duplicate, reloader.path, found)
            # After an edit is undone, dlopen would hand back the old library and run nothing.
            return reloader.open(duplicate if is_open else path)
    except Unusable as failure:
        raise LoadError(
            f"{path} needs a restart of Python. Beside an earlier version of itself, it {failure}"
        ) from None
    except OSError as error:
        raise LoadError(f"Cannot reload {path}: {error}") from error


def _outrank(
    reloader: Reloader, op_name: str, added: Mapping[int, Any], earlier: list[Any]
) -> None:
    registered = tf_private.registered_kernels(op_name)
    lowest = min((kernel.priority for kernel in added.values()), default=0)
    top = max((kernel.priority for kernel in registered), default=lowest - 1)

    kept = [describe_kernel(kernel) for kernel in added.values()]
    removed = [kernel for kernel in earlier if describe_kernel(kernel) not in kept]
    # The new kernels come first, so that a call on another thread never meets a refusal wrongly.
    for index, kernel in added.items():
        kernel.priority += top + 1 + len(removed) - lowest
        reloader.register_kernel(index, kernel)
    for priority, kernel in enumerate(map(copy.deepcopy, removed), top + 1):
        kernel.priority = priority
        reloader.register_refusal(kernel, f"The {describe_kernel(kernel)} was removed by an edit")
