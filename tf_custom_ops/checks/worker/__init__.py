"""What a check works with: its session, and the op calls that the sample makes."""

from ..messages import Advice, Part, Step
from .calls import Call
from .session import Session
from .worker_session import THREADS, WorkerSession

__all__ = ["THREADS", "Advice", "Call", "Part", "Session", "Step", "WorkerSession"]
