"""Usual causes that read differently for the two ways to write an op."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    hand_written: str  # For an OpKernel.
    declared: str  # For a TFOPS_OP.


def in_style(cause: str | Advice, is_declared: bool) -> str:
    if isinstance(cause, str):
        return cause
    return cause.declared if is_declared else cause.hand_written
