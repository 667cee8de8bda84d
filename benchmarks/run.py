"""Runs the benchmarks and prints each result beside its target. Keep the machine idle."""

from __future__ import annotations

import argparse
import os

import build_speed
import call_speed
import check_speed
import detection_memory
import detection_speed
import edit_speed
import kernel_speed
import memory
import priority_speed
import profile_speed
import xla_speed

from tf_custom_ops.loading.building import build_file
from tf_custom_ops.loading.own_recipes import combined_recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python with requirements-peers.txt")
    parts = [
        "kernels",
        "detection",
        "memory",
        "build",
        "edit",
        "call",
        "check",
        "profile",
        "priority",
        "xla",
    ]
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()

    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if arguments.only in (None, "kernels", "detection", "memory"):
        build_file(combined_recipe({}))
    if arguments.only in (None, "kernels"):
        kernel_speed.run(arguments.peers)
    if arguments.only in (None, "detection"):
        detection_speed.run(arguments.peers)
    if arguments.only in (None, "memory"):
        memory.run()
        detection_memory.run()
    if arguments.only in (None, "build"):
        build_speed.run()
    if arguments.only in (None, "edit"):
        edit_speed.run(arguments.peers)
    if arguments.only in (None, "call"):
        call_speed.run()
    if arguments.only in (None, "check"):
        check_speed.run()
    if arguments.only in (None, "profile"):
        profile_speed.run()
    if arguments.only in (None, "priority"):
        priority_speed.run()
    if arguments.only in (None, "xla"):
        xla_speed.run()


if __name__ == "__main__":
    main()
