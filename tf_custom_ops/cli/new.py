"""`tfops new` writes a project from the templates."""

from __future__ import annotations

import argparse
import builtins
import importlib.util
import json
import keyword
import os
import re
import secrets
import shutil
from pathlib import Path

from .. import __version__
from ..base.errors import Error
from ..inspection import Unusable
from ..inspection.inspector import Inspector
from ..toolchain.installation import find_tensorflow

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_NAME = 60
_CUDA_ROWS = """\
| `{0}.cu` | The launchers for the GPU, which are built where there is an nvcc |
| `{0}.h` | The arithmetic that both share |
"""
# An op's function cannot have a name of Python's, of a `Library`'s or of the generated files'.
_RESERVED = {
    *map(str.lower, dir(builtins)),
    *("path", "op_names"),
    *("tf", "tfops", "np", "lib", "setup", "sources", "importlib", "x", "y"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the new folder and its op, such as soft_clip")
    parser.add_argument(
        "--style",
        choices=["signature", "kernel"],
        default="signature",
        help="signature (the default) uses TFOPS_OP; kernel is a hand-written OpKernel",
    )
    parser.add_argument("--cuda", action="store_true", help="add GPU kernels, in a CUDA file")


def run(arguments: argparse.Namespace) -> None:
    if arguments.cuda and arguments.style != "signature":
        raise Error("--cuda writes a TFOPS_OP, so it does not go with --style kernel")
    folder = Path(arguments.name).absolute()
    op_name, module = _names(folder.name)
    if os.path.lexists(folder):
        raise Error(f"{folder} exists already")
    _check_unused(op_name, module)

    code = ["cuda.cc", "cuda.cu", "cuda.h"] if arguments.cuda else [f"{arguments.style}.cc"]
    templates = {
        **{module + Path(template).suffix: [template] for template in code},
        # An OpKernel has no signature that could name its gradient.
        f"{module}.py": ["wrapper.py.in", *["gradient.py.in"] * (arguments.style == "kernel")],
        f"test_{module}.py": ["test.py.in"],
        "setup.py": ["setup.py.in"],
        "pyproject.toml": ["pyproject.toml.in"],
        "Makefile": ["Makefile.in"],
        "README.md": ["README.md.in"],
        ".gitignore": ["gitignore.in"],
    }
    sources = [name for name in templates if name.endswith((".cc", ".cu"))]
    names = {
        "MyOp": op_name,
        "my_op": module,
        "my-op": module.replace("_", "-").strip("-"),
        "MY_FILES": " ".join(sources),
        "MY_LIST": json.dumps(sources),
        "MY_VERSION": __version__,  # An earlier release may not read this one's wheels.
        "MY_ROWS": _CUDA_ROWS.format(module) if arguments.cuda else "",
    }
    partial = folder.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.mkdir(parents=True)
        for name, parts in templates.items():
            text = "\n\n".join((_TEMPLATES / part).read_text(encoding="utf-8") for part in parts)
            filled = re.sub("|".join(names), lambda match: names[match[0]], text)
            (partial / name).write_text(filled, encoding="utf-8")
        partial.rename(folder)
    except OSError as error:
        raise Error(f"Cannot write {folder}: {error.strerror}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    print(f"Wrote the op {op_name} to {folder}. Run `make test` there.")


def _names(given: str) -> tuple[str, str]:
    """The op's name, and the name that TensorFlow gives its Python function."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", given) or len(given) > _LONGEST_NAME:
        raise Error(
            f"{given!r} cannot name an op. Use up to {_LONGEST_NAME} ASCII letters, digits, _ and "
            "-, starting with a letter, as in soft_clip"
        )
    op_name = "".join(word[:1].upper() + word[1:] for word in re.split("[_-]", given))
    return op_name, re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", op_name).lower()


def _check_unused(op_name: str, module: str) -> None:
    advice = f"Choose another name, such as my_{module}"
    found = importlib.util.find_spec(module)
    # A plain folder of that name is found too, but has no origin and would not hide the module.
    if keyword.iskeyword(module) or module in _RESERVED or (found and found.origin):
        raise Error(f"The name {module} means something else in Python. {advice}")
    try:
        with Inspector(find_tensorflow()) as inspector:
            taken = {op_name, f"{op_name}Grad"}.intersection(inspector.built_in_ops())
    except Unusable as failure:
        raise Error(f"TensorFlow's library {failure}") from None
    if taken:
        raise Error(f"TensorFlow has an op named {min(taken)}. {advice}")
