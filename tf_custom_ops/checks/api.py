"""`tfops.check` and `tfops.check_gradient`, from their arguments to a report."""

from __future__ import annotations

import functools
import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import CheckError, Error
from ..runtime import fallbacks
from ..toolchain import machine
from ..workers import Subject, make_subject, number_option, refuse_nesting, takes_keyword
from .caller.driver import run_checks
from .messages import Settings, record
from .report import Report, Result
from .suite import CHECKS, FALLBACK, SANITIZERS, gradient
from .worker import Session

# pytest then shows the report alone, without this module's frames.
__tracebackhide__ = operator.methodcaller("errisinstance", CheckError)

_DEFAULT_TIMEOUT = 10.0
_DEFAULT_MEMORY = 4 << 30
_LEAST_MEMORY = 64 << 20


def check(
    op: Callable[..., Any],
    /,
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    checks: str | Iterable[str] | None = None,
    skip: str | Iterable[str] | None = None,
    sanitize: bool | None = None,
    seed: Any = None,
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
            "gpu" and "bad input", and "fallback" once a fallback is registered. Unless it is
            named here, "xla" is skipped until the bridge to XLA has been built.
        skip: The names of checks to leave out.
        sanitize: Whether to rebuild the op with AddressSanitizer and UndefinedBehaviorSanitizer
            too, and report the source line of what they find.
        seed: The seed of the random directions, splits and weights. By default 0. If the op has
            an argument `seed`, the op gets it too.
        timeout: The seconds after which one call of the op counts as a hang. By default 10.
        memory_limit: The bytes that a child process may add. By default 4 GiB, or half of what
            is available.
        rtol: The relative tolerance for the reference's values. By default it suits the dtype.
        atol: The absolute tolerance for the reference's values.
        attrs: The sample's keyword arguments.

    Returns:
        The report, which prints as a table.

    Raises:
        CheckError: A check failed. Its `report` has the findings.
    """
    options = {"reference": reference, "checks": checks, "skip": skip, "sanitize": sanitize}
    limits = {"timeout": timeout, "memory_limit": memory_limit, "rtol": rtol, "atol": atol}
    refuse_nesting("tfops.check")
    attrs, seed = _share_seed(op, inputs, attrs, seed)
    subject = make_subject(op, inputs, attrs, {**options, **limits})
    names = _choose(checks, skip, sanitize)
    memory = max(_LEAST_MEMORY, min(_DEFAULT_MEMORY, machine.usable_memory() // 2))
    settings = Settings(
        seed,
        float(number_option("timeout", timeout, 0.1, _DEFAULT_TIMEOUT)),
        int(number_option("memory_limit", memory_limit, _LEAST_MEMORY, memory)),
        number_option("rtol", rtol, 0),
        number_option("atol", atol, 0),
    )
    if reference is not None and not callable(reference):
        raise TypeError(f"reference must be a function, not {type(reference).__name__}")
    results = run_checks(subject, reference, names, settings, may_build_bridge=checks is not None)
    return _conclude(subject, settings.seed, results)


def check_gradient(
    op: Callable[..., Any], /, *inputs: Any, seed: Any = None, **attrs: Any
) -> Report:
    """The gradient check of `check` alone. It is quick, and runs in this process.

    Raises:
        CheckError: The gradient is wrong or missing, or could not be checked.
    """
    if not tf.executing_eagerly():
        raise Error("tfops.check_gradient needs eager execution; tfops.check works without it")
    attrs, seed = _share_seed(op, inputs, attrs, seed)
    subject, result = make_subject(op, inputs, attrs, {}), Result("gradient")
    session = Session(result.name, subject, seed, functools.partial(record, result))
    with np.errstate(all="ignore"):
        session.prepare()
        try:
            gradient.run(session, is_required=True)
        finally:
            session.start_afresh()  # This restores the variables that the function captures.
    # Only the gradient was asked for, so a gradient that could not be checked must fail.
    if not result.covered and result.status != "failed":
        message = f"The gradient could not be checked: {'; '.join(result.skipped)}."
        session.fail(message, "the sample or the function is not what was meant.")
    return _conclude(subject, seed, [result])


def _conclude(subject: Subject, seed: int, results: list[Result]) -> Report:
    report = Report(subject.name, seed, results)
    if not report.passed:
        raise CheckError(report)
    return report


def _choose(checks: Any, skip: Any, sanitize: Any) -> list[str]:
    unwanted = [SANITIZERS] if fallbacks.of_every_op() else [SANITIZERS, FALLBACK]
    default = [name for name in CHECKS if name not in unwanted]
    chosen = default if checks is None else _names(checks, "checks")
    chosen += [SANITIZERS] * bool(sanitize)
    skipped = _names(skip or [], "skip")
    if not (names := [name for name in CHECKS if name in chosen and name not in skipped]):
        raise Error("checks and skip leave no check to run")
    return names


def _names(given: Any, option: str) -> list[str]:
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for name in listed:
        if str(name).replace("_", " ") not in CHECKS:
            raise Error(f"{option} has {name!r}, but the checks are: {', '.join(CHECKS)}")
    return [name.replace("_", " ") for name in listed]


def _share_seed(
    op: Any, inputs: tuple[Any, ...], attrs: dict[str, Any], seed: Any
) -> tuple[dict[str, Any], int]:
    """The op's keyword arguments, and the checks' own seed. An op may take other kinds of seed."""
    is_usable = isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**32
    if seed is not None and takes_keyword(op, "seed", len(inputs)):
        attrs = {**attrs, "seed": seed}
    elif seed is not None and not is_usable:
        raise Error(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}")
    return attrs, int(seed) if is_usable else 0
