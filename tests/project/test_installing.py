"""The package as a user gets it, away from this checkout."""

import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shipped
import tensorflow as tf
from forking import run_forked
from support import PIP, ROOT, needs, run, run_python

pytestmark = [pytest.mark.slow, needs("git")]


def installed_files(folder):
    files = (folder / "tf_custom_ops").rglob("*.*")
    return {file.relative_to(folder) for file in files if file.suffix != ".pyc"}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    work = tmp_path_factory.mktemp("installing")
    project, from_git, from_wheel = work / "project", work / "git", work / "my site"
    project.mkdir()
    for name in ("setup.py", "pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, project)
    for name in ("tf_custom_ops", "kernels"):
        shutil.copytree(ROOT / name, project / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", project]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run([*git, *command])

    run([*PIP, "install", "--no-deps", "--target", from_git, f"git+{project.as_uri()}"])
    run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", work, project])
    run([*PIP, "install", "--no-deps", "--target", from_wheel, *work.glob("*.whl")])
    shutil.rmtree(project)
    return from_git, from_wheel


def test_a_wheel_and_a_git_url_install_every_file(sites):
    from_git, from_wheel = sites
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


@pytest.mark.exhaustive
def test_two_workers_with_one_empty_cache_get_the_weights_of_one_process(sites, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    code = """
        import json, shipped, tensorflow as tf
        from tf_custom_ops.toolchain.package import KERNELS
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        print(json.dumps([str(KERNELS), strategy.num_replicas_in_sync, shipped.train(strategy)]))
    """

    def work(index):
        return run_python(
            code,
            cwd=ROOT / "tests",
            PYTHONPATH=sites[1],
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
            TFOPS_CACHE_DIR=tmp_path / "cache",
            CXXFLAGS="-O0",  # Quickest to compile.
            no_proxy="127.0.0.1",
        )

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(work, range(2)))
    assert "building builtin_roi_pool" in results[0].stderr + results[1].stderr
    assert len(list(tmp_path.rglob("builtin_roi_pool-*.so"))) == 1
    expected = shipped.train(tf.distribute.get_strategy())
    for result in results:
        kernels, replicas, weights = json.loads(result.stdout)
        assert (kernels, replicas) == (f"{sites[1]}/tf_custom_ops/kernels", 2)
        np.testing.assert_allclose(weights, expected, 1e-5)


def test_a_prebuilt_wheel_needs_no_compiler(tmp_path, no_compiler, bridge):
    # From the checkout, whose kernels are in the cache, and without writing to it.
    steps = ["egg_info", "-e", tmp_path, "build", "-b", tmp_path / "build"]
    run(
        [sys.executable, "setup.py", *steps, "bdist_wheel", "-d", tmp_path],
        cwd=ROOT,
        TFOPS_PREBUILD=1,
    )
    run([*PIP, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")])
    code = """
        import numpy as np, tensorflow as tf, tf_custom_ops as tfops
        from tf_custom_ops.loading.builtin import load_own
        from tf_custom_ops.loading.own_recipes import device_recipe
        pool = tf.function(lambda x: tfops.ops.roi_pool(x, [[0, 5, 5, 2, 2]], 1), jit_compile=True)
        print(pool(np.arange(64.0).reshape(1, 8, 8, 1)).numpy().item())
        print(*{lib.path.parents[2] for lib in (tfops.ops.load(), load_own(device_recipe({})))})
    """
    result = run_forked(code, cwd=tmp_path, PYTHONPATH=tmp_path / "site", **no_compiler)
    assert result.stdout == f"45.0\n{tmp_path}/site/tf_custom_ops\n"
