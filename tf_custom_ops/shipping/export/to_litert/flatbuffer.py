"""Reads and changes the custom nodes of a .tflite file, and leaves every other byte where it is.

A FlatBuffer's table refers to a string or a vector by a forward offset. So a new value goes at the
end of the file, and only that offset changes. Rebuilding the file would copy all of its weights.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

# The numbers of fields in LiteRT's schema.fbs, which never change.
_MODEL_OPERATOR_CODES, _MODEL_SUBGRAPHS = 1, 2
_SUBGRAPH_OPERATORS = 3
_OPERATOR_CODE_INDEX, _OPERATOR_CUSTOM_OPTIONS = 0, 5
_OPERATOR_CODE_CUSTOM_CODE = 1

MAX_BYTES = 2**31 - 1


class CustomNode(NamedTuple):
    code: str
    options: bytes
    code_field: int  # Where the offset of the code is. An op's nodes share it.
    options_field: int


class ModelFile:
    def __init__(self, content: bytes) -> None:
        self.content = bytearray(content)

    def custom_nodes(self) -> Iterator[CustomNode]:
        model = self._follow(0)
        codes = self._tables(model, _MODEL_OPERATOR_CODES)
        for subgraph in self._tables(model, _MODEL_SUBGRAPHS):
            for operator in self._tables(subgraph, _SUBGRAPH_OPERATORS):
                index = self._field(operator, _OPERATOR_CODE_INDEX)
                entry = codes[self._read("<I", index) if index else 0]
                if code := self._field(entry, _OPERATOR_CODE_CUSTOM_CODE):
                    options = self._field(operator, _OPERATOR_CUSTOM_OPTIONS)
                    yield CustomNode(
                        self._bytes(code).decode(), self._bytes(options), code, options
                    )

    def replace(self, field: int, value: bytes) -> None:
        """Sets a string or a vector of bytes. The two differ only in the string's final zero."""
        self.content += bytes(-len(self.content) % 4)
        struct.pack_into("<I", self.content, field, len(self.content) - field)
        self.content += struct.pack("<I", len(value)) + value + b"\0"

    def _read(self, layout: str, position: int) -> int:
        return int(struct.unpack_from(layout, self.content, position)[0])

    def _follow(self, position: int) -> int:
        return position + self._read("<I", position)

    def _field(self, table: int, number: int) -> int:
        """Returns the field's position, or 0 if it has its default value."""
        vtable = table - self._read("<i", table)
        entry = 4 + 2 * number
        offset = self._read("<H", vtable + entry) if entry < self._read("<H", vtable) else 0
        return offset and table + offset

    def _tables(self, table: int, number: int) -> list[int]:
        if not (field := self._field(table, number)):
            return []
        vector = self._follow(field)
        return [self._follow(vector + 4 + 4 * i) for i in range(self._read("<I", vector))]

    def _bytes(self, field: int) -> bytes:
        if not field:
            return b""
        vector = self._follow(field)
        return bytes(self.content[vector + 4 : vector + 4 + self._read("<I", vector)])
