"""The fork server whose children load each new library before this process does."""

import os
import uuid

import psutil
import pytest
from support import one_op, run_python, wait_until

import tf_custom_ops as tfops


def servers():
    children = [
        child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE
    ]
    return [child for child in children if child.cmdline()[1:4] == ["-I", "-S", "-c"]]


def never_built(name):
    return f"{one_op(name)}// {uuid.uuid4()}"


@pytest.fixture
def build_anew(write):
    def build(name, prelude=""):
        return tfops.load(write(f"{name}.cc", f"{prelude}\n{never_built(name)}")).op_names

    return build


@pytest.mark.slow
def test_one_serves_every_build_and_is_replaced_if_it_dies(build_anew):
    build_anew("ServedFirst")
    (server,) = servers()
    with pytest.raises(tfops.LoadError, match="Segmentation fault"):
        build_anew("Crashes", "#include <csignal>\nint crash = std::raise(SIGSEGV);")
    assert build_anew("ServedSecond") == ("ServedSecond",)
    assert servers() == [server]
    server.kill()
    assert build_anew("ServedThird") == ("ServedThird",)


@pytest.mark.slow
def test_a_child_sees_the_present_environment_and_folder(build_anew, monkeypatch, write):
    build_anew("BeforeTheChange")
    monkeypatch.setenv("TFOPS_TEST_FILE", "marker")
    monkeypatch.chdir(write("here/marker", "").parent)
    prelude = """#include <cstdio>
        #include <cstdlib>
        int needs = std::fclose(std::fopen(std::getenv("TFOPS_TEST_FILE"), "r"));"""
    assert build_anew("AfterTheChange", prelude) == ("AfterTheChange",)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_it_ends_with_its_parent_and_is_not_shared_with_a_fork(write, ending):
    code = f"""
        import os, sys, psutil, tf_custom_ops as tfops
        tfops.build(sys.argv[1])
        if not os.fork():
            tfops.build(sys.argv[2])
            sys.exit()
        assert os.wait()[1] == 0
        print(*(c.pid for c in psutil.Process().children() if c.status() != "zombie"), flush=True)
        {ending}
    """
    sources = [write(f"{name}.cc", never_built(name)) for name in "AB"]
    (server,) = run_python(code, *sources, check=False).stdout.split()

    def ended():
        return not os.path.exists(f"/proc/{server}/fd/0")

    wait_until(ended, seconds=10)
