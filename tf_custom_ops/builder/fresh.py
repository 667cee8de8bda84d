"""Building a library that the cache does not have, in as many attempts as old sources need."""

from __future__ import annotations

from ..base.errors import BuildError
from ..cache.pins import Pin
from ..cache.store import Cache
from ..inspection.problems import Unusable
from ..migration import retries
from .attempt import Retry, attempt
from .inputs import Inputs, merge, run_and_record
from .options import Options, Purpose
from .plan import Plan
from .results import Result


def build_fresh(
    asked: Plan, key: str, cache: Cache, options: Options, purpose: Purpose
) -> tuple[Pin, list[Inputs]]:
    """Returns the library, and what each of its steps read."""
    plan, note = asked, ""
    while True:
        try:
            plan, library, parts = _build_linkable(plan, cache, options, purpose)
            break
        except BuildError as error:
            smaller = retries.without_strays(plan, error) if plan.fixes else None
            smaller = smaller or retries.without_cuda(plan, error)
            if smaller is None:
                error.args = (f"{error}{note}",)
                raise
            names = ", ".join(path.name for path in plan.sources if path not in smaller.sources)
            note += f"\n(This is without {names}, left out after: {str(error).splitlines()[0]})"
            plan = smaller
    if plan is not asked:
        parts.append(run_and_record(lambda: retries.departures(asked, plan)))
    if inputs := merge(parts):
        Result(library, inputs).save(cache, key)
    return library, parts


def _build_linkable(
    plan: Plan, cache: Cache, options: Options, purpose: Purpose
) -> tuple[Plan, Pin, list[Inputs]]:
    first = None
    while True:
        try:
            return plan, *attempt(plan, cache, options, purpose)
        except Retry as retry:
            plan, first = retry.plan, first or retry.failure
        except Unusable as failure:
            # Leaving code out can add symbols to miss, which would hide the real one.
            is_worse = first and not set(failure.symbols) <= set(first.symbols)
            raise BuildError(f"The library {plan.name} {first if is_worse else failure}") from None
