"""Says where the packages are; the metadata is in pyproject.toml."""

import os
import sys
from typing import Any

from setuptools import find_namespace_packages, find_packages, setup

# The C++ sources live in kernels/ and are installed inside the package.
KERNELS = "tf_custom_ops.kernels"
kernel_folders = [f"{KERNELS}.{folder}" for folder in find_namespace_packages("kernels")]

prebuilding: dict[str, Any] = {}
if os.environ.get("TFOPS_PREBUILD") == "1":  # For machines with no compiler: docs/shipping.md.
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    try:
        from tf_custom_ops.shipping.wheels.command import BuildOps
        from tf_custom_ops.shipping.wheels.extension import OwnKernels
    except ImportError as error:
        sys.exit(f"TFOPS_PREBUILD needs the dependencies, and pip's --no-build-isolation: {error}")
    prebuilding = {"ext_modules": [OwnKernels()], "cmdclass": {"build_ext": BuildOps}}

setup(
    **prebuilding,
    packages=[*find_packages(include=["tf_custom_ops*"]), KERNELS, *kernel_folders],
    package_dir={KERNELS: "kernels"},
    package_data={
        "": ["*.cc", "*.cu", "*.cuh", "*.h", "*.inc", "py.typed"],
        "tf_custom_ops.cli": ["templates/*"],
    },
)
