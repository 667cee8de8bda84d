"""Variants of a valid call, with the kinds of input that kernels forget to reject."""

from .basic import Mutation, longer_calls, mutations
from .pacing import Pacer
from .widening import Widening

__all__ = ["Mutation", "Pacer", "Widening", "longer_calls", "mutations"]
