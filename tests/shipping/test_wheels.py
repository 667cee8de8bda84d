"""An author's setup.py, and its wheel away from the project."""

import os
import re
import shutil
import sys
import tarfile
import zipfile

import pytest
import shipped
import tensorflow as tf
from forking import run_forked
from support import FIXTURES, PIP, code_blocks, run, run_python

import tf_custom_ops as tfops
from tf_custom_ops.loading.bundles.manifest import Bundle

pytestmark = pytest.mark.slow

WHEEL = [*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir"]
USE = "from my_ops._ops import lib, shipped_power; print(float(shipped_power(2.0)), lib.path.name)"


def make_project(folder):
    shutil.copytree(shipped.SOURCES, folder)
    (folder / "my_ops").mkdir()
    (folder / "my_ops" / "__init__.py").touch()
    (setup,) = (c for c in code_blocks("docs/shipping.md", "python") if "OpExtension" in c)
    assert len([*filter(None, setup.splitlines())]) <= 10
    (folder / "setup.py").write_text(setup)
    return folder


def unpack(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Made from the source distribution, after the project has gone."""
    work = tmp_path_factory.mktemp("author")
    project = make_project(work / "my project")
    for name in ("include/credentials.h", "src/unreleased.h"):
        (project / name).write_text("// Nothing includes this.")
    run_python("import setuptools.build_meta as m; m.build_sdist('..')", cwd=project)
    shutil.rmtree(project)
    (sdist,) = work.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        names = [name.partition("/")[2] for name in archive.getnames()]
        assert [name for name in names if name.endswith((".so", ".h"))] == ["include/power.h"]
    run([*WHEEL, work, sdist])
    return next(work.glob("*.whl"))


@pytest.fixture
def site(wheel, tmp_path):
    return unpack(wheel, tmp_path / "site")


def test_it_installs_and_runs_with_no_compiler(wheel, tmp_path, no_compiler):
    assert "-py3-none-manylinux_2_" in wheel.name
    site = tmp_path / "my site"
    run([*PIP, "install", "--no-deps", "--target", site, wheel])
    result = run_forked(USE, cwd=tmp_path, PYTHONPATH=site, **no_compiler)
    assert result.stdout.startswith("8.0 01-_ops-")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('depends=["notes.txt"], ', ["include/power.h", "notes.txt", "src/power.cc"]),
        ("sources=False, ", []),
    ],
)
def test_it_has_only_what_the_build_read_and_no_path(tmp_path, arguments, expected):
    project = make_project(tmp_path / "private_name")
    for name in ("include/credentials.h", "notes.txt"):
        (project / name).write_text("// Nothing includes this.")
    setup = project / "setup.py"
    setup.write_text(setup.read_text().replace("include_dirs=", f"{arguments}include_dirs="))
    run([sys.executable, "setup.py", "build", "--build-lib", "../built"], cwd=project)
    bundle = tmp_path / "built" / "my_ops" / "_ops.tfops"
    files = [path for path in bundle.rglob("*") if path.is_file()]
    sources = [path for path in files if "sources" in path.relative_to(bundle).parts]
    assert sorted(str(path.relative_to(bundle / "sources/01-_ops")) for path in sources) == expected
    assert not any(b"private_name" in path.read_bytes() for path in files)
    assert tfops.load_extension(bundle).shipped_power(2.0) == 8


def test_another_tensorflow_rebuilds_it(site, oldest_python):
    """As after pip's isolated build, which takes the newest."""
    shipped.miss_the_cache(site / "my_ops" / "_ops.tfops")
    shipped.drop_portable_code(site / "my_ops" / "_ops.tfops")
    result = run([oldest_python, "-c", USE], cwd=site)
    assert result.stdout.startswith("8.0 _ops-")
    assert "building _ops" in result.stderr


def test_without_sources_it_outlives_the_tensorflow_that_built_it(tmp_path, oldest_python):
    project = make_project(tmp_path / "project")
    setup = project / "setup.py"
    setup.write_text(setup.read_text().replace("include_dirs=", "sources=False, include_dirs="))
    log = run([*WHEEL, tmp_path, "--verbose", project], TFOPS_PYTHONS=oldest_python).stderr
    assert "tfops:" not in log.replace("tfops: building", "")
    shutil.rmtree(project)
    site = unpack(*tmp_path.glob("*.whl"), tmp_path / "site")
    (entry,) = Bundle.read(site / "my_ops" / "_ops.tfops").entries
    assert ([build.target.tensorflow[:4] for build in entry.builds], entry.sources) == (
        ["2.15"],
        None,
    )
    assert run_forked(USE, cwd=site).stdout.startswith("8.0 _ops-")


def test_a_wheel_that_needs_one_tensorflow_asks_for_a_pin(tmp_path):
    project = make_project(tmp_path / "project")
    setup = project / "setup.py"
    by_hand = f"[{str(FIXTURES / 'sample_ops.cc')!r}], sources=False)"
    text = re.sub(r'\["src"\].*', lambda _: by_hand, setup.read_text())
    advice = f"it runs only on TensorFlow {tf.__version__}. Say so"
    for pin in ("", f'"tensorflow=={tf.__version__}", '):
        setup.write_text(text.replace("install_requires=[", f"install_requires=[{pin}"))
        result = run([sys.executable, "setup.py", "build"], cwd=project)
        assert (advice in result.stdout + result.stderr) == (not pin)


def test_the_error_has_the_reason_for_each_library(site):
    folder = site / "my_ops" / "_ops.tfops"
    others = [{"tensorflow": "2.3.0"}, {"stamp": "x"}, {"machine": "s390x"}, {"processor": "x"}]

    def vary(manifest):
        (entry,) = manifest["libraries"]
        build = {**entry["builds"][0], "sha256": "0" * 64}
        entry["builds"] = [{**build, "target": {**build["target"], **x}} for x in [{}, *others]]
        entry["portable"]["needs"]["abi"] = 1
        entry["code"] = "of no library that is loaded"
        entry["sources"]["options"]["defines"] = {"EXPONENT": "oops"}

    shipped.edit_manifest(folder, vary)
    with pytest.raises(tfops.LoadError) as raised:
        tfops.load_extension(folder)
    lines = str(raised.value).splitlines()
    assert [line.partition(".so ")[2] for line in lines[1:6]] == [
        "is damaged: its SHA-256 is not the manifest's",
        f"was built for TensorFlow 2.3.0, and this is {tf.__version__}",
        f"was built for another build of TensorFlow {tf.__version__}",
        f"was built for s390x, and this machine is {os.uname().machine}",
        "was built with -march=native, for another kind of processor",
    ]
    assert "portable code cannot be used: it was compiled for version 1 of tfops/abi.h" in lines[6]
    assert lines[7].startswith("Nor could it be rebuilt")
    assert "oops" in str(raised.value)


def test_one_wheel_serves_two_tensorflows(tmp_path, oldest_python, no_compiler):
    pythons = [sys.executable, oldest_python]
    project = make_project(tmp_path / "project")
    run([*WHEEL, tmp_path, project], TFOPS_PYTHONS=os.pathsep.join(map(str, pythons)))
    shutil.rmtree(project)
    site = unpack(*tmp_path.glob("*.whl"), tmp_path / "site")
    (entry,) = Bundle.read(site / "my_ops" / "_ops.tfops").entries
    assert [build.target.tensorflow[:4] for build in entry.builds] == [tf.__version__[:4], "2.15"]
    newest = run_forked(USE, cwd=site, **no_compiler)
    oldest = run([oldest_python, "-c", USE], cwd=site, **no_compiler)
    expected = [f"8.0 {os.path.basename(build.file)}\n" for build in entry.builds]
    assert [newest.stdout, oldest.stdout] == expected


def test_an_editable_install_follows_edits(tmp_path):
    project, site = make_project(tmp_path / "project"), tmp_path / "site"
    options = ["--no-deps", "--no-build-isolation", "--use-pep517", "--target", site]
    run([*PIP, "install", *options, "--editable", project])
    header = project / "include" / "power.h"
    header.write_text(header.read_text().replace(": 1;", ": -1;"))
    code = f"import site; site.addsitedir({str(site)!r}); {USE}"
    assert run_forked(code, cwd=tmp_path).stdout.startswith("-8.0 ")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"TFOPS_PYTHONS": "/no/python"}, "error: Cannot run /no/python"),
        ({"CXX": "/no/c++"}, "/no/c++"),
    ],
)
def test_a_failed_build_says_why_without_a_traceback(tmp_path, settings, message):
    project = make_project(tmp_path / "project")
    result = run([sys.executable, "setup.py", "build"], cwd=project, check=False, **settings)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("my-ops", {}, "cannot name a module"), ("ops", {"cflag": ["-O1"]}, "cflag")],
)
def test_a_bad_extension_is_refused(name, options, message):
    with pytest.raises((tfops.BuildError, TypeError), match=message):
        tfops.OpExtension(name, ["a.cc"], **options)


def test_a_header_outside_the_sources_folder_is_shipped(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"src/op.cc": '#include "../common/a.h"', "common/a.h": '# include "b.inc"'}
    wanted = [
        write(name, text) for name, text in {**texts, "common/b.inc": '#include "a.h"'}.items()
    ]
    write("common/unused.h", "")
    assert tfops.OpExtension("ops", "src/op.cc").files() == wanted
