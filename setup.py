"""Says where the packages are; the metadata is in pyproject.toml."""

from setuptools import find_namespace_packages, find_packages, setup

# The C++ sources live in kernels/ and are installed inside the package.
KERNELS = "tf_custom_ops.kernels"
kernel_folders = [f"{KERNELS}.{folder}" for folder in find_namespace_packages("kernels")]

setup(
    packages=[*find_packages(include=["tf_custom_ops*"]), KERNELS, *kernel_folders],
    package_dir={KERNELS: "kernels"},
    package_data={"": ["*.cc", "*.h", "*.inc", "py.typed"], "tf_custom_ops.cli": ["templates/*"]},
)
