import gc
import os
import sys
from pathlib import Path

import pytest
from support import FIXTURES, ROOT, CountingCompiler

import tf_custom_ops as tfops

pytest_plugins = ["costs"]

# It builds the XLA bridge, which keeps one core busy for a minute, and which other files wait for.
FIRST_FILE = ROOT / "tests" / "runtime" / "test_xla.py"


def pytest_configure(config):
    # Compiled fixtures are kept between runs, away from the user's own cache.
    os.environ.setdefault("TFOPS_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "tfops"))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would contact Microsoft.
    # With fewer page faults, the many child processes import TensorFlow and compile sooner.
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
    # Without bytecode on disk, every child process compiles the package's Python again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.setdefault("PIP_COMPILE", "0")  # Most of what tests install is never imported.
    config.option.loadscopereorder = False  # xdist would put the files with most tests first.


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """TensorFlow's million objects live to the end, so the garbage collector need not scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    """Gives xdist's workers the long files first, so that they finish at about the same time."""
    if hasattr(config, "workerinput"):
        long_files = {item.path for item in items if item.get_closest_marker("slow")}
        items.sort(key=lambda item: (item.path != FIRST_FILE, item.path not in long_files))


@pytest.fixture
def empty_cache(tmp_path_factory, monkeypatch):
    """A cache that knows only TensorFlow's flags, so that no child has to import it."""
    import tensorflow  # noqa: F401

    from tf_custom_ops.cache.store import RECORDS, Cache
    from tf_custom_ops.toolchain.installation import find_tensorflow

    monkeypatch.setenv("TFOPS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    find_tensorflow.cache_clear()
    find_tensorflow()
    cache = Cache.from_environment()
    assert len(list((cache.root / RECORDS).iterdir())) == 1
    return cache


@pytest.fixture
def compiler(tmp_path_factory, monkeypatch, empty_cache):
    counting = CountingCompiler(tmp_path_factory.mktemp("compiler"))
    monkeypatch.setenv("CXX", str(counting.path))
    return counting


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def build_op():
    """Builds fixtures/configurable_op.cc. Only a tiny file differs, so it compiles once."""
    folder = Path(os.environ["TFOPS_CACHE_DIR"]) / "test-sources"
    folder.mkdir(parents=True, exist_ok=True)

    def build(ops, kernels=None, value=1, output_spec="y: int32", doc="", startup="", **options):
        from tf_custom_ops.base.files import digest_values

        def listed(names):
            return "{" + "".join(f'"{name}", ' for name in names.split()) + "nullptr}"

        text = f"""
            #include <csignal>
            const char* op_names[] = {listed(ops)};
            const char* kernel_names[] = {listed(ops if kernels is None else kernels)};
            const char* output_spec = "{output_spec}";
            const char* doc = R"doc({doc})doc";
            inline int& Stored() {{ static int stored = {value}; return stored; }}
            int Value() {{ return Stored(); }}
            static int startup = []{{ {startup}; return 0; }}();
        """
        settings = folder / f"settings_{digest_values(text)}.cc"
        if not settings.exists():
            settings.write_text(text)
        return tfops.build([FIXTURES / "configurable_op.cc", settings], **options)

    return build


@pytest.fixture(scope="session")
def sample_ops():
    return tfops.load(FIXTURES / "sample_ops.cc")


@pytest.fixture(scope="session")
def declared():
    return tfops.load(FIXTURES / "declared_ops.cc")


@pytest.fixture(scope="session")
def bin_mean():
    return tfops.load(ROOT / "examples" / "bin_mean.cc").bin_mean


@pytest.fixture(scope="session")
def faulty():
    return tfops.load(FIXTURES / "faulty_ops.cc")


@pytest.fixture(scope="session")
def fallible():
    return tfops.load([FIXTURES / "stateful_kernels.cc", FIXTURES / "stateful_faults.cc"])


@pytest.fixture(scope="session")
def nap():
    return tfops.load(FIXTURES / "sharded_op.cc").nap


@pytest.fixture(scope="session")
def list_ops():
    return tfops.load(FIXTURES / "list_ops.cc")


@pytest.fixture(scope="session")
def batched():
    return tfops.load(FIXTURES / "batched_ops.cc")


@pytest.fixture(scope="session")
def impossible_checks():
    """Names the checks that cannot run here: gpu, and xla if TensorFlow's wheel lacks headers."""
    from tf_custom_ops.loading.enabling_xla import find_bridge

    try:
        find_bridge()
    except tfops.BuildError as error:
        if "include llvm/" not in str(error):
            raise
        return ["xla", "gpu"]
    return ["gpu"]


@pytest.fixture(scope="session")
def bridge(impossible_checks):
    if "xla" in impossible_checks:
        pytest.skip("this TensorFlow's wheel lacks headers that XLA needs")


@pytest.fixture(scope="session")
def bridged(bridge):
    return tfops.load(FIXTURES / "xla_ops.cc")


@pytest.fixture
def no_compiler(tmp_path_factory):
    """The environment of a process on a machine with no compiler and an empty cache."""
    empty = tmp_path_factory.mktemp("machine")
    return {"PATH": empty, "CXX": "", "TFOPS_CACHE_DIR": empty / "cache"}


@pytest.fixture(scope="session")
def oldest_python():
    """The Python of an environment that has this package and the oldest supported TensorFlow."""
    python = ROOT / ".venv-oldest" / "bin" / "python"
    if not python.exists():
        pytest.skip("needs `make oldest`")
    return python


@pytest.fixture(scope="session")
def derived():
    return tfops.load(FIXTURES / "derived_ops.cc")


@pytest.fixture(scope="session")
def varied():
    return tfops.load(FIXTURES / "varied_ops.cc")


@pytest.fixture(scope="session")
def stateful():
    return tfops.load(FIXTURES / "stateful_ops.cc")


@pytest.fixture
def own_fallbacks(monkeypatch):
    """The fallbacks that a test registers end with it, since libraries are shared between tests."""
    from tf_custom_ops.runtime import fallbacks

    monkeypatch.setattr(fallbacks, "_registered", {})
