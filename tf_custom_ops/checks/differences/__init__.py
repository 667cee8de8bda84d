"""Judging a gradient by finite differences. Each module builds on the one before:

`linearization` holds a function at one point, `slopes` measures its slope along a direction and
compares that with the gradient, and `judging` draws a verdict from many such readings.
"""

from .judging import Verdict, judge_gradient
from .linearization import Function, Linearization, WrongForm
from .slopes import SlopeMeter

__all__ = ["Function", "Linearization", "SlopeMeter", "Verdict", "WrongForm", "judge_gradient"]
