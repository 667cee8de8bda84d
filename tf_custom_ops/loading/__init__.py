"""Building a library and then loading it, for users and for the package's own libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..runtime import bridge_supply

if TYPE_CHECKING:
    from ..builder.built import Built


def _find_bridge() -> Built:
    from .enabling_xla import find_bridge  # noqa: PLC0415  It imports TensorFlow.

    return find_bridge()


# Every load passes through this package, so no library can arrive before this line has run.
bridge_supply.find = _find_bridge
