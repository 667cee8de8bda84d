"""Making one finding of one fault, by listing its symptoms under the finding of its cause."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..report import Finding, Result

_COMPARISONS = (
    "dtypes",
    "modes",
    "xla",
    "vectorization",
    "gpu",
    "reference",
    "fallback",
    "gradient",
)
# A failure of each check here can also make the checks listed for it fail. The checks that name a
# cause most directly come first.
_ALSO_FAILS = {
    "sanitizers": ("sample", "memory", "bad input"),
    "memory": ("sharding", "repeatability", "shapes", *_COMPARISONS),
    "sharding": ("repeatability", *_COMPARISONS),
    "repeatability": _COMPARISONS,
    "shapes": ("modes", "xla", "vectorization"),
    "modes": ("xla", "vectorization"),
    "gradient": ("reference",),
    "reference": ("fallback",),
}
_SHAPE_CHANGES = ("empty", "rank", "size")


def merge(results: Sequence[Result]) -> None:
    """Moves each finding that another one explains to that finding's `also`."""
    rank = {name: position for position, name in enumerate(_ALSO_FAILS)}
    kept: list[tuple[Result, Finding]] = []
    for result in sorted(results, key=lambda result: rank.get(result.name, len(rank))):
        found, result.findings = result.findings, []
        for finding in found:
            for position, (owner, cause) in enumerate(kept):
                if _explains(cause, finding):
                    kept[position] = owner, replace(cause, also=(*cause.also, finding))
                    if owner is not result:
                        result.merged.append((owner.name, finding))
                    break
            else:
                kept.append((result, finding))
    for result, finding in kept:
        result.findings.append(finding)


def defer_to_reference(gradient: Result, reference: Result) -> None:
    """A gradient that finite differences could not judge passes if it matches the reference's."""
    for finding in [finding for finding in gradient.findings if finding.kind == "unjudged"]:
        if f"gradient of {finding.where}" in reference.covered:
            gradient.findings.remove(finding)
            gradient.covered.append(f"{finding.where} (by the reference)")


def _explains(cause: Finding, other: Finding) -> bool:
    if cause.level != "failed" and other.level == "failed":
        return False
    if cause.op and other.op and cause.op != other.op:
        return False
    if cause.check == other.check:
        return _is_same_fault(cause, other)
    if cause.kind == "bounds" and other.check == "bad input":
        return True  # A kernel that goes out of bounds on the sample does so on other input too.
    if cause.level != "failed" or other.check not in _ALSO_FAILS.get(cause.check, ()):
        return False
    if other.kind == "absent":
        return False
    if cause.check == "gradient":
        return other.kind == "gradient"
    if cause.check == "sanitizers" and other.check == "bad input":
        return cause.kind == other.kind or {cause.kind, other.kind} <= {*_SHAPE_CHANGES}
    return True


def _is_same_fault(first: Finding, second: Finding) -> bool:
    """Both findings come from the same check."""
    if first.check == "sanitizers":  # Each sanitizer finding is about a different line.
        return False
    if first.check == "gradient" or "gradient" in (first.kind, second.kind):
        return False  # Each input's gradient has a formula of its own.
    if first.check != "bad input":
        return first.level == second.level and (first.check == "modes" or first.op == second.op)
    # Sizes that are never compared also differ when one input is widened.
    if first.kind in _SHAPE_CHANGES:
        return second.kind in (*_SHAPE_CHANGES, "wide")
    # An index that is never tested also goes out of bounds when another input shrinks.
    if first.kind == "value" and second.kind in _SHAPE_CHANGES:
        return first.where != second.where
    return (first.kind, first.where) == (second.kind, second.where)
