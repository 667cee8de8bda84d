"""`tfops stubs` writes a library's .pyi file."""

from __future__ import annotations

import argparse
import re

from ..builder.outputs import checked_output, write_output
from ..builder.sources import as_paths
from ..loading.api import load, load_library
from ..runtime.stubs import stub_text
from .build_options import add_build_options, read_build_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="C++ files or folders, or one .so library")
    add("-o", "--output", metavar="FILE", help="where to write (default: standard output)")
    add_build_options(parser)


def run(arguments: argparse.Namespace) -> None:
    paths = as_paths(arguments.sources, "sources")
    output = arguments.output and checked_output(arguments.output, [p for p in paths if p.exists()])
    if len(paths) == 1 and re.search(r"\.so(\.\d+)*$", paths[0].name):
        library = load_library(paths[0])
    else:
        library = load(paths, **read_build_options(arguments))

    if output:
        write_output(output, stub_text(library).encode())
    else:
        print(stub_text(library), end="")
