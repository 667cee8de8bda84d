"""Builds op sources that were written for an older TensorFlow, and updates them.

`reading` scans the user's C++, and `rules` proposes `fixes` for it. `repair` chooses among those
from the compiler's errors, and `copies` writes the fixed files that the compiler reads.
"""
