"""Stores torchvision's values and gradients for the cases in tests/detection_cases.py.

Run it with a Python that has benchmarks/requirements-peers.txt. To compare on more cases than are
kept, write them elsewhere, and name that file in TFOPS_TEST_ANSWERS when you run the tests.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from torchvision import ops

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from detection_cases import ANSWERS, OPS, STORED_SEEDS, make_case


def _convolve(case: Any, tensors: dict[str, Any]) -> Any:
    return ops.deform_conv2d(
        tensors["input"],
        tensors["offset"],
        tensors["filters"],
        tensors.get("bias"),
        *(case.settings[name] for name in ("strides", "padding", "dilations")),
        tensors.get("mask"),
    )


def _pool_levels(case: Any, maps: dict[str, Any]) -> Any:
    settings, rois = dict(case.settings), torch.from_numpy(case.rois)
    scale = settings.pop("spatial_scales")[0]
    del settings["aligned"]  # It has no such choice.
    image_size = tuple(round(side / scale) for side in maps["level0"].shape[2:])
    boxes = [rois[rois[:, 0] == image, 1:] for image in range(len(maps["level0"]))]
    return ops.MultiScaleRoIAlign(list(maps), **settings)(maps, boxes, [image_size] * len(boxes))


def _to_torch(name: str, array: Any) -> Any:
    axes = {"filters": (3, 2, 0, 1), "bias": (0,)}.get(name, (0, 3, 1, 2))
    return array.permute(axes)


def _answers(case: Any) -> list[Any]:
    sources = {name: torch.tensor(x, requires_grad=True) for name, x in case.sources.items()}
    tensors = {name: _to_torch(name, source) for name, source in sources.items()}
    if case.op == "deform_conv2d":
        result = _convolve(case, tensors)
    elif case.op == "multilevel_roi_align":
        result = _pool_levels(case, tensors)
    else:
        rois = torch.from_numpy(case.rois)
        result = getattr(ops, case.op)(tensors["level0"], rois, **case.settings)
    result = result.permute(0, 2, 3, 1)
    upstream = torch.from_numpy(case.upstream(result.shape))
    return [result.detach(), *torch.autograd.grad(result, list(sources.values()), upstream)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ANSWERS)
    parser.add_argument("--seeds", type=int, default=STORED_SEEDS, help="cases for each op")
    parser.add_argument("--wide", action="store_true", help="larger cases, with more channels")
    arguments = parser.parse_args()
    stored: dict[str, Any] = {"version": torchvision.__version__, "wide": arguments.wide}
    for op in OPS:
        for seed in range(arguments.seeds):
            answers = _answers(make_case(op, seed, arguments.wide))
            # Worked out in float64, and kept in half the space.
            stored[f"{op} {seed}"] = torch.cat([x.flatten() for x in answers]).float().numpy()
    np.savez_compressed(arguments.output, **stored)


if __name__ == "__main__":
    main()
