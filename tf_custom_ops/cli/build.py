"""Compile C++ sources into an op library, and print its path."""

from __future__ import annotations

import argparse

from ..api import build
from ..builder.options import Options
from ..builtin import build_builtin
from ..errors import Error
from ..toolchain.compiler import split_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="a C++ file, or a folder of them")
    add("--builtin", action="store_true", help="build the package's own kernels instead")
    add("-o", "--output", metavar="FILE", help="where to put the library (default: the cache)")
    add("-I", dest="include_dirs", action="append", metavar="DIR", help="search DIR for headers")
    add("-D", dest="defines", action="append", metavar="NAME[=VALUE]", help="define a macro")
    add("--cflags", action="append", metavar="FLAGS", help='compiler flags: --cflags="-O3 -g"')
    add("--ldflags", action="append", metavar="FLAGS", help='linker flags: --ldflags="-lz"')
    add("-j", "--jobs", type=int, metavar="N", help="compile N files at once")
    add("--compile-commands", metavar="PATH", help="write compile_commands.json to this place")
    add("-q", "--quiet", action="store_true", help="show no progress bar")


def run(arguments: argparse.Namespace) -> None:
    if bool(arguments.sources) == arguments.builtin:
        raise Error("tfops build takes either sources or --builtin")
    defines = [define.partition("=") for define in arguments.defines or []]
    options = Options(
        include_dirs=arguments.include_dirs,
        defines={name: value if equals else None for name, equals, value in defines},
        cflags=split_flags(" ".join(arguments.cflags or []), "--cflags"),
        ldflags=split_flags(" ".join(arguments.ldflags or []), "--ldflags"),
        jobs=arguments.jobs,
        progress=False if arguments.quiet else None,
        compile_commands=arguments.compile_commands,
    )
    if arguments.builtin:
        print(build_builtin(options, arguments.output))
    else:
        print(build(arguments.sources, arguments.output, **options))
