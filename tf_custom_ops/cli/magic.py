"""The `%%tfops` cell magic."""

from __future__ import annotations

import argparse
import keyword
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from ..base.errors import Error
from ..loading.api import load_inline
from ..runtime.library import functions_of
from ..toolchain.compiler import split_flags
from .build_options import add_build_options, read_build_options

_DESCRIPTION = """Builds and loads the cell's C++. Its ops become functions in the notebook, and
running the cell again replaces them."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for `%load_ext tf_custom_ops`, which adds the `%%tfops` cell magic."""
    parser = _Parser(prog="%%tfops", description=_DESCRIPTION, add_help=False, allow_abbrev=False)
    parser.add_argument("name", nargs="?", help="a variable for the Library as a whole")
    add_build_options(parser)

    @no_var_expand
    def tfops(line: str, cell: str) -> None:
        try:
            arguments = parser.parse_args(split_flags(line, "%%tfops"))
            name = arguments.name
            if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
                parser.error(f"{name!r} cannot be the name of a variable")
            # A blank line replaces the %%tfops line, so errors give the cell's line numbers.
            library = load_inline(f"\n{cell}", **read_build_options(arguments))
        except Error as error:
            raise UsageError(str(error)) from None  # IPython shows it without a traceback.
        shell.push({**functions_of(library), **({name: library} if name else {})})

    tfops.__doc__ = parser.format_help()
    shell.register_magic_function(tfops, "cell")
