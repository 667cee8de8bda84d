"""Linking portable code to the host for the installed TensorFlow, with no need of its sources."""

from __future__ import annotations

from pathlib import Path

from ..base.files import safe_stem
from ..cache.store import OBJECTS, Cache
from ..toolchain import instructions
from ..toolchain.package import RESOURCES, runtime_sources
from . import pipeline
from .built import Built
from .inputs import Inputs, Reads, run_and_record
from .library import make_library
from .plan import Plan, make_plan
from .portable import Portable
from .recipe import Recipe
from .saved_recipes import ldflags_of
from .support import sources_called_by
from .workspace import Workspace


def join(name: str, portable: Portable, root: Path) -> Built:
    """Returns a library that has passed its test load. `root` holds the sources, if there are any.

    Only the host is compiled, once for each TensorFlow.
    """
    code, needs = portable.content(), portable.needs
    behind = [*runtime_sources(), *[RESOURCES] * needs.has_state, *sources_called_by([code])]

    def copy_code(plan: Plan, source: Path, work: Workspace, output: Path) -> Inputs:
        output.write_bytes(code)
        return run_and_record(Reads)

    with pipeline.reporting_os_errors():
        stored = Cache.from_environment().put(OBJECTS, f"{name}.o", code)
        # The user did not ask for a build, so a progress bar has to say why the call is slow.
        recipe = Recipe(
            [stored.path],
            name=safe_stem(name),
            saved_environment={"cflags": [], "ldflags": ldflags_of(portable, root)},
            progress=True,
        )
        markers = [*needs.markers, *(instructions.MARK + used for used in needs.instructions)]
        plan = make_plan(recipe).defining(markers)
        return pipeline.find_or_make(
            plan, lambda _: make_library(plan, copy_code, behind)
        ).checked()
