"""The examples with strings, random numbers, variables, state and reductions."""

import runpy

import numpy as np
import pytest
import tensorflow as tf
from support import ROOT

import tf_custom_ops as tfops

EXAMPLES = ROOT / "examples"


def wordpiece_in_python(text, pieces):
    ids = []
    for word in text.encode().split():
        found, prefix = [], b""
        while word and (ends := [n for n in range(len(word)) if prefix + word[: n + 1] in pieces]):
            found.append(pieces.index(prefix + word[: ends[-1] + 1]))
            word, prefix = word[ends[-1] + 1 :], b"##"
        ids += [pieces.index(b"[UNK]")] if word else found
    return ids


@pytest.mark.parametrize(("start", "newline"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_the_tokenizer_in_a_dataset(write, start, newline):
    rng = np.random.default_rng(0)
    pieces = "a [UNK] ab abé b ##a ##b ##é ##ba ##bab".encode().split()
    texts = ["".join(rng.choice(list("aabbé \t"), size)) for size in rng.integers(0, 30, 200)]
    file = write("vocabulary.txt", start + newline.join(pieces))
    tokenize = runpy.run_path(EXAMPLES / "wordpiece.py")["tokenizer"](file)
    dataset = tf.data.Dataset.from_tensor_slices(texts).batch(16).map(tokenize, 2)
    found = [row for batch in dataset for row in batch.to_list()]
    assert found == [wordpiece_in_python(text, pieces) for text in texts]


def test_the_tokenizers_program(capsys):
    runpy.run_path(EXAMPLES / "wordpiece.py", run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1] == "[[], [1, 16]]"


def test_weighted_sampling_has_the_frequencies_of_the_weights():
    sample = tfops.load(EXAMPLES / "weighted_sample.cc").weighted_sample
    weights = np.array([[0, 1, 3, 0, 4, 0], [5, 5, 0, 0, 0, 10]], np.float32)
    for row, indices in zip(weights, sample(weights, 100_000, seed=[1, 2])):
        frequencies = np.bincount(indices, minlength=6) / 100_000
        np.testing.assert_allclose(frequencies, row / row.sum(), rtol=0.03)
    for bad in ([0.0, 0.0], [1.0, -1.0], [np.nan, 1.0], [np.inf, 1.0], []):
        with pytest.raises(tf.errors.InvalidArgumentError, match="in row 0"):
            sample(bad)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_adam_step_is_tensorflows(dtype):
    adam_step = tfops.load(EXAMPLES / "adam.cc").adam_step
    rng = np.random.default_rng(0)
    start = rng.random((3, 7, 143)).astype(dtype)
    ours, theirs = (list(map(tf.Variable, start)) for _ in range(2))
    rates = {"beta1": 0.875, "beta2": 0.96875, "epsilon": 2.0**-10}
    for step in range(1, 4):
        gradient = rng.normal(size=start.shape[1:]).astype(dtype)
        adam_step(*ours, gradient, 0.1, step, **rates)
        numbers = {f"{name}_power": rates[name] ** step for name in ("beta1", "beta2")}
        numbers = {name: dtype(value) for name, value in {**numbers, **rates, "lr": 0.1}.items()}
        handles = dict(zip(("var", "m", "v"), (variable.handle for variable in theirs)))
        tf.raw_ops.ResourceApplyAdam(**handles, **numbers, grad=gradient)
    np.testing.assert_allclose(ours, theirs, atol=10 * np.finfo(dtype).eps)


def test_the_adam_step_trains_as_keras_does():
    keras = pytest.importorskip("keras", "3")
    example = runpy.run_path(EXAMPLES / "adam.py")
    losses = example["train"](example["FusedAdam"](0.02))
    np.testing.assert_allclose(losses, example["train"](keras.optimizers.Adam(0.02)), rtol=0.01)
    assert losses[-1] < losses[0] / 10
    tf.random.set_seed(None)


def test_the_embedding_table_grows_and_survives_a_checkpoint(tmp_path):
    embeddings = runpy.run_path(EXAMPLES / "embedding_table.py")["Embeddings"]
    rng, model, expected = np.random.default_rng(0), embeddings(3), np.zeros((50, 3), np.float32)
    seen = set()
    for step in range(6):
        keys, targets = rng.integers(0, 50, 20), rng.normal(size=(20, 3)).astype(np.float32)
        seen.update(keys)
        assert model.train(keys * 10**15, targets) == len(seen)
        np.add.at(expected, keys, (targets - expected[keys]) / 2)
        path, model = tf.train.Checkpoint(model).save(tmp_path / f"step{step}"), embeddings(3)
        tf.train.Checkpoint(model).restore(path).assert_consumed()
    np.testing.assert_allclose(model(np.arange(50) * 10**15), expected, atol=1e-6)


@pytest.mark.parametrize(
    "x",
    [np.random.default_rng(0).normal(size=(300, 400)), np.arange(71) / 10, np.ones(3), np.ones(0)],
    ids=["normal", "at the edges", "constant", "empty"],
)
def test_the_histogram_is_numpys(x):
    histogram = tfops.load(EXAMPLES / "histogram.cc").histogram
    for ours, numpys in zip(histogram(x, bins=70), np.histogram(x, bins=70)):
        np.testing.assert_array_equal(ours, numpys)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no bins fit"):
        histogram(np.append(x, np.nan))
