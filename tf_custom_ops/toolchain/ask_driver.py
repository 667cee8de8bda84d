"""A program that prints what NVIDIA's driver says, as JSON, or null if there is none."""

from __future__ import annotations

import ctypes
import json
from typing import Any

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76
_NO_DEVICE = 100


def ask() -> dict[str, Any] | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None

    def number(function: Any, *arguments: int) -> int:
        result = ctypes.c_int()
        function(ctypes.byref(result), *arguments)
        return result.value

    status, gpus = driver.cuInit(0), []
    for ordinal in range(0 if status else number(driver.cuDeviceGetCount)):
        device, name = number(driver.cuDeviceGet, ordinal), ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), device)
        major = number(driver.cuDeviceGetAttribute, _COMPUTE_CAPABILITY_MAJOR, device)
        minor = number(driver.cuDeviceGetAttribute, _COMPUTE_CAPABILITY_MINOR, device)
        gpus.append([name.value.decode(errors="replace"), 10 * major + minor])
    version = number(driver.cuDriverGetVersion)
    return {
        "version": [version // 1000, version % 1000 // 10],
        "gpus": gpus,
        "failure": "" if status in (0, _NO_DEVICE) else f"cuInit gives error {status}",
    }


if __name__ == "__main__":
    print(json.dumps(ask()))
