"""`tfops.check` and `tfops.check_gradient`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from . import driver
from .report import Report


def check(
    op: Callable[..., Any],
    /,
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    checks: str | Iterable[str] | None = None,
    skip: str | Iterable[str] | None = None,
    sanitize: bool | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **attrs: Any,
) -> Report:
    """Looks for bugs in an op, from one sample call. It runs in child processes, which may crash.

    Args:
        op: An op's function, such as `lib.bin_mean`, or a Python function that calls ops.
        inputs: The sample's positional arguments. A few dozen elements are enough.
        reference: A function in NumPy or TensorFlow that should give the same results.
        checks: The names of the checks to run. By default "gradient", "reference", "shapes",
            "dtypes", "sharding", "memory", "repeatability", "modes", "xla", "vectorization",
            "gpu" and "bad input".
        skip: The names of checks to leave out.
        sanitize: Whether to rebuild the op with AddressSanitizer and UndefinedBehaviorSanitizer
            too, and report the source line of what they find.
        seed: For the random directions, splits and weights. By default 0.
        timeout: The seconds after which one call of the op counts as a hang. By default 10.
        memory_limit: The bytes that a child process may add. By default 4 GiB, or half of what
            is available.
        rtol: The relative tolerance for the reference's values. By default it suits the dtype.
        atol: The absolute one.
        attrs: The sample's keyword arguments.

    Returns:
        The report, which prints as a table.

    Raises:
        CheckError: A check failed. Its `report` has the findings.
    """
    options = {"reference": reference, "checks": checks, "skip": skip, "sanitize": sanitize}
    limits = {"timeout": timeout, "memory_limit": memory_limit, "rtol": rtol, "atol": atol}
    return driver.check(op, inputs, attrs, {**options, "seed": seed, **limits})


def check_gradient(
    op: Callable[..., Any], /, *inputs: Any, seed: int | None = None, **attrs: Any
) -> Report:
    """The gradient check of `check` alone. It is quick, and runs in this process.

    Raises:
        CheckError: The gradient is wrong or missing, or could not be checked.
    """
    return driver.check_gradient(op, inputs, attrs, seed)
