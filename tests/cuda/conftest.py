import pytest
from support import FIXTURES, run

from tf_custom_ops.toolchain import cuda


@pytest.fixture(autouse=True)
def no_chosen_architectures(monkeypatch):
    monkeypatch.delenv("TFOPS_CUDA_ARCHS", raising=False)


@pytest.fixture
def no_nvcc(monkeypatch):
    monkeypatch.setattr(cuda, "_places", lambda: [])


@pytest.fixture
def driver(tmp_path_factory, monkeypatch):
    """Installs a libcuda that reports these GPUs to child processes, and can run no kernel."""

    def install(version, *architectures, status=0):
        folder = tmp_path_factory.mktemp("driver")
        listed = "".join(f"{number}," for number in architectures)
        values = [f"-DVERSION={version}", f"-DGPUS={listed}", f"-DSTATUS={status}"]
        source = FIXTURES / "described_driver.c"
        run(["cc", "-shared", "-fPIC", *values, source, "-o", folder / "libcuda.so.1"])
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))

    return install
