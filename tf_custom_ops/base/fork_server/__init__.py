"""Running a function in a child process, where a crash or a hang cannot harm the caller.

Loading TensorFlow takes seconds, so a server process loads it once and forks a child for each
task. `inspection` loads op libraries in such children, and `workers` runs the user's ops in them.
A task talks to its caller through `base/caller.py`.
"""

from .messages import Death, Failed, Setup
from .server import ForkServer, ServerPool

__all__ = ["Death", "Failed", "ForkServer", "ServerPool", "Setup"]
