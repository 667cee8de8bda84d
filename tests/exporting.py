"""Shared by the tests of `tfops.export` and `@tfops.fallback`."""

import importlib.util
import pickle
import sys
import sysconfig
from pathlib import Path

import pytest
import tensorflow as tf
from support import run

from tf_custom_ops.shipping.export.formats import FORMATS


def needs_extra(format):
    missing = [name for name in FORMATS[format].modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


EVERY_FORMAT = [pytest.param(name, marks=needs_extra(name)) for name in FORMATS]
FILE_FORMATS = EVERY_FORMAT[:2]


def mean_of_bins(x, width):
    """The fallback of examples/bin_mean.cc."""
    return tf.reduce_mean(tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1] // width, width]), -1)


def path_for(format, folder):
    return folder / f"model{FORMATS[format].suffix}"


def run_as_printed(text, calls, folder):
    """Runs the program that an export prints, on each dict of inputs, and returns lists of outputs.

    The process cannot import this package, nor TensorFlow unless that is the format.
    """
    program = text.rpartition("inputs:\n")[2].partition("\n\n")[2]
    hidden = ("tf_custom_ops", "__editable__")
    hidden += () if "import tensorflow" in program else ("tensorflow", "keras", "tf2onnx")
    packages = folder / f"packages_{len(hidden)}"
    if not packages.exists():
        packages.mkdir()
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if not entry.name.startswith(hidden):
                (packages / entry.name).symlink_to(entry)
    (folder / "calls").write_bytes(pickle.dumps(calls))
    script = f"""
import importlib.util, pickle, site
site.addsitedir({str(packages)!r})  # An older TensorFlow gets distutils from a .pth file.
import numpy
assert not any(map(importlib.util.find_spec, {hidden!r}))
results = []
for inputs in pickle.load(open("calls", "rb")):
    exec({program!r})
    listed = [outputs[name] for name in sorted(outputs)] if isinstance(outputs, dict) else outputs
    results.append([numpy.array(output) for output in listed])
pickle.dump(results, open("results", "wb"))
"""
    run([sys.executable, "-I", "-S", "-c", script], cwd=folder)
    return pickle.loads((folder / "results").read_bytes())
