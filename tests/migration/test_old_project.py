"""A whole project in the style of TensorFlow 1, loaded as it is and migrated."""

import shutil

import pytest
import tensorflow as tf
from forking import run_forked
from support import FIXTURES, QUICK_LINKER, TFOPS, needs, run, run_tfops

import tf_custom_ops as tfops
from tf_custom_ops.runtime.tf_private import registered_kernels

PROJECT = FIXTURES / "old_project"
REPORT = ["lost a", "10bb", "13cc", "11dd", "15ee", "minetheirsStatus::OK()", tf.__version__]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def old():
    before = contents(PROJECT)
    with pytest.warns(UserWarning, match="only a GPU kernel for OldGpuOnly, and this build"):
        library = tfops.load(PROJECT / "old_ops", cflags="-O0")
    assert contents(PROJECT) == before
    return library


def test_old_apis_mean_what_they_meant(old):
    source = (PROJECT / "old_ops/kernels/old_ops.cc").read_text()
    line = source.partition("__LINE__")[0].count("\n") + 1
    assert [text.decode() for text in old.old_report().numpy()] == [*REPORT, f"counter1 7 4 {line}"]
    notes = old.old_words(["banana", "pear", "fig", ""]).numpy().tolist()
    assert notes == [b"b an edge", b"p edge ar", b"f", b"none0"]
    assert old.old_halve([2.0, 5.0]).numpy().tolist() == [1, 2.5]


def test_only_gpu_kernels_that_can_run_are_registered(old):
    devices = {op: sorted(k.device_type for k in registered_kernels(op)) for op in old.op_names}
    assert devices["OldHalve"] == ["CPU"]
    assert devices["OldGpuOnly"] == []
    assert devices["OldAnywhere"] == ["CPU", "GPU"]


def test_one_line_names_the_fixes_even_from_the_cache(old, caplog):
    assert tfops.build(PROJECT / "old_ops", cflags="-O0") == old.path
    (line,) = caplog.messages
    assert "\n" not in line
    for kind in ("Status::OK()", "string tensors", "GPU kernels left out", "demo.cc left out"):
        assert kind in line


def test_the_doctor_knows_of_the_gpu_only_op(old):
    output = run_tfops("doctor", old.path).stdout
    assert "OldHalve (CPU)" in output
    assert "has only a GPU kernel for OldGpuOnly" in output


@pytest.mark.slow
@needs("clang++", "git")
def test_the_migration_builds_with_the_plain_recipe(tmp_path):
    """clang++ finds the fixes here, as g++ does above."""
    project = shutil.copytree(PROJECT, tmp_path / "project")
    before = contents(project)
    diff = run([*TFOPS, "migrate", "old_ops", "--cflags=-O0"], cwd=project, CXX="clang++").stdout
    assert contents(project) == before
    (tmp_path / "fixes.diff").write_text(diff)
    run(["git", "apply", tmp_path / "fixes.diff"], cwd=project)

    flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags(), *QUICK_LINKER]
    source, library = project / "old_ops/kernels/old_ops.cc", tmp_path / "plain.so"
    run(["g++", "-w", "-shared", "-fPIC", source, "-o", library, *flags])
    code = """
        import sys, tensorflow as tf
        print(b"|".join(tf.load_op_library(sys.argv[1]).old_report().numpy()[:-1]).decode())
    """
    assert run_forked(code, library).stdout.strip() == "|".join(REPORT)
    header = (project / "old_ops/kernels/statuses.h").read_text()
    for kept in ("and Status::OK() here", "mine::Status::OK().error_message()", "/* still */"):
        assert kept in header
