"""`tfops build` compiles sources, or this package's own libraries."""

from __future__ import annotations

import argparse
import sys

from ..api import build
from ..base.errors import BuildError, Error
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
            print(gpu_recipe(for_gpu).build(output=arguments.output).path)
            return
        print(combined_recipe(options).build(output=arguments.output).path)
        if arguments.cuda:
            print(gpu_recipe({**for_gpu, "compile_commands": None}).build().path)
        if not arguments.output:
            for family in FAMILIES:
                family_recipe(family, {**options, "compile_commands": None}).build()
            device_recipe({**options, "compile_commands": None}).build()
            try:
                bridge_recipe({"progress": options.get("progress")}).build()
            except BuildError as error:  # The ops themselves work without it.
                print(f"tfops: there will be no bridge to XLA: {error}", file=sys.stderr)
    else:
        print(build(arguments.sources, arguments.output, **options))
