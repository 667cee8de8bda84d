"""`tfops build` compiles sources, or this package's own libraries."""

from __future__ import annotations

import argparse
import sys

from ..base.errors import BuildError, Error
from ..loading.api import build
from ..loading.building import build_file
from ..loading.builtin import (
    bridge_recipe,
    combined_recipe,
    device_recipe,
    family_recipe,
    gpu_recipe,
)
from ..loading.families import FAMILIES
from .build_options import add_build_options, read_build_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="a C++ or CUDA file, or a folder of them")
    add("--builtin", action="store_true", help="build the package's own kernels instead")
    add("-o", "--output", metavar="FILE", help="where to put the library (default: the cache)")
    add_build_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if bool(arguments.sources) == arguments.builtin:
        raise Error("tfops build takes either sources or --builtin")
    options = read_build_options(arguments)
    if arguments.builtin:
        for_gpu = options.copy()
        options.update({"cuda": None, "cuda_archs": None, "nvcc_flags": None})
        if arguments.cuda and arguments.output:
            print(build_file(gpu_recipe(for_gpu), arguments.output))
            return
        print(build_file(combined_recipe(options), arguments.output))
        if arguments.cuda:
            print(build_file(gpu_recipe({**for_gpu, "compile_commands": None})))
        if not arguments.output:
            for family in FAMILIES:
                build_file(family_recipe(family, {**options, "compile_commands": None}))
            build_file(device_recipe({**options, "compile_commands": None}))
            try:
                build_file(bridge_recipe({"progress": options.get("progress")}))
            except BuildError as error:  # The ops themselves work without it.
                print(f"tfops: there will be no bridge to XLA: {error}", file=sys.stderr)
    else:
        print(build(arguments.sources, arguments.output, **options))
