"""Stock ops that the converter turns into something with other results.

LiteRT's non-maximum suppression always pads its results, whatever the node asked for. Each such
node becomes one that asks for the padding, followed by a slice.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..saved_graph import SavedGraph
from ..substituting import substitute

_PADS = "pad_to_max_output_size"


def repair(saved: Path, keys: Sequence[str]) -> None:
    graph = SavedGraph.read(saved)
    for function in graph.needed_by(keys):
        for node in [node for node in function.node_def if node.op in _REPAIRS]:
            if not (_PADS in node.attr and node.attr[_PADS].b):
                substitute(graph, function, node, _REPAIRS[node.op])
    graph.write(saved)


def _version_4(**arguments: Any) -> Any:
    indices, count = tf.raw_ops.NonMaxSuppressionV4(**{**arguments, _PADS: True})
    return indices[:count], count


def _version_5(**arguments: Any) -> Any:
    indices, scores, count = tf.raw_ops.NonMaxSuppressionV5(**{**arguments, _PADS: True})
    return indices[:count], scores[:count], count


_REPAIRS: dict[str, Any] = {
    "NonMaxSuppressionV3": lambda **arguments: _version_4(**arguments)[0],
    "NonMaxSuppressionV4": _version_4,
    "NonMaxSuppressionV5": _version_5,
}
