"""Short programs that reproduce a crash or a hang."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...loading.families import FAMILIES
from ...runtime.registry import OpLibrary, serving
from ...workers.arrays import Array, dtype_of, is_float
from ...workers.resources import SavedState
from ..messages import SavedCall, SavedVariable, parameter_name

_MOST_LISTED = 64
_LONGEST_STRINGS = 1000
_LONGEST_INLINE_SOURCE = 20_000


def write_script(calls: Sequence[SavedCall], libraries: list[OpLibrary], ending: str) -> str | None:
    """`ending` is the script's last line, which can use the names `call` and `inputs`."""
    if not calls or any(call.inputs is None for call in calls):
        return None
    body = [line for call in calls for line in _lines_for(call, libraries, ending)]
    text = "\n".join(body)
    modules = {
        "inf": "from math import inf, nan\n",
        "nan": "from math import inf, nan\n",
        "np.": "import numpy as np",
        "tf.": "import tensorflow as tf",
        "tfops.": "import tf_custom_ops as tfops",
    }
    header = dict.fromkeys(line for mark, line in modules.items() if mark in text)
    return "\n".join([*header, text]) + "\n"


def _lines_for(call: SavedCall, libraries: list[OpLibrary], ending: str) -> list[str]:
    assert call.inputs is not None
    lines, module = [""], "tf.raw_ops"
    for library in serving(call.op, libraries):
        defines = call.op in library.defined
        module = "lib" if defines else module
        lines.append(f"{'lib = ' * defines}{_loading(library)}")

    lines.append("inputs = [")
    arguments: list[str] = []
    listed: list[Any] = []
    for name, value in call.inputs.items():
        arrays = value if isinstance(value, list) else [value]
        lines += [f"    {_input(array)},  # {name}" for array in arrays]
        span = (
            f"{len(listed)}:{len(listed) + len(arrays)}" if isinstance(value, list) else len(listed)
        )
        listed += arrays
        text = f"t[{span}]"
        if arrays and isinstance(arrays[0], SavedVariable):
            # One variable may be passed twice.
            places = [next(i for i, x in enumerate(listed) if x is saved) for saved in arrays]
            text = ", ".join(f"t[{place}].handle" for place in places)
            text = f"[{text}]" if isinstance(value, list) else text
        arguments.append(f"{parameter_name(name)}={text}")
    arguments += [f"{parameter_name(name)}={value!r}" for name, value in call.attrs.items()]
    function = f"{module}.{call.name.replace('>', '_')}"
    return [*lines, "]", f"call = lambda *t: {function}({', '.join(arguments)})", ending]


def _loading(library: OpLibrary) -> str:
    """Loads from the sources if they are known, so that the script also shows a later fix."""
    recipe = library.built.recipe
    if recipe is None or len(recipe.sources) > _LONGEST_INLINE_SOURCE:
        return f"tf.load_op_library({str(library.built.path)!r})"
    if any(recipe.name == family.library_name for family in FAMILIES):
        return "tfops.ops.load()"
    options = "".join(f", {name}={value!r}" for name, value in recipe.options.items())
    if isinstance(recipe.sources, str):
        return f"tfops.load_inline({recipe.sources!r}{options})"
    # A folder may hold sources that are left out, and a source that is named never is.
    named = [path for path in recipe.sources if not any(map(path.is_relative_to, recipe.folders))]
    return f"tfops.load({[str(path) for path in [*recipe.folders, *named]]!r}{options})"


def _input(saved: Array | SavedVariable) -> str:
    if not isinstance(saved, SavedVariable):
        return _tensor(saved)
    if isinstance(saved.value, SavedState):
        data = _tensor(np.array(saved.value.data, object))
        return f"tf.Variable(tf.io.parse_tensor({data}, tf.variant))"
    return f"tf.Variable({_tensor(saved.value)})"


def _tensor(array: Array) -> str:
    dtype, shape = dtype_of(array), list(array.shape)
    if array.size == 0:
        return f"tf.zeros({shape}, {dtype!r})"
    if dtype == tf.bfloat16:  # A .npy file cannot hold bfloat16.
        array = array.astype(np.float32)
    flat = array.ravel()
    values = [*map(_number, flat[: _MOST_LISTED + 1])]
    if dtype == tf.string:
        values = [*map(repr, flat)]
        if sum(map(len, values)) > _LONGEST_STRINGS:
            return f"tf.constant(np.load({_saved(array)!r}, allow_pickle=True), tf.string)"
    elif flat.tobytes() == flat[:1].tobytes() * flat.size:
        return f"tf.constant({values[0]}, {dtype!r}, {shape})"
    elif len(values) > _MOST_LISTED:
        return f"tf.cast(np.load({_saved(array)!r}), {dtype!r})"
    return f"tf.constant([{', '.join(values)}], {dtype!r}, {shape})"


def _saved(array: Array) -> str:
    descriptor, path = tempfile.mkstemp(".npy", "tfops-input-")
    with os.fdopen(descriptor, "wb") as file:
        np.save(file, array)
    return path


def _number(value: Any) -> str:
    if np.iscomplexobj(value):
        return f"complex({value.real}, {value.imag})"
    return (
        str(value) if not is_float(np.asarray(value)) or "." in str(value) else repr(float(value))
    )
