"""Reads `tf.sysconfig`. Run as a program, it prints the answer as one line of JSON."""

from __future__ import annotations

import json
from typing import Any


def ask() -> dict[str, Any]:
    import tensorflow as tf  # noqa: PLC0415  Importing this module must not import TensorFlow.

    return {
        "version": tf.version.VERSION,
        "git_version": tf.version.GIT_VERSION,
        "include_dir": tf.sysconfig.get_include(),
        "library_dir": tf.sysconfig.get_lib(),
        "compile_flags": tf.sysconfig.get_compile_flags(),
        "link_flags": tf.sysconfig.get_link_flags(),
    }


if __name__ == "__main__":
    print("\n" + json.dumps(ask()))
