"""A profile's pictures. They do not go through pyplot, so they need no display and no closing."""

from __future__ import annotations

import base64
import io
from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .tables import time_unit
from .timings import Timings

_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"]
_OUTSIDE, _WAITING = "#555555", "#dddddd"
_WIDE = 0.01  # A span is wide if it takes this share of the whole timeline.


class _InlineFigure(Figure):
    def _repr_png_(self) -> bytes:
        return render(self, "png")


def timeline(profile: Timings) -> Figure:
    # Each layer covers part of the one before.
    layers: dict[tuple[str, str], list[Any]] = defaultdict(list)
    layers["kernel, outside Shard", _OUTSIDE] += profile.kernels
    layers["waiting in Shard", _WAITING] += profile.calls
    ops = list(dict.fromkeys(call.op for call in profile.calls))
    for call in profile.calls:
        position = min(ops.index(call.op), len(_COLOURS) - 1)
        is_shared = position == len(_COLOURS) - 1 and len(ops) > len(_COLOURS)
        layers[f"blocks of {'others' if is_shared else call.op}", _COLOURS[position]] += call.shards
    spans = [span for listed in layers.values() for span in listed]
    rows = max(profile.threads, 1 + max(span.thread for span in spans))
    first, last = min(span.began for span in spans), max(span.ended for span in spans)
    scale, unit = time_unit(last - first)

    figure = _InlineFigure((8, min(1.6 + 0.4 * rows, 12)), layout="constrained")
    axes = figure.add_subplot()
    for (label, colour), listed in layers.items():
        for thread in {span.thread for span in listed}:
            own = [span for span in listed if span.thread == thread]
            bars = [((span.began - first) * scale, span.seconds * scale) for span in own]
            # A white outline separates wide blocks, and a coloured one keeps narrow blocks visible.
            wide = [span.seconds > _WIDE * (last - first) for span in own]
            edges = ["white" if is_wide else colour for is_wide in wide]
            width = 0.8 * label.startswith("blocks")
            axes.broken_barh(bars, (thread - 0.4, 0.8), fc=colour, edgecolors=edges, lw=width)
    for kernel in profile.kernels:
        if kernel.op not in ops and kernel.seconds > 3 * _WIDE * (last - first):
            middle = ((kernel.began + kernel.ended) / 2 - first) * scale
            turn = 90 if kernel.seconds < 0.015 * len(kernel.op) * (last - first) else 0
            style: Any = {"color": "white", "fontsize": 7, "ha": "center", "va": "center"}
            axes.text(middle, kernel.thread, kernel.op, rotation=turn, **style)
    axes.set(xlim=(0, (last - first) * scale), ylim=(rows - 0.5, -0.5), ylabel="thread")
    axes.set_xlabel(f"{unit.replace('u', 'µ')} from the first kernel's start")
    callers, ticks = {kernel.thread for kernel in profile.kernels}, range(0, rows, 1 + rows // 48)
    axes.set_yticks(ticks, [f"caller {row}" if row in callers else str(row) for row in ticks])
    _finish(axes, f"{profile.name} on a pool of {profile.threads}")
    keys = [Patch(fc=colour, label=label) for (label, colour), listed in layers.items() if listed]
    axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return figure


def scaling(profile: Timings) -> Figure:
    figure = _InlineFigure((4.5, 3.2), layout="constrained")
    axes = figure.add_subplot()
    sizes, speedups = list(profile.speedup), list(profile.speedup.values())
    axes.plot(sizes, sizes, "--", color="#999999", label="ideal")
    axes.plot(sizes, speedups, "o-", color=_COLOURS[0], label="measured")
    for size, speedup in zip(sizes, speedups):
        place: Any = {"xytext": (0, -14), "textcoords": "offset points", "ha": "center"}
        axes.annotate(f"{speedup:.2f}", (size, speedup), fontsize=9, **place)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:.3g}")
    axes.set_xticks(sizes, [str(size) for size in sizes])
    axes.minorticks_off()
    axes.margins(x=0.08)
    axes.set(xlabel="threads", ylabel="speed-up of the kernels")
    axes.set_ylim(min(speedups) / 1.5, 1.2 * max(*sizes, *speedups))
    axes.legend(frameon=False, loc="best")
    _finish(axes, f"Scaling of {profile.name}")
    return figure


def as_html(profile: Timings) -> str:
    figures = {"Timeline": timeline(profile), "Scaling": scaling(profile)}
    return "".join(
        f'\n<img alt="{label}" src="data:image/png;base64,'
        f'{base64.b64encode(render(figure, "png")).decode()}">'
        for label, figure in figures.items()
    )


def _finish(axes: Any, title: str) -> None:
    axes.set_title(title, loc="left", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)


def render(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()
