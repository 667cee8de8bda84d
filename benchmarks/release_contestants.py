"""deform_conv2d from this checkout, in whichever TensorFlow this Python has."""

from __future__ import annotations

import sys
from pathlib import Path

from detection_contestants import Case, Passes
from turns import Tasks, serve


def tfops(case: Case, threads: int) -> Tasks:
    passes = Passes(case, threads)
    return {"inference": passes.inference, "gradient": passes.gradient_to(passes.sources)}


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    serve([tfops], lambda setup, name, threads: setup(Case.named(name), threads))
