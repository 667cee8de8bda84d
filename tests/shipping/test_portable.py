"""Portable code in a saved model, and linking it to the host of another TensorFlow."""

import hashlib
import platform
import secrets
import shutil

import numpy as np
import pytest
import tensorflow as tf
from forking import run_forked
from shipped import BUNDLE, edit_manifest, pretend_built_for
from support import FIXTURES, ROOT, needs, run, scaling

import tf_custom_ops as tfops
from tf_custom_ops.loading.bundles.manifest import Bundle
from tf_custom_ops.loading.bundles.rebuilding import choose_or_rebuild
from tf_custom_ops.runtime import registry
from tf_custom_ops.shipping.packing import Packed, write_bundle

DERIVATIVES = """
import sys, tensorflow as tf, tf_custom_ops as tfops
model, x = tfops.restore(sys.argv[1]), tf.constant([2.0])
with tf.GradientTape() as outer:
    outer.watch(x)
    with tf.GradientTape() as inner:
        inner.watch(x)
        y = model.run(x)
    slope = inner.gradient(y, x)
print(*(float(value[0]) for value in (y, slope, outer.gradient(slope, x))))
try:
    model.run([-1.0])
except tf.errors.InvalidArgumentError as error:
    print("x must not be negative" in error.message)
tfops.save(model, sys.argv[2], sources=False)
"""
EXPECTED = "8.0 12.0 12.0\nTrue\n"


def save_closed(function, folder):
    """Saves a model without sources, as if another TensorFlow and another process had."""
    module = tf.Module()
    module.run = tf.function(lambda x: function(x), [tf.TensorSpec([None])], autograph=False)
    tfops.save(module, folder, sources=False)
    pretend_built_for(folder / BUNDLE, tensorflow="2.99.0")
    edit_manifest(
        folder / BUNDLE, lambda data: data["libraries"][0].update(code=secrets.token_hex(16))
    )
    return folder


def only_entry(folder):
    (entry,) = Bundle.read(folder / BUNDLE).entries
    return entry


@pytest.fixture(scope="module")
def original(bin_mean, tmp_path_factory):
    return save_closed(lambda x: bin_mean(x[None], 2), tmp_path_factory.mktemp("closed"))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the fixture's code is for x86-64")
def test_a_model_of_format_3_runs_from_its_portable_code_alone(tmp_path):
    """If this fails, a change has broken the interface between an op's object file and the core."""
    folder = shutil.copytree(FIXTURES / "saved_format_3", tmp_path / "model")
    shutil.rmtree(folder / BUNDLE / "sources")
    assert run_forked(DERIVATIVES, folder, tmp_path / "again").stdout == EXPECTED
    first, second = only_entry(folder), only_entry(tmp_path / "again")
    assert (second.code, second.ops) == (first.code, first.ops)
    assert (second.portable.sha256, second.portable.needs) == (
        first.portable.sha256,
        first.portable.needs,
    )
    assert [build.target.tensorflow for build in second.builds] == [tf.__version__]


@pytest.mark.slow
def test_the_oldest_tensorflow_trains_a_model_without_sources(tmp_path, oldest_python):
    library = tfops.load(FIXTURES / "saved_format_3" / BUNDLE / "sources/01-cube/cube.cc")
    folder = save_closed(library.shipped_cube, tmp_path / "model")
    assert run([oldest_python, "-c", DERIVATIVES, folder, tmp_path / "again"]).stdout == EXPECTED


def test_the_joined_library_registers_what_the_first_one_did(stateful, tmp_path):
    first = registry.owner_of(stateful.op_names[0]).code.built
    packed = Packed.of("stateful", first, with_sources=False)
    packed.builds, packed.code = {}, "of no library that is loaded"
    bundle = write_bundle(tmp_path / "bundle", [packed])
    joined = choose_or_rebuild(bundle, *bundle.entries)
    assert (joined.code, joined.registers) == (packed.code, first.registers)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["-g"], ["-g", "-flto"]], ids=str)
def test_without_sources_nothing_of_them_goes_along(write, tmp_path, flags):
    name = f"Private{len(flags)}"
    prelude = "// secret_comment\nconstexpr float secret_constant = secret_macro;"
    source = write("secret_folder/op.cc", scaling(name, "secret_constant", prelude=prelude))
    library = tfops.load(source, cflags=flags, defines={"secret_macro": 3})
    folder = save_closed(lambda x: getattr(library, name)(x=x), tmp_path / "model")
    contents = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert b".debug_" not in contents["01-op.o"]
    private = [b"secret_folder", b"secret_comment", b"secret_macro", bytes(tmp_path), bytes(ROOT)]
    assert [(name, x) for name, data in contents.items() for x in private if x in data] == []
    assert tfops.restore(folder).run([1.0]) == 3


@pytest.mark.slow
@needs("c++")
def test_it_still_shares_an_inline_variable_with_linked_code(write, tmp_path, monkeypatch):
    shared = "inline float& Gain() { static float gain = 1; return gain; }\n"
    write("setter.cc", f"{shared}static float unused = Gain() = 5;")
    run(["c++", "-fPIC", "-c", "setter.cc"], cwd=tmp_path)
    source = write("op.cc", scaling("Sharing", "Gain()", prelude=shared))
    op = tfops.load(source, ldflags=[tmp_path / "setter.o"]).sharing
    monkeypatch.setenv("LIBRARY_PATH", str(tmp_path))
    assert tfops.restore(save_closed(op, tmp_path / "model")).run([1.0]) == 5


def test_it_is_the_code_that_was_loaded_whatever_the_sources_are_now(write, tmp_path):
    source = write("op.cc", scaling("Outdated", 2))
    op = tfops.load(source).outdated
    source.unlink()
    np.testing.assert_equal(tfops.restore(save_closed(op, tmp_path / "model")).run([4.0]), [8])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"abi": 1}, "compiled for version 1 of tfops/abi.h"),
        ({"machine": "s390x"}, "was built for s390x"),
        ({"processor": "x"}, "-march=native"),
        ({"instructions": ["avx9000"]}, "this processor lacks: avx9000"),
        ({"linked": {"libgone.a": "0"}}, r"links libgone\.a.*LIBRARY_PATH"),
        ({"markers": ["a,b"]}, "is damaged: 'a,b' is no symbol"),
    ],
)
def test_code_that_does_not_fit_is_not_linked(original, tmp_path, change, message):
    folder = shutil.copytree(original, tmp_path / "model")
    edit_manifest(folder / BUNDLE, lambda d: d["libraries"][0]["portable"]["needs"].update(change))
    with pytest.raises(tfops.LoadError, match=message):
        tfops.restore(folder)


def test_a_file_that_is_no_object_is_not_linked(original, tmp_path):
    folder, text = shutil.copytree(original, tmp_path / "model"), b"INPUT(other.o)"
    (folder / BUNDLE / only_entry(folder).portable.file).write_bytes(text)
    sha256 = hashlib.sha256(text).hexdigest()
    edit_manifest(folder / BUNDLE, lambda d: d["libraries"][0]["portable"].update(sha256=sha256))
    with pytest.raises(tfops.LoadError, match="it is no object file"):
        tfops.restore(folder)


def test_a_library_with_a_hand_written_kernel_is_not_joined(tmp_path):
    library = tfops.load([ROOT / "examples/bin_mean.cc", FIXTURES / "sample_ops.cc"])
    folder = save_closed(lambda x: library.bin_mean(x[None], 2), tmp_path / "model")
    with pytest.raises(tfops.LoadError, match=r"it lacks sample_ops\.cc, which has a hand-written"):
        tfops.restore(folder)
