"""The toolkit's exceptions."""

from __future__ import annotations


class Error(Exception):
    """Base of every error that the toolkit raises."""


class BuildError(Error):
    """Sources could not be turned into a library.

    Attributes:
        log: The whole output of the compiler or linker, if one of them failed.
    """

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class LoadError(Error):
    """A library cannot be loaded into this process."""
