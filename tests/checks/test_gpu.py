"""The gpu check. A second CPU device takes the GPU's place, where these kernels go wrong."""

import json

import numpy as np
import pytest
import tensorflow as tf
from checking import X, result
from forking import run_forked
from support import FIXTURES

import tf_custom_ops as tfops
from tf_custom_ops.checks.suite.gpu import has_kernel
from tf_custom_ops.checks.worker import Call

pytestmark = pytest.mark.slow


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="needs no GPU")
def test_with_no_gpu_it_is_skipped(bin_mean, monkeypatch):
    assert result("gpu", bin_mean, X, width=2).skipped == ["TensorFlow sees no GPU"]
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["one that has gone"])
    assert result("gpu", bin_mean, X, width=2).skipped == ["a child process finds no GPU"]


def test_a_kernel_counts_only_for_its_types():
    def relu(dtype):
        return Call("Relu", [np.zeros(1)], {"T": dtype.as_datatype_enum}, 1)

    assert has_kernel(relu(tf.float32), "CPU")
    assert not has_kernel(relu(tf.string), "CPU")
    assert not has_kernel(relu(tf.float32), "NO_SUCH_DEVICE")


def test_each_fault_is_found():
    code = """
        import json, sys, numpy as np, tensorflow as tf
        from tf_custom_ops.checks import messages, report, worker
        from tf_custom_ops.checks.suite import gpu
        from tf_custom_ops.workers import make_subject
        cpu = tf.config.list_physical_devices("CPU")[0]
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, two)
        op = tf.load_op_library(sys.argv[1]).wrong_on_device
        x, found = np.float32([1, 2, 3]), {}
        for fault in ("none", "value", "launch", "empty", "order", "honest"):
            result = report.Result("gpu")
            sample = make_subject(op, [x], {"fault": fault}, {})
            call = worker.Call("WrongOnDevice", [x], {"fault": fault}, 1)
            session = worker.Session("gpu", sample, 0, lambda sent: messages.record(result, sent))
            gpu.compare_devices(session, call, "CPU:1")
            found[fault] = " ".join([result.status, *(f.message for f in result.findings)])
        print(json.dumps(found))
    """
    found = json.loads(run_forked(code, tfops.build(FIXTURES / "sharded_op.cc")).stdout)
    assert found["none"] == found["honest"] == "passed"
    assert found["value"].startswith(
        "failed On the GPU, WrongOnDevice: y[2] is 0.0, against 3.0 on the CPU"
    )
    assert found["launch"].startswith("failed On the GPU, WrongOnDevice raised InternalError")
    assert found["empty"].startswith("failed On the GPU, WrongOnDevice with an empty x raised")
    assert "With op determinism on, WrongOnDevice: y[0]" in found["order"]
