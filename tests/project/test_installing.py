"""The package as a user gets it, away from this checkout."""

import shutil
import sys

import pytest
from support import ROOT, needs, run, run_python

pytestmark = [pytest.mark.slow, needs("git")]

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def installed_files(folder):
    files = (folder / "tf_custom_ops").rglob("*.*")
    return {file.relative_to(folder) for file in files if file.suffix != ".pyc"}


def test_a_wheel_and_a_git_url_install_a_package_that_runs_anywhere(tmp_path):
    project, from_git, from_wheel = tmp_path / "project", tmp_path / "git", tmp_path / "my site"
    project.mkdir()
    for name in ("setup.py", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, project)
    for name in ("tf_custom_ops", "kernels"):
        shutil.copytree(ROOT / name, project / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", project]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run([*git, *command])

    run([*PIP, "install", "--no-deps", "--target", from_git, f"git+{project.as_uri()}"])
    run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, project])
    run([*PIP, "install", "--no-deps", "--target", from_wheel, *tmp_path.glob("*.whl")])
    shutil.rmtree(project)
    assert installed_files(from_git) == installed_files(from_wheel)
    assert (from_wheel / "bin" / "tfops").exists()
    for folder, installed in {
        "kernels": "kernels",
        "tf_custom_ops/cli/templates": "cli/templates",
    }.items():
        wanted = {file.relative_to(ROOT / folder) for file in (ROOT / folder).rglob("*.*")}
        assert [
            file
            for file in wanted
            if not (from_wheel / "tf_custom_ops" / installed / file).exists()
        ] == []

    code = """
        import numpy as np, tf_custom_ops as tfops
        from tf_custom_ops.toolchain.package import KERNELS
        features = np.arange(64.0).reshape(1, 8, 8, 1)
        print(tfops.ops.roi_pool(features, [[0, 5, 5, 2, 2]], 1).numpy().item(), KERNELS)
    """
    settings = {"TFOPS_CACHE_DIR": tmp_path / "cache", "CXXFLAGS": "-O0"}  # Quickest to compile.
    result = run_python(code, cwd=tmp_path, PYTHONPATH=from_wheel, **settings)
    assert result.stdout == f"45.0 {from_wheel}/tf_custom_ops/kernels\n"
    assert "building builtin_ops" in result.stderr
