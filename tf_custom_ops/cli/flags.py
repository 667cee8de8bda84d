"""`tfops flags` prints compiler and linker flags."""

from __future__ import annotations

import argparse
import shlex

from ..base.errors import Error
from ..toolchain import cuda, flags
from ..toolchain.installation import find_tensorflow
from ..toolchain.package import DERIVATIVES, GPU_LAUNCHES, MATMUL, RESOURCES, runtime_sources


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="only the compiler's flags")
    parser.add_argument("--ldflags", action="store_true", help="only the linker's flags")
    parser.add_argument(
        "--c-api", action="store_true", help="for a program that uses TensorFlow's C API, not an op"
    )
    parser.add_argument("--cuda", action="store_true", help="for a library with CUDA files in it")
    parser.add_argument(
        "--sources", action="store_true", help="instead, the files that a TFOPS_OP is built with"
    )
    parser.add_argument(
        "--state", action="store_true", help="with --sources, for ops with variables or state"
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.sources:
        if arguments.cflags or arguments.ldflags or arguments.c_api:
            raise Error("tfops flags takes --sources alone, or with --cuda or --state")
        sources = [*runtime_sources(), DERIVATIVES, MATMUL]
        sources += [RESOURCES] * arguments.state + [GPU_LAUNCHES] * arguments.cuda
        print(shlex.join(map(str, sources)))
        return
    tensorflow = find_tensorflow()
    both = arguments.cflags == arguments.ldflags
    compiling, linking = flags.compile_flags(tensorflow), flags.link_flags(tensorflow)
    if arguments.c_api:
        compiling, linking = flags.c_api_flags(tensorflow)
    if arguments.cuda:
        if (toolkit := cuda.find_toolkit()) is None:
            raise Error(f"--cuda was given, but {cuda.NOT_FOUND}")
        compiling, linking = toolkit.compile_flags + compiling, toolkit.link_flags + linking
    words = compiling if both or arguments.cflags else []
    words += linking if both or arguments.ldflags else []
    print(shlex.join(words))
