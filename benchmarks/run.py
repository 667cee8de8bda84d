"""Runs the benchmarks and prints each result beside its target. Keep the machine idle."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable

import build_speed
import call_speed
import check_speed
import correlation_speed
import derived_memory
import derived_speed
import detection_memory
import detection_speed
import edit_speed
import export_speed
import first_minute
import kernel_speed
import limit_speed
import loop_speed
import memory
import neighbours_speed
import priority_speed
import profile_speed
import release_speed
import rotated_speed
import sampling_ratio_speed
import subsampling_speed
import update_speed
import warping_speed
import xla_speed

from tf_custom_ops.loading.building import build_file
from tf_custom_ops.loading.families import FAMILIES
from tf_custom_ops.loading.own_recipes import family_recipe

# The benchmarks for each value of --only. Each takes the Python that has the other libraries.
PARTS: dict[str, list[Callable[[str | None], None]]] = {
    "kernels": [kernel_speed.run],
    "detection": [detection_speed.run, lambda _: sampling_ratio_speed.run()],
    "limits": [lambda _: limit_speed.run()],
    "releases": [lambda _: release_speed.run()],
    "warping": [warping_speed.run],
    "correlation": [lambda _: correlation_speed.run()],
    "neighbours": [neighbours_speed.run],
    "subsampling": [subsampling_speed.run],
    "rotated": [rotated_speed.run],
    "memory": [lambda _: memory.run(), lambda _: detection_memory.run()],
    "derived": [derived_speed.run, lambda _: derived_memory.run()],
    "updates": [lambda _: update_speed.run()],
    "loops": [lambda _: loop_speed.run()],
    "first": [lambda _: first_minute.run()],
    "build": [lambda _: build_speed.run()],
    "edit": [edit_speed.run],
    "call": [lambda _: call_speed.run()],
    "check": [lambda _: check_speed.run()],
    "profile": [lambda _: profile_speed.run()],
    "priority": [lambda _: priority_speed.run()],
    "xla": [lambda _: xla_speed.run()],
    "export": [lambda _: export_speed.run()],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python with requirements-peers.txt")
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()

    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if arguments.only in (None, "kernels", "detection", "limits", "memory"):
        for family in FAMILIES:  # Build them here, so that no timed process waits for a compiler.
            build_file(family_recipe(family, {}))
    for part in [arguments.only] if arguments.only else PARTS:
        for benchmark in PARTS[part]:
            benchmark(arguments.peers)


if __name__ == "__main__":
    main()
