"""The `tfops` command. Each module here is one of its subcommands."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .. import __version__
from ..base.errors import Error
from . import build, cache, devices, flags, migrate, new, stubs
from .doctor import command as doctor


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tfops", description="Build C++ ops for TensorFlow.")
    parser.add_argument("--version", action="version", version=f"tfops {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (new, build, doctor, migrate, stubs, flags, cache, devices):
        name = module.__name__.split(".")[2]
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)

    arguments = parser.parse_args(argv)
    try:
        return arguments.run(arguments) or 0
    except Error as error:
        print(error, file=sys.stderr)  # No prefix, so that editors can jump to "file:line:".
        return 1
    except KeyboardInterrupt:
        return 130
