"""Reading the photograph that an example works on."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import cbook
from PIL import Image, ImageOps


def read_photograph(path: Path | None, longest_side: int) -> Any:
    """Returns RGB from 0 to 1. Without a path, it is the sample that comes with Matplotlib."""
    source = path or str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    try:
        with Image.open(source) as file:
            image = ImageOps.exif_transpose(file).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise SystemExit(f"Cannot read the photograph {source}: {error}") from None
    image.thumbnail((longest_side, longest_side))
    return np.asarray(image, np.float32) / 255
