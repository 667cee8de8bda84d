"""tfops.save, and what it does to the folder."""

import json
import os
import signal

import pytest
import shipped
import tensorflow as tf
from forking import run_forked
from shipped import BUNDLE, FEATURES, RESULT
from support import FIXTURES, ROOT, one_op

import tf_custom_ops as tfops
from tf_custom_ops.bundles.manifest import Bundle
from tf_custom_ops.saving import folders, writing


def calling(function):
    module = tf.Module()
    module.run = tf.function(lambda: function(), [], autograph=False)
    return module


def result_in(folder):
    model = tfops.restore(folder)
    return model.run(FEATURES).numpy().item()


def test_it_carries_the_libraries_that_it_uses_and_their_sources(tmp_path, bin_mean):
    folder = tmp_path / "new" / "my mödel"
    tfops.save(shipped.model(), folder)
    assert tf.saved_model.contains_saved_model(str(folder))
    text = (folder / BUNDLE / "manifest.json").read_text()
    entries = {entry["name"]: entry for entry in json.loads(text)["libraries"]}
    assert json.loads(text)["format"] == 1
    assert str(ROOT) not in text
    assert sorted(entries) == ["builtin_ops", "power"]
    assert "roi_pool/roi_pool_op.cc" in entries["builtin_ops"]["sources"]["files"]
    sources = entries["power"]["sources"]
    assert sorted(sources["files"]) == ["include/power.h", "src/power.cc"]
    for name in sources["files"]:
        carried = folder / BUNDLE / sources["folder"] / name
        assert carried.read_bytes() == (shipped.SOURCES / name).read_bytes()
    assert result_in(folder) == RESULT


def test_a_model_with_no_custom_op(tmp_path):
    tfops.save(calling(lambda: tf.constant(3)), tmp_path)
    assert tfops.restore_ops(tmp_path) == {}
    assert tfops.restore(tmp_path).run() == 3


def test_the_sources_are_those_of_the_build_and_not_of_a_later_edit(write, tmp_path):
    source = write("edited.cc", one_op("SavedBeforeEdit"))
    op = tfops.load(source).saved_before_edit
    source.write_text("unfinished")
    tfops.save(calling(op), tmp_path / "model")
    (carried,) = (tmp_path / "model").rglob("edited.cc")
    assert carried.read_text() == one_op("SavedBeforeEdit")


def test_a_library_of_unknown_sources_goes_along_with_a_warning(tmp_path, build_op):
    path = build_op("SavedBare", value=8)
    op = tf.load_op_library(str(path)).saved_bare
    with pytest.warns(UserWarning, match="is saved without sources"):
        tfops.save(calling(op), tmp_path)
    assert [file.read_bytes() for file in tmp_path.rglob("*.so")] == [path.read_bytes()]


@pytest.mark.slow
def test_a_reload_saves_its_new_code_but_not_under_a_temporary_name(tmp_path):
    tfops.load_inline(one_op("SavedReloaded"))
    edited = one_op("SavedReloaded", "y() = 2;")
    tfops.load_inline(edited)
    tfops.load_inline(one_op("SavedReloaded"))  # So the edit is loaded twice, as after an undo.
    tfops.save(calling(tfops.load_inline(edited).saved_reloaded), tmp_path)
    with pytest.warns(UserWarning, match="restart Python before saving"):
        changed = one_op("SavedReloaded", "y() = k;", '.Attr("k: int = 3")', ", int k")
        renamed = tfops.load_inline(changed).saved_reloaded
    with pytest.raises(tfops.Error, match="SavedReloaded under the temporary name Reloaded1>"):
        tfops.save(calling(renamed), tmp_path)
    assert [file.read_text().endswith(edited) for file in tmp_path.rglob("*.cc")] == [True]
    assert [entry.name for entry in Bundle.read(tmp_path / BUNDLE).entries] == ["inline"]
    code = "import sys, tf_custom_ops as tfops; print(float(tfops.restore(sys.argv[1]).run()))"
    assert run_forked(code, tmp_path).stdout == "2.0\n"


@pytest.mark.parametrize("can_exchange", [True, False])
def test_saving_again_replaces_the_model_and_keeps_other_files(
    tmp_path, write, monkeypatch, can_exchange
):
    if not can_exchange:
        monkeypatch.setattr(folders, "_exchange", lambda *_: False)
    tfops.save(shipped.model(), tmp_path / "model")
    warmup = write("model/assets.extra/tf_serving_warmup_requests", "requests")
    tfops.save(shipped.model(weight=0.25), tmp_path / "model")
    assert result_in(tmp_path / "model") == 2.5**3
    assert (warmup.read_text(), os.listdir(tmp_path)) == ("requests", ["model"])


def test_an_interrupt_leaves_the_earlier_model(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    tfops.save(shipped.model(), tmp_path / "model")
    monkeypatch.setattr(writing, "write_bundle", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tfops.save(shipped.model(weight=1.0), tmp_path / "model")
    assert (result_in(tmp_path / "model"), os.listdir(tmp_path)) == (RESULT, ["model"])


@pytest.mark.slow
def test_a_kill_between_two_renames_leaves_the_earlier_model(tmp_path):
    tfops.save(shipped.model(), tmp_path / "model")
    code = """
        import os, pathlib, sys
        from tf_custom_ops.saving import folders
        rename = pathlib.Path.rename
        pathlib.Path.rename = lambda *paths: (rename(*paths), os.kill(os.getpid(), 9))
        folders._exchange = lambda *_: False
        with folders.replacing(pathlib.Path(sys.argv[1])) as partial:
            (partial / "saved_model.pb").write_text("the next model")
    """
    assert run_forked(code, tmp_path / "model", check=False).returncode == -signal.SIGKILL
    assert result_in(tmp_path / "model") == RESULT
    tfops.save(shipped.model(weight=1.0), tmp_path / "model")
    assert (result_in(tmp_path / "model"), os.listdir(tmp_path)) == (1000, ["model"])


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("notes", "holds something other than a SavedModel"),
        ("notes/mine.txt", "holds something other than a SavedModel"),
        ("notes/mine.txt/model", "Cannot save to"),
        ("gs://bucket/model", "must be a local path"),
        ("", "must be a local path"),
        (None, "must be a path"),
    ],
)
def test_a_bad_folder_is_refused_and_left_alone(write, tmp_path, monkeypatch, folder, message):
    mine = write("notes/mine.txt", "mine")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tfops.Error, match=message):
        tfops.save(tf.Module(), folder)
    assert sorted(tmp_path.rglob("*")) == [mine.parent, mine]


def test_a_keras_model_can_be_called_after_restoring(tmp_path):
    keras = pytest.importorskip("keras", "3")
    images, boxes = keras.Input((4, 4, 1)), keras.Input((1, 4))
    pooled = tfops.layers.RoiAlign(2)(keras.layers.Conv2D(2, 1)(images), boxes)
    model, inputs = keras.Model([images, boxes], pooled), [FEATURES, FEATURES[:, :1, :, 0]]
    tfops.save(model, tmp_path)
    restored = tfops.restore(tmp_path)
    tf.debugging.assert_near(restored(inputs), model(inputs))
    assert "serving_default" in restored.signatures


def test_a_subclassed_keras_model_needs_its_inputs_spelt_out(tmp_path):
    keras = pytest.importorskip("keras", "3")

    class One(keras.Model):
        def call(self, x):
            return shipped.power()(tf.cast(x % 10, tf.float32))

    class Two(One):
        def call(self, x, y):
            return super().call(x) + y

    one, two, ids = One(), Two(), tf.constant([[2**24 + 1]], tf.int64)
    assert (one(ids), two(ids, tf.ones([1]))) == (343, 344)
    for model in (one, two):
        with pytest.raises(tfops.Error, match="an input_signature: a list"):
            tfops.save(model, tmp_path)
    specs = [tf.TensorSpec([None, None], tf.int64), tf.TensorSpec([None])]
    tfops.save(two, tmp_path, input_signature=specs)
    assert tfops.restore(tmp_path)(ids, tf.ones([1])) == 344
    with pytest.raises(tfops.Error, match="is for a Keras 3 model"):
        tfops.save(tf.Module(), tmp_path, input_signature=specs)


@pytest.mark.slow
def test_a_model_of_format_1_still_opens():
    """It is what tfops.save wrote, less its binaries and the built-in ops' sources."""
    result = run_forked(shipped.RESTORE, FIXTURES / "saved_format_1", cwd=ROOT / "tests")
    assert result.stdout == "125.0 750.0\n"
