"""Reading TensorFlow's lists of ops and kernels without importing TensorFlow or protobuf."""

from __future__ import annotations

from collections.abc import Iterator


def leading_strings(message: bytes, tags: bytes = b"\x0a") -> Iterator[bytes]:
    """Yields a protocol buffer's first fields while they have `tags`, by default field 1."""
    position = 0
    while position < len(message) and message[position] in tags:
        length = shift = 0
        while True:
            position += 1
            length |= (message[position] & 0x7F) << shift
            shift += 7
            if message[position] < 0x80:
                break
        yield message[position + 1 : position + 1 + length]
        position += 1 + length
