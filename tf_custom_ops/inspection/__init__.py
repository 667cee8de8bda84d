"""What a library needs and registers, found without loading it into this process.

`elf` reads the file, `inspector` has a `child` process load it, and `diagnosis` explains a failure.
"""

from .elf import calls_tensorflow, open_binary
from .inspector import Inspector, search_environment, try_library
from .problems import Problem, Unusable, gpu_only_problem, listed_symbols, name_taken_problem
from .registrations import DEPENDS_ON_NAMES, Registrations, gpu_only_symbol
from .remembering import inspect_library, remember, tensorflows_ops, try_library_once
from .symbols import leading_names, linkage_of, with_search_hint

__all__ = [
    "DEPENDS_ON_NAMES",
    "Inspector",
    "Problem",
    "Registrations",
    "Unusable",
    "calls_tensorflow",
    "gpu_only_problem",
    "gpu_only_symbol",
    "inspect_library",
    "leading_names",
    "linkage_of",
    "listed_symbols",
    "name_taken_problem",
    "open_binary",
    "remember",
    "search_environment",
    "tensorflows_ops",
    "try_library",
    "try_library_once",
    "with_search_hint",
]
