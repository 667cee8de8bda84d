"""A profile as text and as HTML."""

from __future__ import annotations

import html
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from .timings import ShardCall, Timings

_MOST_ROWS = 30
_WIDTH = 100
_FAR = 10  # A declared cost is far off if it differs from the measured one by this factor.
_NOTABLE = 0.25
_NOTABLE_SECONDS = 3e-4  # A shorter time is mostly spent waking threads.

_Table = list[list[str]]  # The first row is the header.


def as_text(profile: Timings) -> str:
    parts = []
    for part in _parts(profile):
        if isinstance(part, str):
            parts.append(textwrap.fill(part, _WIDTH, break_on_hyphens=False))
            continue
        widths = [max(map(len, column)) for column in zip(*part)]
        lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in part]
        parts.append("\n".join("  ".join(line).rstrip() for line in lines))
    return "\n\n".join(parts)


def as_html(profile: Timings) -> str:
    def row(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return "\n".join(
        f"<p>{html.escape(part)}</p>"
        if isinstance(part, str)
        else f"<table>{row(part[0], 'th')}{''.join(row(cells, 'td') for cells in part[1:])}</table>"
        for part in _parts(profile)
    )


def duration(seconds: float) -> str:
    scale, unit = time_unit(seconds)
    return f"{_rounded(seconds * scale)} {unit}"


def time_unit(seconds: float) -> tuple[float, str]:
    return (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")


def _parts(profile: Timings) -> Iterator[str | _Table]:
    share = profile.outside_shard / profile.kernel_seconds
    yield (
        f"Profile of {profile.name} on {_count(profile.threads, 'thread')}: "
        f"{duration(profile.seconds)} a run, {duration(profile.kernel_seconds)} of it in kernels, "
        f"and {duration(profile.outside_shard)} of that ({share:.0%}) outside Shard."
    )
    by_site: dict[int, list[ShardCall]] = {}
    for call in profile.calls:
        by_site.setdefault(call._site, []).append(call)
    longest = sorted(by_site, key=lambda site: -sum(call.seconds for call in by_site[site]))
    shown = [calls for site, calls in by_site.items() if site in longest[:_MOST_ROWS]]
    labels = [f"{number}. {calls[0].op}" for number, calls in enumerate(shown, 1)]
    if shown:
        header = "Shard in", "calls", "total", "cost", "measured", "blocks", "threads", "time"
        yield [[*header, "imbalance"], *map(_row, labels, shown)]
    else:
        yield "No kernel gave Shard or ParallelFor any work."
    if len(longest) > _MOST_ROWS:
        yield f"Those are the {_MOST_ROWS} longest. The others are in profile.calls."
    yield [
        ["Threads", *map(str, profile.scaling)],
        ["in kernels", *map(duration, profile.scaling.values())],
        ["speed-up", *(f"{speedup:.2f}x" for speedup in profile.speedup.values())],
    ]
    for label, calls in zip(labels, shown):
        if advice := [*filter(None, [_advice(calls[0]), _unevenness(calls)])]:
            yield f"{label}: {' '.join(advice)}"
    if share > _NOTABLE and profile.outside_shard > _NOTABLE_SECONDS:
        yield f"No cost shortens the time outside Shard, which is most in {_serial_ops(profile)}."
    yield from profile.notes


def _row(label: str, calls: list[ShardCall]) -> list[str]:
    call = calls[0]
    cost = "fixed size" if call.cost_per_unit is None else f"{call.cost_per_unit:,}"
    return [
        label,
        f"{len(calls):,}",
        f"{call.total:,}",
        "timed" if call.is_timed else cost,
        _rounded(statistics.mean(each.measured_cost for each in calls)),
        f"{len(call.shards):,}",
        f"{min(call.threads, len({block.thread for block in call.shards}))} of {call.threads}",
        duration(sum(each.seconds for each in calls)),
        f"{statistics.mean(each.imbalance for each in calls):.0%}",
    ]


def _advice(call: ShardCall) -> str | None:
    found = call.recommendation
    if found is None:
        if call.cost_per_unit is not None and min(call.threads, call.total) == 1:
            return "No cost can split one unit." if call.total == 1 else "It is allowed one thread."
        return None
    cost, gain = f"a cost of {found.cost_per_unit:,}", f"{found.gain:.2f}x as fast"
    is_far = not 1 / _FAR < max(1, found.cost_per_unit) / max(1, call.measured_cost) < _FAR
    if not found.within_noise:
        advice = f"Use {cost}. The op then runs {gain}."
    elif call.is_timed:
        return f"Let it time itself. Any gain is within noise: the best fixed cost ran {gain}."
    else:
        verdict = "The cost is far off, but harmless at this size" if is_far else f"Keep {cost}"
        advice = f"{verdict}. Any gain is within noise: the best other ran {gain}."
    if is_far:
        advice += f" For other sizes, the measured {_rounded(call.measured_cost)} is safer."
    if found.changes_results:
        advice += " But its results then differ, which points to a race: run tfops.check first."
    return advice


def _unevenness(calls: list[ShardCall]) -> str | None:
    is_uneven = statistics.mean(call.imbalance for call in calls) > _NOTABLE
    if is_uneven and calls[0].seconds > _NOTABLE_SECONDS:
        return "Its threads' shares are uneven: look for units that are few, or unlike in cost."
    return None


def _serial_ops(profile: Timings) -> str:
    seconds: defaultdict[str, float] = defaultdict(float)
    for kernel in profile.kernels:
        seconds[kernel.op] += kernel.seconds
    for call in profile.calls:
        seconds[call.op] -= call.seconds
    longest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:3]
    return ", ".join(f"{op} ({duration(seconds[op])})" for op in longest if seconds[op] > 0)


def _rounded(value: float) -> str:
    """To three significant digits, without an exponent."""
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.001 else "0"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
