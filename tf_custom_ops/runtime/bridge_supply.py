"""Where the runtime, which never compiles, gets the bridge to XLA on first need.

Unlike its neighbours, this module does not import TensorFlow.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..builder.built import Built

# Importing the `loading` package sets it. It raises BuildError if the bridge cannot be built.
find: Callable[[], Built]
