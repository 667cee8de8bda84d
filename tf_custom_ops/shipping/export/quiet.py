"""Keeps a converter's progress reports and warnings away from the user's terminal."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator

# Two threads that redirected at once could each restore the other's redirection.
_redirecting = threading.RLock()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards all that the process prints meanwhile, from Python or from C++."""
    with _redirecting, contextlib.ExitStack() as stack:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        nowhere = stack.enter_context(open(os.devnull, "wb"))
        for descriptor in (1, 2):
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            os.dup2(nowhere.fileno(), descriptor)
        yield
