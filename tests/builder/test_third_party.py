"""Libraries that are neither the op's nor TensorFlow's."""

import ctypes
import os

import pytest
from support import needs, one_op, returning, run, value_of

import tf_custom_ops as tfops

pytestmark = [
    pytest.mark.slow,
    needs("pkg-config"),
    pytest.mark.skipif(not os.path.exists("/usr/include/zlib.h"), reason="needs zlib's headers"),
]

# The address of a constant tells two copies of zlib apart, even if their versions are the same.
WHICH_ZLIB = '#include <zlib.h>\nextern "C" const char* which() { return zlibVersion(); }\n'


def address(library, function):
    call = ctypes.CDLL(str(library))[function]
    call.restype = ctypes.c_void_p
    return call()


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_a_package_links_the_systems_library_before_and_after_an_edit(write, binding):
    for version in (1, 2):
        source = write("a.cc", f"{WHICH_ZLIB}int version = {version};\n{one_op(f'Z{binding}')}")
        library = tfops.load(source, packages=["zlib >= 1.2"], ldflags=[f"-Wl,-z,{binding}"])
        assert address(library.path, "which") == address("libz.so.1", "zlibVersion")


def test_tensorflows_copy_is_never_bound_to_unnoticed(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.cc", WHICH_ZLIB)
    for fixes, ending in ((True, ""), (False, " --no-fixes")):
        with pytest.raises(tfops.BuildError, match=r"(?s)private copy.*zlibVersion") as caught:
            tfops.build("a.cc", fixes=fixes)
        assert str(caught.value).endswith(f"tfops build a.cc --package=zlib{ending}")


def test_a_library_that_was_built_by_hand_is_told_too(write, tmp_path):
    from tf_custom_ops.builder.built import Built
    from tf_custom_ops.toolchain.installation import FRAMEWORK_LIBRARY

    stub = ["-shared", "-xc", os.devnull, f"-Wl,-soname,{FRAMEWORK_LIBRARY}", "-o", "libstub.so"]
    run(["c++", *stub], cwd=tmp_path)
    flags = ["-shared", "-fPIC", "-L.", "-Wl,--no-as-needed", "-lstub", "-o", "a.so"]
    run(["c++", write("a.cc", WHICH_ZLIB), *flags], cwd=tmp_path)
    (problem,) = Built.from_file(tmp_path / "a.so").registers.problems()
    assert (problem.cause, problem.symbols) == ("private-copy", ["zlibVersion"])


def test_a_library_that_needs_zlib_gets_the_systems_too(write, tmp_path):
    run(
        ["c++", "-shared", "-fPIC", write("b.cc", WHICH_ZLIB), "-lz", "-o", "libwhich.so"],
        cwd=tmp_path,
    )
    asking = 'extern "C" { void* which(); void* asked() { return which(); } }'
    source = write("a.cc", f"{asking}\n{one_op('AsksForZlib')}")
    library = tfops.load(source, ldflags=[tmp_path / "libwhich.so"])
    assert address(library.path, "asked") == address("libz.so.1", "zlibVersion")


def test_a_function_of_the_ops_own_wins_over_one_that_the_process_has(write):
    defining = write("b.cc", 'extern "C" int getpagesize() { return 7; }')
    calling = write("a.cc", returning("getpagesize()", 'extern "C" int getpagesize();'))
    assert value_of(tfops.build([calling, defining])) == 7


def test_an_inherited_script_supplies_the_library(write, tmp_path, caplog):
    write("op/a.cc", returning('crc32(0, (const Bytef*)"a", 1) & 255', "#include <zlib.h>"))
    write("op/build.sh", "g++ -shared a.cc -o a.so -lm -lz")
    assert value_of(tfops.build(tmp_path / "op")) == 0x43
    assert "Linked -lz, as build.sh does" in caplog.text


@pytest.mark.parametrize(
    ("packages", "message"),
    [
        (["no-such-package"], r"(?s)no-such-package.*PKG_CONFIG_PATH"),
        (["--version"], "Write a name"),
        (["zlib; true"], "Write a name"),
        (3, "list of names"),
    ],
)
def test_a_wrong_package_is_explained(write, packages, message):
    with pytest.raises(tfops.BuildError, match=message):
        tfops.build(write("a.cc", ""), packages=packages)
