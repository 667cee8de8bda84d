"""What the tests of CUDA code use in place of a GPU. TensorFlow and nvcc are the real ones."""

import pytest

from tf_custom_ops.toolchain import cuda
from tf_custom_ops.toolchain.driver import find_gpus

needs_nvcc = pytest.mark.skipif(not cuda.find_toolkit(), reason="needs nvcc")
needs_gpu = pytest.mark.skipif(not find_gpus(), reason="needs a GPU")
needs_no_gpu = pytest.mark.skipif(bool(find_gpus()), reason="is for machines with no GPU")

KERNEL = "__global__ void Kernel() {}\nvoid Launch() { Kernel<<<1, 1>>>(); }\n"


def run_gpu_kernels_on_the_cpu(path):
    """Registers a library's GPU kernels for the CPU, above any others, for good.

    They get the host's memory and no stream. Returns the functions of the ops that it defines.
    """
    from tf_custom_ops.loading.building import build_reloader
    from tf_custom_ops.runtime import tf_private
    from tf_custom_ops.runtime.reloading import Reloader

    reloader = Reloader(build_reloader({}))
    ops, kernels = reloader.open(path)
    for index, op in enumerate(ops):
        reloader.register_op(index, op.name)
    for index, kernel in enumerate(kernels):
        if kernel.device_type == "GPU":
            kernel.device_type, kernel.priority = "CPU", 100
            reloader.register_kernel(index, kernel)
    tf_private.forget_kernels()
    return tf_private.generate_wrappers(ops, "on_the_cpu")
