import os
import re
import shutil
import sys

import pytest
from forking import run_forked
from support import PIP, ROOT, needs, one_op, run

import tf_custom_ops as tfops
from tf_custom_ops.cli import main
from tf_custom_ops.toolchain.cuda import find_toolkit
from tf_custom_ops.toolchain.driver import find_gpus


@pytest.mark.slow
@needs("make")
@pytest.mark.parametrize(
    "style",
    [[], ["--cuda"], ["--style", "kernel"]],
    ids=str,
)
def test_the_project_passes_its_own_tests(tmp_path, style, no_compiler, impossible_checks):
    project = tmp_path / "my projects" / "soft-clip"
    assert main(["new", str(project), *style]) == 0
    source = (project / "soft_clip.cc").read_text()
    assert ("tf::Shard" in source, "TFOPS_OP" in source) == (
        "kernel" in style,
        "kernel" not in style,
    )
    make = ["make", "test", "all", "wheel", f"PYTHON={sys.executable}"]
    output = run(make, cwd=project, PYTEST_ADDOPTS="-rP").stdout
    assert "6 passed" in output
    has_gpu_kernels = "--cuda" in style and bool(find_toolkit())
    passed = 12 - len(impossible_checks) + (has_gpu_kernels and bool(find_gpus()))
    assert f"Checks of soft_clip, with seed 0: {passed} passed" in output
    assert (b".nv_fatbin" in (project / "build/soft_clip.so").read_bytes()) == has_gpu_kernels

    example = re.search(
        r"```python\n(.*?)  # (.*?)\n", (project / "README.md").read_text(), re.DOTALL
    )
    bare = "import tensorflow as tf; tf.load_op_library('build/soft_clip.so').soft_clip([1.0])"
    run_forked(bare, cwd=project)
    run([*PIP, "install", "--no-deps", "--target", tmp_path / "site", *project.glob("dist/*.whl")])
    shutil.rmtree(project)
    (installed,) = (tmp_path / "site").rglob("*.so")
    assert (b".nv_fatbin" in installed.read_bytes()) == has_gpu_kernels
    assert run_forked(example[1], cwd=tmp_path / "site", **no_compiler).stdout.strip() == example[2]
    trains = (
        "import support, soft_clip as m; print(f'{support.value_and_slope(m.soft_clip)[1]:.3}')"
    )
    options = {"cwd": ROOT / "tests", "PYTHONPATH": tmp_path / "site", **no_compiler}
    assert run_forked(trains, **options).stdout == "0.354\n"


def test_the_project_needs_what_this_package_needs(tmp_path):
    assert main(["new", str(tmp_path / "soft_clip")]) == 0
    written, ours = (
        (folder / "pyproject.toml").read_text() for folder in (tmp_path / "soft_clip", ROOT)
    )
    for pattern in ('requires-python = ".*"', '"tensorflow>=.*?"'):
        assert re.search(pattern, written)[0] == re.search(pattern, ours)[0]
    assert written.count(f'"tf_custom_ops>={tfops.__version__}"') == 2


def test_the_module_is_named_as_tensorflow_names_the_function(tmp_path):
    ops, called = [], []
    for name in ["ROIWarp", "warp_2d", "warp2DGrid", "a_b_warp", "warp_v2_"]:
        assert main(["new", str(tmp_path / name), "--style", "kernel"]) == 0
        (source,) = (tmp_path / name).glob("*.cc")
        op = re.search(r'REGISTER_OP\("(\w+)"', source.read_text())[1]
        ops += [op, f"{op}Grad"]
        called += re.findall(r"\blib\.(\w+)\(", source.with_suffix(".py").read_text())
    sources = [one_op(op, f"y() = {i};").replace("Run", f"Run{i}") for i, op in enumerate(ops)]
    library = tfops.load_inline("".join(sources))
    assert [getattr(library, function)() for function in called] == list(range(10))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("taken", "exists already"),
        ("2fast", "cannot name an op"),
        ('x"); evil("', "cannot name an op"),
        ("x" * 61, "up to 60"),
        ("lambda", "means something else in Python"),
        ("numpy", "means something else in Python"),
        ("softplus", "TensorFlow has an op named Softplus"),
        ("taken/kept/inside", "Cannot write"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(write, tmp_path, capsys, name, message):
    kept = write("taken/kept", "mine")
    assert main(["new", str(tmp_path / name)]) == 1
    assert message in capsys.readouterr().err
    assert (os.listdir(tmp_path), os.listdir(kept.parent)) == (["taken"], ["kept"])
