"""`tfops.profile`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import driver
from .results import Profile


def profile(
    op: Callable[..., Any],
    /,
    *inputs: Any,
    gradient: bool | None = None,
    threads: int | Iterable[int] | None = None,
    recommend: bool | None = None,
    timeout: float | None = None,
    **attrs: Any,
) -> Profile:
    """Shows how an op's `Shard` calls use their threads, and tries other costs for them.

    The op runs many times, in child processes. Keep the machine idle meanwhile.

    Args:
        op: An op's function, such as `lib.bin_mean`, or a Python function that calls ops.
        inputs: Its positional arguments, of the size that matters to you.
        gradient: Whether each run also takes the gradient, so that its ops are profiled too.
        threads: The sizes of pool to time. The largest is the one that is profiled. By default,
            or given one number, the powers of two up to that or to this process's own size.
        recommend: Whether to try other costs. By default True.
        timeout: The seconds after which one run counts as a hang. By default 60.
        attrs: The op's keyword arguments.

    Returns:
        The profile, which prints as a table and shows its plots in a notebook.

    Raises:
        Error: The op fails, crashes or hangs.
    """
    options = {"gradient": gradient, "threads": threads, "recommend": recommend, "timeout": timeout}
    return driver.profile(op, inputs, attrs, options)
