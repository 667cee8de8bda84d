import json
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from support import ROOT, run

from tf_custom_ops.cli import main
from tf_custom_ops.toolchain.cuda import find_toolkit


@pytest.fixture
def examine(capsys):
    def findings(status):
        assert main(["doctor", "--json"]) == status
        report = json.loads(capsys.readouterr().out)
        assert report["ok"] == (status == 0)
        return {finding["name"]: finding for finding in report["findings"]}

    return findings


@pytest.mark.slow
def test_a_sound_machine_runs_an_op(examine):
    found = examine(0)
    cuda = ["CUDA", "GPU driver", *["GPU code"] * bool(find_toolkit())]
    assert list(found) == ["TensorFlow", "compiler", "headers", "cache", *cuda, "tiny op"]
    assert tf.__version__ in found["TensorFlow"]["message"]
    assert found["tiny op"]["status"] == "ok"


@pytest.mark.parametrize(
    ("variable", "value", "name", "words"),
    [
        ("CXX", "no-such-c++", "compiler", "no-such-c++"),
        ("CXXFLAGS", "-std=c++11", "compiler", "from CXXFLAGS"),
        pytest.param(
            "CXXFLAGS", "-include no_such.h", "tiny op", "no_such.h", marks=pytest.mark.slow
        ),
        ("TFOPS_JOBS", "none", "compiler", "TFOPS_JOBS"),
        ("TFOPS_CACHE_DIR", "/dev/null/cache", "cache", "Cannot write to /dev/null/cache"),
        ("TFOPS_CACHE_SIZE", "lots", "cache", "TFOPS_CACHE_SIZE"),
    ],
)
def test_each_problem_comes_with_its_fix(examine, monkeypatch, variable, value, name, words):
    monkeypatch.setenv(variable, value)
    (problem,) = [finding for finding in examine(1).values() if finding["status"] == "problem"]
    assert problem["name"] == name
    assert words in problem["message"]
    assert problem["fix"]


def test_an_nvcc_that_is_of_no_use_is_only_a_warning(examine, write, tmp_path, monkeypatch):
    write("bin/nvcc", "#!/bin/sh\necho 'Cuda compilation tools, release 9.2, V9.2.148'").chmod(
        0o755
    )
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-c++")  # Spares this test the tiny op.
    cuda = examine(1)["CUDA"]
    assert "nvcc is 9.2" in cuda["message"]
    assert cuda["status"] == "warning"


def test_a_python_without_tensorflow(tmp_path):
    for entry in Path(tf.__file__).parent.parent.iterdir():
        if not entry.name.startswith("tensorflow"):
            (tmp_path / entry.name).symlink_to(entry)
    command = [sys.executable, "-S", "-m", "tf_custom_ops", "doctor"]
    result = run(command, check=False, PYTHONPATH=f"{ROOT}:{tmp_path}")
    assert result.returncode == 1
    assert result.stdout.startswith("PROBLEM  TensorFlow  TensorFlow is not installed")
    assert "Fix: " in result.stdout
