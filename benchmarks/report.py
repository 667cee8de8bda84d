"""Printing results as Markdown tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    print(f"\n{title}\n")
    for row in (header, ["-" * width for width in widths], *rows):
        print(
            f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths))} |", flush=True
        )


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def compared_row(
    times: Mapping[tuple[str, str], float], task: str, peers: Sequence[str], target: float
) -> list[str]:
    """Our time, each peer's if it has the task, and our speed-up over the fastest of them."""
    ours, theirs = times["tfops", task], [times.get((peer, task)) for peer in peers]
    cells = [f"{time:.2f}" if time else "" for time in (ours, *theirs)]
    if not any(theirs):
        return [*cells, "", ""]
    speedup = min(filter(None, theirs)) / ours
    return [*cells, f"{speedup:.2f}x", verdict(f"{target}x", speedup >= target)]
