"""What tfops.save does to a folder, and the paths that tfops.restore opens."""

import itertools
import os
import shutil
import threading

import pytest
import tensorflow as tf
from support import one_op

import tf_custom_ops as tfops
from tf_custom_ops.shipping.saving import publishing, writing

MODELS_OWN = ["assets", "assets.extra", "fingerprint.pb", "saved_model.pb", "variables"]


def model(number):
    """Its graph, its variable and its op each add the number once."""
    op = tfops.load_inline(one_op("InFolder", "y() = N;"), defines={"N": number}).in_folder
    module = tf.Module()
    module.weight = tf.Variable(10.0 * number)
    module.run = tf.function(lambda: 100.0 * number + module.weight + op(), [], autograph=False)
    return module


def answer(folder):
    restored = tfops.restore(folder)
    return float(restored.run())


@pytest.fixture(params=["links", "copies"])
def file_system(request, monkeypatch):
    if request.param == "copies":
        monkeypatch.setattr(publishing, "_supports_links", lambda _: False)
    return request.param


def test_every_other_file_stays_as_it_is(tmp_path, write, monkeypatch, file_system):
    names = ["README", "assets/labels.txt", "debug/notes.txt", "variables/best.ckpt"]
    mine = [write(name, "mine") for name in [*names, "assets.extra/tf_serving_warmup_requests"]]
    inodes = [path.stat().st_ino for path in [tmp_path, *mine]]
    monkeypatch.chdir(tmp_path)
    written, finished = [], threading.Event()

    def keep_writing():
        while not finished.wait(0.002):
            written.append(write(f"logs/{len(written)}", ""))

    thread = threading.Thread(target=keep_writing)
    thread.start()
    try:
        with open("train.log", "w", buffering=1) as log:
            for number in (1, 2):
                tfops.save(model(number), ".")
                print(number, file=log)
    finally:
        finished.set()
        thread.join()
    assert (os.getcwd(), answer("."), (tmp_path / "train.log").read_text()) == (
        str(tmp_path),
        222,
        "1\n2\n",
    )
    assert [path.stat().st_ino for path in [tmp_path, *mine]] == inodes
    assert len(os.listdir("logs")) == len(written) > 0
    assert sorted(os.listdir()) == sorted([*MODELS_OWN, "README", "debug", "logs", "train.log"])
    assert len([*tmp_path.rglob("*.so")]) == len([*tmp_path.rglob("*.cc")]) == 1
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


def test_a_crash_at_any_step_leaves_a_whole_model(tmp_path, monkeypatch, file_system):
    folder, crashes, states = tmp_path / "model", [], []
    tfops.save(model(1), folder)

    def copying_first(function):
        def step(*paths, **keywords):
            state = {path: path.lstat().st_ino for path in folder.rglob("*")}
            if str(paths[0]).startswith(str(folder)) and state not in states[-1:]:
                states.append(state)
                crashes.append(tmp_path / f"crash{len(crashes)}")
                shutil.copytree(folder, crashes[-1], symlinks=True)
            return function(*paths, **keywords)

        return step

    with monkeypatch.context() as patch:
        for module, names in ((os, "replace unlink"), (tf.io.gfile, "rename remove rmtree")):
            for name in names.split():
                patch.setattr(module, name, copying_first(getattr(module, name)))
        tfops.save(model(2), folder)

    answers = [*map(answer, crashes)]
    assert [value for value, _ in itertools.groupby(answers)] == [111, 222]
    for crashed in crashes:
        # Without links, TensorFlow's own loader may find no model. It never finds a mixed one.
        if file_system == "links" or tf.saved_model.contains_saved_model(str(crashed)):
            loaded = tf.saved_model.load(crashed)
            assert float(loaded.run()) in (111, 222)
    for crashed in crashes[:: len(crashes) // 4]:
        tfops.save(model(1), crashed)
        assert (answer(crashed), sorted(os.listdir(crashed))) == (111, MODELS_OWN)
        assert not any(path.is_symlink() for path in crashed.rglob("*"))


def test_an_interrupt_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    tfops.save(model(1), tmp_path / "model")
    monkeypatch.setattr(writing, "write_bundle", interrupt)
    for name in ("model", "new"):
        with pytest.raises(KeyboardInterrupt):
            tfops.save(model(2), tmp_path / name)
    assert (answer(tmp_path / "model"), os.listdir(tmp_path)) == (111, ["model"])
    assert sorted(os.listdir(tmp_path / "model")) == MODELS_OWN


@pytest.mark.parametrize("form", ["ram://tfops/model", "file://{}/model", "{}/model/"])
def test_any_path_of_tensorflows_will_do(tmp_path, form):
    path = form.format(tmp_path)
    for number in (1, 2):
        tfops.save(model(number), path)
        assert answer(path) == answer(path.encode()) == 111 * number


def test_a_folder_of_links_into_a_store_opens(tmp_path):
    tfops.save(model(1), tmp_path / "store")
    shutil.copytree(tmp_path / "store", tmp_path / "view", copy_function=os.symlink)
    assert answer(tmp_path / "view") == 111


def test_a_model_of_tf_saved_model_save_opens_with_the_ops_of_the_process(tmp_path):
    tfops.save(model(1), tmp_path)
    tf.saved_model.save(model(2), tmp_path)  # The earlier model's libraries stay behind.
    assert (tfops.restore_ops(tmp_path), answer(tmp_path)) == ({}, 222)
    shutil.rmtree(tmp_path / "assets.extra")
    assert answer(tmp_path) == 222


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("notes/mine.txt", "Cannot save to"),
        ("notes/mine.txt/model", "Cannot save to"),
        ("unknown://bucket/model", "Cannot save to.*not implemented"),
        ("", "must be a path"),
        (None, "must be a path"),
    ],
)
def test_a_bad_folder_is_refused_and_left_alone(write, tmp_path, monkeypatch, folder, message):
    mine = write("notes/mine.txt", "mine")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tfops.Error, match=message):
        tfops.save(tf.Module(), folder)
    assert (sorted(tmp_path.rglob("*")), mine.read_text()) == ([mine.parent, mine], "mine")
