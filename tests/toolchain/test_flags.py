import re

import pytest
import tensorflow as tf

import tf_custom_ops as tfops
from tf_custom_ops.toolchain import flags
from tf_custom_ops.toolchain.installation import find_tensorflow


def test_flags_include_all_of_tf_sysconfigs():
    ours = flags.compile_flags(find_tensorflow()) + flags.link_flags(find_tensorflow())
    for flag in tf.sysconfig.get_compile_flags() + tf.sysconfig.get_link_flags():
        assert re.sub("^-I", "-isystem", flag) in ours
    assert "-DNDEBUG" in ours


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ("-D_GLIBCXX_USE_CXX11_ABI=0", "_GLIBCXX_USE_CXX11_ABI=1"),
        ("-D _GLIBCXX_USE_CXX11_ABI=0", "_GLIBCXX_USE_CXX11_ABI=1"),
        ("-U_GLIBCXX_USE_CXX11_ABI", "_GLIBCXX_USE_CXX11_ABI=1"),
        ("-DEIGEN_MAX_ALIGN_BYTES=16", "EIGEN_MAX_ALIGN_BYTES=64"),
        ("-std=c++11", "c++17"),
        ("--std=gnu++1y", "c++17"),
        ("-std=c++98", "c++17"),
        ("-stdlib=libc++", "libstdc++"),
        ("-UNDEBUG", "NDEBUG"),
        ("-D_GLIBCXX_DEBUG", "layout"),
    ],
)
def test_contradictions_are_refused_with_their_origin(write, monkeypatch, given, named):
    source = write("a.cc", "")
    with pytest.raises(tfops.BuildError, match=f"from cflags.*{re.escape(named)}"):
        tfops.build(source, cflags=given)
    monkeypatch.setenv("CXXFLAGS", given)
    with pytest.raises(tfops.BuildError, match="from CXXFLAGS"):
        tfops.build(source)


def test_a_contradicting_define_is_refused(write):
    with pytest.raises(tfops.BuildError, match="from defines"):
        tfops.build(write("a.cc", ""), defines={"_GLIBCXX_USE_CXX11_ABI": 0})


def test_only_a_newer_standard_warns():
    harmless = ["-std=gnu++17", "-std=c++1z", "-D_GLIBCXX_USE_CXX11_ABI", "-DNDEBUG", "-O0"]
    with pytest.warns(UserWarning, match=r"c\+\+20.*newer") as caught:
        flags.check_user_flags([*harmless, "-std=c++20"], "cflags", find_tensorflow())
    assert len(caught) == 1
