"""The bridge lends XLA's memory only where that is safe, and hears XLA's errors."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from support import FIXTURES

import tf_custom_ops as tfops
from tf_custom_ops.toolchain.installation import CC_LIBRARY, find_tensorflow
from tf_custom_ops.toolchain.package import KERNELS

pytestmark = pytest.mark.usefixtures("bridge")


@pytest.mark.parametrize("kept", ["input", "output"])
def test_a_kernel_may_keep_a_tensor(bridged, kept):
    op = getattr(bridged, f"bridged_first_{kept}")
    # XLA reuses the buffers of both the op's input and its output.
    function = tf.function(lambda x: op(x * 2) + x, jit_compile=True, autograph=False)
    for step in range(1, 4):
        np.testing.assert_array_equal(function(tf.fill([1000], float(step))), 2 + step)


def test_a_tfops_op_writes_into_the_result_itself():
    op = tfops.load_inline("""#include <tfops/op.h>
        void Run(tfops::Context&, tfops::In<float, 1> x, tfops::Out<int64_t, 1> y) {
          y.fill(reinterpret_cast<int64_t>(x.data()));
          y(0) = reinterpret_cast<int64_t>(y.data());
        }
        TFOPS_OP("Addresses").Input("x: float[n]").Output("y: int64[n]").Cpu(Run);""").addresses
    x = tf.ones([1000]) * 2
    y = tf.function(op, jit_compile=True, autograph=False)(x)
    assert y[:2].numpy().tolist() == [y._numpy().ctypes.data, x._numpy().ctypes.data]


def test_a_refused_handler_is_reported_but_a_second_bridges_is_not():
    headers = Path(find_tensorflow().include_dir)
    if not (headers / "xla/backends/cpu/runtime/custom_call_thunk.h").exists():
        pytest.skip("this TensorFlow's registry reports no errors")
    options = {
        "include_dirs": [KERNELS / "hosts/tensorflow/xla"],
        "ldflags": [f"-l:{CC_LIBRARY}"],
        "fixes": False,
    }
    register = ctypes.CDLL(str(tfops.build(FIXTURES / "xla_handlers.cc", **options))).try_handler
    register.restype = ctypes.c_char_p
    assert [register(b"tfops_tests_good", number) for number in (0, 1)] == [b"", b""]
    assert b"version" in register(b"tfops_tests_bad", 2)
