"""Objects that are made once for a kernel, and objects that a tfops.State holds."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from forking import run_forked
from support import FIXTURES

import tf_custom_ops as tfops

WORDS = ["one", "\0b", "one", "seventeen"]
DIARY = b"seventeen \0b 1 one 0 2 seventeen 3 2 3 9 1 0 1 1 1 4 2 1 3 115"


def test_an_object_is_made_once_for_its_attributes(varied):
    first, again = (varied.made_once([[1.0] * n], sizes=[1, 2, 3]).numpy() for n in (1, 2))
    assert first.tolist() == again.tolist() == [first[0], 7, 5, 1]
    other = varied.made_once([[1.0]], label="abcdefg" * 9, after="")
    assert other.numpy().tolist() == [first[0] + 1, 7, 64, 0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="MadeOnce: the label is empty"):
        varied.made_once([[1.0]], label="")


def test_calls_share_a_state_in_order(stateful):
    counter, other = tfops.State(), tfops.State()
    thrice = tf.function(lambda: [stateful.count_up(counter) for _ in range(3)][::2])
    assert [int(n) for n in thrice() + thrice()] == [1, 3, 4, 6]
    dataset = tf.data.Dataset.range(2).map(lambda _: stateful.count_up(counter))
    assert list(dataset.as_numpy_iterator()) == [7, 8]
    assert stateful.count_up(other) == 1
    counter.reset()
    assert stateful.count_up(counter) == 1


def test_a_state_is_locked_also_against_saving(stateful):
    counter = tfops.State()

    def work(number):
        counts = [int(stateful.count_up(counter)) for _ in range(200)]
        return [counter.to_bytes() for _ in range(200)] if number == 0 else counts

    with ThreadPoolExecutor(4) as pool:
        counts = [n for part in list(pool.map(work, range(4), timeout=60))[1:] for n in part]
    assert len(set(counts)) == 600 and stateful.count_up(counter) == 801


def test_a_loop_that_uses_a_state_can_be_differentiated(stateful):
    def factorial_times(x):
        for _ in tf.range(3):
            stateful.count_up(counter)
            x *= stateful.peek_at_count(counter)
        return x

    counter, x = tfops.State(), tf.Variable(2.0)
    with tf.GradientTape() as tape:
        y = tf.function(factorial_times)(tf.identity(x))
    assert y == 12 and tape.gradient(y, x) == 6


@pytest.fixture
def diary(stateful):
    state = tfops.State()
    stateful.note(state, WORDS)
    return state


def test_use_and_saving_copy_nothing(stateful, diary, tmp_path):
    tf.train.Checkpoint(diary).save(tmp_path / "diary")
    stateful.note(diary, tf.constant([], tf.string))
    assert [part.numpy() for part in stateful.read_diary(diary)] == [DIARY, 0]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_every_member_and_is_independent(stateful, diary, duplicate):
    other = duplicate(duplicate(diary))
    stateful.note(diary, ["more"])
    assert [part.numpy() for part in stateful.read_diary(other)] == [DIARY, 1]


def test_a_value_that_was_read_never_changes(stateful, diary):
    other, earlier = tfops.State(), diary.variable.read_value()
    stateful.note(diary, ["more"])
    other.variable.assign(earlier)
    assert stateful.read_diary(other).text == DIARY
    stateful.note(other, ["less"])
    diary.variable.assign(earlier)
    assert stateful.read_diary(diary).text == DIARY


def test_a_checkpoint_keeps_a_state_even_if_it_is_not_used_in_between(stateful, diary, tmp_path):
    middle, last = tfops.State(), tf.Module()
    path = tf.train.Checkpoint(diary=diary, unused=tfops.State()).save(tmp_path / "first")
    tf.train.Checkpoint(diary=middle, unused=tfops.State()).restore(path).assert_consumed()
    tf.train.Checkpoint(last).restore(tf.train.Checkpoint(diary=middle).save(tmp_path / "second"))
    last.diary = tfops.State()
    assert stateful.read_diary(last.diary).text == DIARY


def test_a_stored_checkpoint_opens(stateful):
    diary = tfops.State()
    tf.train.Checkpoint(diary=diary).read(FIXTURES / "state_format_1" / "diary").assert_consumed()
    assert stateful.read_diary(diary).text == DIARY


def test_keras_files_and_saved_models_keep_the_state_of_a_layer(stateful, tmp_path):
    keras = pytest.importorskip("keras", "3")

    class Counting(keras.layers.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            self.counter = tfops.State()

        def call(self, x):
            return x * tf.cast(stateful.count_up(self.counter), x.dtype)

    model = keras.Sequential([keras.Input([1]), Counting()])
    assert [float(model.predict(tf.ones([1, 1]), verbose=0)[0, 0]) for _ in range(2)] == [1, 2]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Counting": Counting})
    assert loaded(tf.ones([1, 1])) == 3
    tfops.save(loaded, tmp_path / "saved")
    assert tf.saved_model.load(tmp_path / "saved").serve(tf.ones([1, 1])) == 4


def test_a_state_inside_a_layers_module_is_kept_or_refused(stateful, tmp_path):
    keras = pytest.importorskip("keras", "3")

    class Holding(keras.layers.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            self.parts = [tf.Module()]
            self.parts[0].counters = {"a": tfops.State(), "b": tfops.State()}

        def call(self, x):
            return x

    model = keras.Sequential([keras.Input([1]), Holding()])
    stateful.count_up(model.layers[0].parts[0].counters["b"])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Holding": Holding})
    assert [*map(stateful.count_up, loaded.layers[0].parts[0].counters.values())] == [1, 2]
    with pytest.raises(tfops.Error, match=r"would lose its tfops\.State"):
        model.save(tmp_path / "model.h5")
    assert not (tmp_path / "model.h5").exists()
    keras.Sequential([keras.Input([1]), keras.layers.Dense(1)]).save(tmp_path / "plain.h5")


def test_a_state_of_another_class_is_refused_and_kept(stateful, diary):
    counter = tfops.State()
    stateful.count_up(counter)
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds a Diary, and not a Counter"):
        stateful.count_up(diary)
    with pytest.raises(tf.errors.InvalidArgumentError, match="with other members than Serialize"):
        stateful.count_wide(counter)
    assert stateful.count_up(counter) == 2 and stateful.read_diary(diary).text == DIARY


def test_a_failure_to_save_is_reported(stateful):
    counter = tfops.State()
    stateful.count_wide(counter)
    assert counter.to_bytes()
    stateful.count_wide(counter)
    with pytest.raises(tfops.Error, match="Serialize method threw"):
        counter.to_bytes()


def test_what_is_no_state_is_refused(stateful):
    with pytest.raises(TypeError, match=r"counter must be a tfops.State\(\), not ResourceVariable"):
        stateful.count_up(tf.Variable(1))
    with pytest.raises(tfops.Error, match="damaged"):
        tfops.State.from_bytes(b"text")
    for value in [tf.constant(1), tf.raw_ops.OptionalFromValue(components=[tf.constant(1)])]:
        variable = tf.Variable(value)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"tfops\.State"):
            stateful.CountUp(counter=variable.handle)


def test_damaged_members_are_refused_or_read_safely(stateful, diary):
    data = diary.to_bytes()
    refused = 0
    for at in range(data.index(b"Diary") + 5, len(data)):
        damaged = data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :]
        try:
            stateful.note(tfops.State.from_bytes(damaged), ["more"])
        except (tfops.Error, tf.errors.InvalidArgumentError):
            refused += 1
    assert refused > 100


@pytest.mark.slow
def test_a_state_outlives_edits_and_processes(write, tmp_path):
    source = """#include <tfops/state.h>
        struct Total {
          PADDING
          int64_t sum = 0;
          void Serialize(tfops::Archive& archive) { archive(sum); }
        };
        void Add(tfops::Context&, tfops::State<Total> total, tfops::InOut<int32_t, 0> calls,
                 tfops::Out<int64_t, 0> y) { y() = total->sum += STEP; ++calls(); }
        TFOPS_OP("AddUp").Input("total: state Total").Input("calls: variable int32[]")
            .Output("y: int64[]").Cpu(Add);
    """
    write("first.cc", source.replace("PADDING", "").replace("STEP", "1"))
    write("second.cc", source.replace("PADDING", "char moves_sum[24];").replace("STEP", "10"))
    saving = """
        import shutil, tensorflow as tf, tf_custom_ops as tfops
        model = tf.Module()
        model.total, model.calls = tfops.State(), tf.Variable(0)
        model.step = tf.function(lambda: lib.add_up(model.total, model.calls), input_signature=[])
        for version in ("first.cc", "second.cc"):
            lib = tfops.load(shutil.copy(version, "op.cc"))
            print(int(model.step()))
        tfops.save(model, "saved")
        print(lib.path)
    """
    *sums, library = run_forked(saving, cwd=tmp_path).stdout.split()
    assert sums == ["1", "11"]
    restoring = """
        import tf_custom_ops as tfops
        model, (lib,) = tfops.restore("saved"), tfops.restore_ops("saved").values()
        print(int(model.step()), int(lib.add_up(model.total, model.calls)), int(model.calls))
    """
    assert run_forked(restoring, cwd=tmp_path).stdout.split() == ["21", "31", "4"]
    without_the_package = """
        import sys, tensorflow as tf
        tf.load_op_library(sys.argv[1])
        model = tf.saved_model.load("saved")
        print(int(model.step()))
    """
    assert run_forked(without_the_package, library, cwd=tmp_path).stdout.split() == ["21"]
