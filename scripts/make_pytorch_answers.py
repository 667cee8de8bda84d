"""Stores PyTorch's values and gradients for the cases in tests/warping_cases.py.

Run it with a Python that has benchmarks/requirements-peers.txt.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from warping_cases import AFFINE_SIZES, ANSWERS, SETTINGS, label, stored_call, stored_theta


def _sampled(axes: int, *settings: Any) -> Any:
    """The result and both gradients, flattened and joined."""
    input, grid, upstream = (torch.tensor(x, requires_grad=True) for x in stored_call(axes))
    result = grid_sample(input.movedim(-1, 1), grid, *settings).movedim(1, -1)
    parts = [result, *torch.autograd.grad(result, [input, grid], upstream)]
    return np.concatenate([part.detach().numpy().ravel() for part in parts])


def main() -> None:
    answers = {label(*settings): _sampled(*settings) for settings in SETTINGS}
    for size in AFFINE_SIZES:
        for aligned in (False, True):
            grid = affine_grid(torch.tensor(stored_theta(size)), [2, 1, *size], aligned)
            answers[label(*size, aligned)] = grid.numpy()
    np.savez_compressed(ANSWERS, **answers)


if __name__ == "__main__":
    main()
