"""A copy of a tree finds the first tree's results in the cache, unless they would be wrong."""

import shutil

import pytest
from support import ROOT, TFOPS, returning, run, value_of

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow


@pytest.fixture
def trees(write, tmp_path):
    write("first/inc/m.h", "#define M 10")
    write("first/src/n.h", "#define N 1")
    write("first/src/a.cc", returning("N + M", '#include "n.h"\n#include <m.h>'))
    write("first/src/b.cc", "const char* name = __FILE__;")
    return tmp_path / "first", shutil.copytree(tmp_path / "first", tmp_path / "deep/second")


def build(tree, **options):
    return tfops.build(tree / "src", include_dirs=[tree / "inc"], **options)


def test_a_copy_compiles_only_what_differs(compiler, trees):
    first, second = trees
    library = build(first)
    assert compiler.compiled() == ["a.cc", "b.cc"]
    first.rename(first.with_name("gone"))
    assert (build(second), compiler.compiled()) == (library, [])

    first.with_name("gone").rename(first)
    (second / "inc/m.h").write_text("#define M 20")
    assert (value_of(build(second)), compiler.compiled()) == (21, ["a.cc"])
    assert (build(first), compiler.compiled()) == (library, [])


def test_a_header_that_only_the_copy_has_is_seen(compiler, trees):
    first, second = trees
    for tree in trees:
        (tree / "src/a.cc").write_text(returning("M", '#include "m.h"'))
    (second / "src/m.h").write_text("#define M 30")
    assert [value_of(build(tree)) for tree in (first, second)] == [10, 30]


@pytest.mark.parametrize("route", ["source", "define", "CPATH"])
def test_an_absolute_path_still_means_the_first_tree(compiler, trees, monkeypatch, route):
    first, second = trees
    header = first / "src/n.h"
    name = {"source": f'"{header}"', "define": "HEADER", "CPATH": "<n.h>"}[route]
    defines = {"HEADER": f'"{header}"'} if route == "define" else {}
    if route == "CPATH":
        monkeypatch.setenv("CPATH", str(header.parent))
    for tree in trees:
        (tree / "src/a.cc").write_text(returning("N", f"#include {name}"))
    assert value_of(build(first, defines=defines)) == 1
    header.write_text("#define N 2")
    assert value_of(build(second, defines=defines)) == 2


def test_debug_information_names_each_trees_own_files(compiler, trees):
    first, second = trees
    build(first, debug=True)
    content = build(second, debug=True).read_bytes()
    assert (bytes(second) in content, bytes(first) in content) == (True, False)


def test_another_checkout_of_the_package_compiles_nothing(compiler, write, tmp_path):
    source = write("op/a.cc", returning(1, "#include <tfops/isa.h>"))
    library = tfops.build(source)
    for name in ("tf_custom_ops", "kernels"):
        shutil.copytree(ROOT / name, tmp_path / "checkout" / name)
    compiler.before.write_text("exit 1")
    result = run([*TFOPS, "build", source], cwd=tmp_path / "checkout", PYTHONPATH="")
    assert result.stdout.strip() == str(library)
