"""Tokenizes sentences with wordpiece.cc inside a tf.data pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

import tf_custom_ops as tfops

VOCABULARY = Path(__file__).with_name("wordpiece_vocabulary.txt")


def tokenizer(vocabulary_file: Path) -> Callable[[tf.Tensor], tf.RaggedTensor]:
    """The file's text becomes an attribute, so a saved model does not need the file."""
    wordpiece = tfops.load(Path(__file__).with_suffix(".cc")).wordpiece
    return functools.partial(wordpiece, vocabulary=vocabulary_file.read_text("utf-8-sig"))


def main() -> None:
    sentences = ["the tokenizer runs fast", "unbelievable custom ops", "", "a café"]
    for ids in tf.data.Dataset.from_tensor_slices(sentences).batch(2).map(tokenizer(VOCABULARY)):
        print(ids.to_list())


if __name__ == "__main__":
    main()
