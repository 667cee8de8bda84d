"""Reading the user's sources and other text files, whatever editor saved them."""

from __future__ import annotations

import codecs
from typing import Any, NamedTuple

import webencodings

from .files import StrPath

_LOSSLESS = "tfops-lossless"


def _keep_invalid_bytes(error: Any) -> tuple[str | bytes, int]:
    """Python has one lossless error handler for UTF-8 and another for UTF-16, but none for both."""
    if error.reason == "truncated data":  # Half a UTF-16 character. `with_text` puts it back.
        return "", error.end
    handler = "surrogateescape" if error.encoding == "utf-8" else "surrogatepass"
    return codecs.lookup_error(handler)(error)


codecs.register_error(_LOSSLESS, _keep_invalid_bytes)


class TextFile(NamedTuple):
    """A file's bytes and its text, which has the original line ends and no byte-order mark.

    Bytes that are not UTF-8, such as Latin-1 or Shift JIS, appear in the text as lone surrogates.
    They turn back into the same bytes, so the file's real encoding never has to be guessed.
    """

    data: bytes
    text: str
    encoding: str

    @property
    def is_utf16(self) -> bool:
        return self.encoding != "utf-8"

    def with_text(self, text: str) -> bytes:
        """The file's bytes after an edit, in its own encoding and with its byte-order mark."""
        old, new = (each.encode(self.encoding, _LOSSLESS) for each in (self.text, text))
        return self.data.replace(old, new, 1)

    def for_compiler(self, text: str | None = None) -> bytes:
        """The text, or an edit of it, with UTF-16 converted to UTF-8 and other bytes unchanged."""
        data = (self.text if text is None else text).encode(self.encoding, _LOSSLESS)
        return data.decode(self.encoding, "replace").encode() if self.is_utf16 else data


def read_text(path: StrPath) -> TextFile:
    with open(path, "rb") as file:
        data = file.read()
    text, encoding = webencodings.decode(data, webencodings.UTF8, _LOSSLESS)
    return TextFile(data, text, encoding.name)
