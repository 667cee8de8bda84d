"""Other rows for a call's ragged inputs. The host refuses any whose row splits do not fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..worker import Call


def with_fitting_splits(call: Call, original: Call) -> Call:
    """Shares the values evenly among the rows, where the number of either has changed."""
    return call.with_inputs(
        {
            i + 1: np.linspace(0, len(call.inputs[i]), len(call.inputs[i + 1]), dtype=np.int64)
            for i in call.ragged
            if any(len(call.inputs[n]) != len(original.inputs[n]) for n in (i, i + 1))
        }
    )


def with_empty_rows(call: Call) -> Iterator[tuple[str, Call]]:
    """All ragged inputs change alike, since their rows may have to be equally long."""
    if not call.ragged:
        return
    values = {i: call.inputs[i] for i in call.ragged}
    splits = {i + 1: call.inputs[i + 1] for i in call.ragged}
    no_values = {i: array[:0] for i, array in values.items()}
    cases = {
        "all values in the first row": {
            i: np.where(np.arange(len(s)) > 0, s[-1], 0) for i, s in splits.items()
        },
        "all values in the last row": {i: np.append(0 * s[:-1], s[-1]) for i, s in splits.items()},
        "only empty rows": no_values | {i: 0 * s for i, s in splits.items()},
        "no rows": no_values | {i: s[:1] for i, s in splits.items()},
    }
    names = " and ".join(call.input_names[i] for i in call.ragged)
    for words, changed in cases.items():
        yield f"{names} with {words}", call.with_inputs(changed)
