"""The tag of a wheel follows from what its binaries need."""

import os
import platform

import pytest
from support import needs, run

from tf_custom_ops.shipping.wheels.manylinux import NotManylinux, manylinux_tag

pytestmark = [pytest.mark.slow, needs("gcc")]

MACHINE = platform.machine()
PLAIN = f"linux_{MACHINE}"


@pytest.fixture
def tag_with(write, tmp_path):
    """Returns the tag of a library that needs one symbol, of this version of that library."""

    def tag(soname, version, *flags):
        script = write("versions.map", f"{version} {{ global: needed; }};")
        link = ["gcc", "-shared", "-fPIC", "-nostdlib", "-o"]
        naming = [f"-Wl,-soname,{soname}", f"-Wl,--version-script={script}"]
        run([*link, tmp_path / "system.so", write("a.c", "void needed(void) {}"), *naming])
        user = write("b.c", "void needed(void); void use(void) { needed(); }")
        run([*link, write("wheel/ops/op.so", ""), user, tmp_path / "system.so", *flags])
        return manylinux_tag(tmp_path / "wheel", PLAIN)

    return tag


@pytest.mark.parametrize(
    ("soname", "version", "glibc"),
    [
        ("libc.so.6", "GLIBC_2.2.5", "2_17"),
        ("libm.so.6", "GLIBC_2.29", "2_31"),
        ("libc.so.6", "GLIBC_2.50", "2_50"),
        ("libstdc++.so.6", "GLIBCXX_3.4.30", "2_35"),
        ("libstdc++.so.6", "CXXABI_1.3.9", "2_24"),
        ("libtensorflow_framework.so.2", "tensorflow", "2_17"),
    ],
)
def test_the_newest_symbol_decides(tag_with, soname, version, glibc):
    assert tag_with(soname, version) == f"manylinux_{glibc}_{MACHINE}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("libgomp.so.1", "OMP_1.0"), "op.so needs libgomp.so.1"),
        (("libc.so.6", "GLIBC_PRIVATE"), "needs symbols of GLIBC_PRIVATE"),
        (("libstdc++.so.6", "GLIBCXX_3.4.99"), "needs symbols of GLIBCXX_3.4.99"),
        (("libc.so.6", "GLIBC_2.17", "-Wl,--defsym=tfops_needs_instructions_avx2=1"), "needs avx2"),
    ],
)
def test_what_a_system_may_lack_forfeits_the_tag(tag_with, arguments, message):
    with pytest.raises(NotManylinux, match=message):
        tag_with(*arguments)


def test_a_folder_without_binaries_keeps_its_tag(write):
    assert manylinux_tag(write("wheel/module.py", os.linesep).parent, PLAIN) == PLAIN
