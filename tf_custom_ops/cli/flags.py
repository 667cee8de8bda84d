"""Print the flags for building an op with your own Makefile or CMake project."""

from __future__ import annotations

import argparse
import shlex

from ..toolchain import flags
from ..toolchain.installation import find_tensorflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="only the compiler's flags")
    parser.add_argument("--ldflags", action="store_true", help="only the linker's flags")


def run(arguments: argparse.Namespace) -> None:
    tensorflow = find_tensorflow()
    both = arguments.cflags == arguments.ldflags
    words = flags.compile_flags(tensorflow) if both or arguments.cflags else []
    words += flags.link_flags(tensorflow) if both or arguments.ldflags else []
    print(shlex.join(words))
