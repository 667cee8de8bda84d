"""The precompiled header: when it is made, and that it never changes what a source means."""

import shlex

import pytest
from support import COMPILERS, needs, returning, value_of

import tf_custom_ops as tfops
from tf_custom_ops.builder.library import build_plain_library
from tf_custom_ops.builder.plan import make_plan
from tf_custom_ops.builder.preamble import KERNEL_HEADER, header_text
from tf_custom_ops.builder.recipe import Recipe
from tf_custom_ops.builder.workspace import open_workspace
from tf_custom_ops.cache.store import HEADERS
from tf_custom_ops.loading.building import build_file

INCLUDE = f'#include "{KERNEL_HEADER}"\n'


@pytest.mark.slow
@pytest.mark.parametrize("cxx", COMPILERS)
@pytest.mark.parametrize(
    ("text", "directives"),
    [
        (f"// #define EIGEN_USE_THREADS\n#include <cmath>\n{INCLUDE}#define EIGEN_USE_GPU", []),
        (f"#define UNHEARD_OF 1\n#define USE_THREADS\n{INCLUDE}", []),
        (f'#include "own.h"\n{INCLUDE}', ["#define EIGEN_USE_THREADS"]),
        (f"#if GOOGLE_CUDA\n#define EIGEN_USE_GPU\n#endif\n{INCLUDE}", []),
        (
            f"#define MINE 2\n#define EIGEN_USE_GPU MINE\n{INCLUDE}",
            ["#define MINE 2", "#define EIGEN_USE_GPU MINE"],
        ),
        (f'#include "tensorflow/core/framework/op.h"\n#include "own.h"\n{INCLUDE}', None),
        (f"#pragma pack(1)\n{INCLUDE}", None),
        (f"#if 0\n{INCLUDE}#endif", None),
    ],
)
def test_the_header_repeats_the_macros_that_matter(
    cxx, text, directives, write, tmp_path, monkeypatch
):
    monkeypatch.setenv("CXX", cxx)
    write("own.h", "#ifndef OWN_H_\n#define OWN_H_\n#define EIGEN_USE_THREADS\n#endif\n")
    source = write("a.cc", text)
    headers = [str(write("library.h", "#if EIGEN_USE_THREADS || EIGEN_USE_GPU || UNHEARD_OF_TOO"))]
    recipe = Recipe([source])
    with open_workspace(recipe, "preprocessing") as work:
        header = header_text(make_plan(recipe), source, work, tmp_path / "work", headers)
    if directives is None:
        assert header is None
    else:
        lines = [line.strip() for line in header.decode().splitlines() if "#pragma" not in line]
        assert lines == [*directives, INCLUDE.strip()]


def precompiled(cache):
    return sorted((cache.root / HEADERS).glob("*.pch"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "cxx", [COMPILERS[0], pytest.param("clang++", marks=[needs("clang++"), pytest.mark.exhaustive])]
)
def test_edits_of_a_real_kernel_use_it_and_a_first_build_does_not(
    cxx, empty_cache, write, monkeypatch
):
    monkeypatch.setenv("CXX", cxx)
    # Without its macro, ThreadPoolDevice is incomplete.
    prelude = f"#define EIGEN_USE_THREADS\n{INCLUDE}static_assert(sizeof(Eigen::ThreadPoolDevice));"
    options = {"cflags": ["-H", "-O0"]}
    source = write("a.cc", returning(1, prelude))
    assert (value_of(tfops.build(source, **options)), precompiled(empty_cache)) == (1, [])

    source.write_text(returning(2, prelude))
    assert value_of(tfops.build(source, **options)) == 2
    (made,) = precompiled(empty_cache)
    inode = made.stat().st_ino

    source.write_text(returning("oops", prelude))
    with pytest.raises(tfops.BuildError, match=rf"^{source}:4:.*oops") as caught:
        tfops.build(source, **options)
    assert "framework/tensor.h" not in caught.value.log  # -H lists each header that is read.
    assert [path.stat().st_ino for path in precompiled(empty_cache)] == [inode]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prelude", "is_used"),
    [("// A note.\n/* Another. */\n", True), ("/**/#define TFOPS_DEBUG\n/**/", False)],
)
def test_a_reload_precompiles_op_h_unless_something_precedes_it(prelude, is_used, compiler, write):
    def build(value, **settings):
        text = f"{prelude}#include <tfops/op.h>\n{returning(f'{value} + sizeof(tfops::Float16)')}"
        recipe = Recipe([write("a.cc", text)], **settings)
        return value_of(build_plain_library(recipe)), names(compiler)

    assert build(1) == (3, ["a.cc"])
    assert build(2, is_reload=True) == (4, ["a.cc", *["preamble"] * is_used])
    assert build(3, is_reload=True) == (5, ["a.cc"])


@pytest.fixture
def light(compiler, write, tmp_path, monkeypatch):
    """Builds with a small header in op_kernel.h's place, to test the caching in moments."""
    header = write(
        f"include/{KERNEL_HEADER}",
        "#pragma once\n#ifndef BASE\n#define BASE 10\n#endif\nconstexpr int kBase = BASE;",
    )

    def build(value, prelude="", **options):
        source = write("a.cc", returning(f"kBase + {value}", f"{prelude}\n{INCLUDE}"))
        return value_of(tfops.build(source, include_dirs=[tmp_path / "include"], **options))

    build.header = header
    return build


def names(compiler):
    return [name.partition("-")[0] for name in compiler.compiled()]


@pytest.mark.slow
def test_it_is_made_once_and_follows_its_headers(light, compiler):
    assert (light(1), names(compiler)) == (11, ["a.cc"])
    assert (light(2), names(compiler)) == (12, ["a.cc", "preamble"])
    assert (light(3), names(compiler)) == (13, ["a.cc"])
    light.header.write_text(light.header.read_text().replace("10", "20"))
    assert (light(3), names(compiler)) == (23, ["a.cc", "preamble"])
    assert (light(3, "#define BASE 30"), names(compiler)) == (33, ["a.cc", "preamble"])
    assert (light(4, "#define OTHER 1"), names(compiler)) == (24, ["a.cc"])
    assert (light(5, defines={"BASE": 50}), names(compiler)) == (55, ["a.cc"])


@pytest.mark.slow
def test_a_damaged_one_is_made_again(light, compiler, empty_cache):
    light(1), light(2), compiler.compiled()
    (made,) = precompiled(empty_cache)
    made.write_bytes(made.read_bytes()[:1000])
    assert (light(3), names(compiler)) == (13, ["a.cc", "preamble"])


@pytest.mark.slow
def test_a_failure_to_make_one_is_not_repeated(light, compiler):
    compiler.before.write_text("case $source in *.h) echo error: no >&2; exit 1; esac")
    assert [light(1), light(2), light(3)] == [11, 12, 13]
    assert names(compiler).count("preamble") == 1


@pytest.mark.slow
def test_a_compiler_that_chokes_on_one_runs_without(light, compiler):
    light(1), light(2)
    crash = shlex.quote("a.cc:1: internal compiler error: Segmentation fault")
    compiler.before.write_text(f'case "$*" in *-include*) echo {crash} >&2; exit 1; esac')
    assert light(3) == 13


@pytest.mark.slow
def test_a_small_cache_gets_none(light, empty_cache, monkeypatch):
    monkeypatch.setenv("TFOPS_CACHE_SIZE", "500M")
    assert ([light(1), light(2)], precompiled(empty_cache)) == ([11, 12], [])


@pytest.mark.slow
def test_inline_texts_are_edits_only_of_the_same_op(light, empty_cache, tmp_path):
    def build(op, value):
        text = returning(value, f'{INCLUDE}// REGISTER_OP("{op}")')
        return value_of(build_file(Recipe.of(text, {"include_dirs": [tmp_path / "include"]})))

    assert ([build("A", 1), build("B", 2)], precompiled(empty_cache)) == ([1, 2], [])
    assert (build("A", 3), len(precompiled(empty_cache))) == (3, 1)


@pytest.mark.slow
def test_a_new_source_uses_one_that_is_there(light, compiler, write, tmp_path):
    light(1), light(2), compiler.compiled()
    compiler.before.write_text('case "$*" in *preamble.h*) ;; *) exit 1; esac')
    source = write("b.cc", returning("kBase", INCLUDE))
    assert value_of(tfops.build(source, include_dirs=[tmp_path / "include"])) == 10
