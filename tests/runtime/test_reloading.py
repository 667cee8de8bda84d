"""Edits in a running process."""

import functools
import threading

import pytest
import tensorflow as tf
from forking import run_forked
from support import one_op, scaling

import tf_custom_ops as tfops
from tf_custom_ops.runtime import reloading

SCALE = """#include <tfops/op.h>
template <class T>
void Run(tfops::Context&, tfops::In<T, 1> x, tfops::Out<T, 1> y PARAMETERS) {
  for (int64_t i = 0; i < y.size(); ++i) y(i) = x(0) * FACTOR;
}
TFOPS_OP("NAME").Doc("Times FACTOR.").Input("x: T[n]").Output("y: T[SIZE]") ATTRIBUTES
    .Cpu(TFOPS_TYPES(Run, float, double));
"""


@pytest.fixture
def edit(write, request):
    """Saves and loads a version of one TFOPS_OP file. Returns the op's function and library."""
    name = "Edited" + "".join(filter(str.isalnum, request.node.name.title()))

    def load(factor, size="n", attribute=None, **options):
        words = {"NAME": name, "FACTOR": factor, "SIZE": size}
        words["PARAMETERS"] = f", int {attribute}" if attribute else ""
        words["ATTRIBUTES"] = f'.Attr("{attribute}: int")' if attribute else ""
        text = SCALE
        for word, value in words.items():
            text = text.replace(word, str(value))
        load.library = tfops.load(write("op.cc", text), **options)
        return next(f for key, f in vars(load.library).items() if key.startswith("edited"))

    load.name = name
    return load


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_edit_runs_eagerly_and_in_earlier_traces(edit):
    first = edit(2)
    x = tf.constant([1.0])
    traced = tf.function(first).get_concrete_function(x)
    folded = tf.function(lambda: first([1.0]))
    nested = tf.function(lambda x: tf.cond(x[0] > 0, lambda: traced(x), lambda: x))
    mapped = tf.data.Dataset.from_tensors(x).map(first)
    for factor in (2, 3, 4):
        latest = edit(factor)
        results = [latest(x), first(x), traced(x), folded(), nested(x), next(iter(mapped))]
        assert [y.numpy().item() for y in results] == [factor] * 6
        assert latest(tf.constant([1.0], tf.float64)) == factor
        assert f"Times {factor}." in latest.__doc__
        assert edit.library.op_names == (edit.name,)


def test_a_hand_written_op_reloads_with_its_shape_function(load_kernel):
    first = load_kernel("HandEdited", 1).hand_edited
    traced = tf.function(first)
    assert traced() == 1
    assert (load_kernel("HandEdited", 2).hand_edited(), first(), traced()) == (2, 2, 2)
    for length in (3, 4):
        load_kernel("HandEdited", 5, length=length)
        assert tf.function(lambda: first()).get_concrete_function().output_shapes == [length]
        assert first().numpy().tolist() == [5] * length


def test_the_order_of_dtypes_is_no_part_of_the_interface():
    for types in ("float, double", "double, float"):
        text = SCALE.replace("NAME", "Reordered").replace("float, double", types)
        words = {"PARAMETERS": "", "ATTRIBUTES": "", "FACTOR": 1}
        assert tfops.load_inline(text.replace("SIZE", "n"), defines=words).op_names == (
            "Reordered",
        )


def test_a_changed_shape_is_inferred_anew(edit):
    edit(1)
    op = edit(1, size="3 * n")
    assert tf.function(op).get_concrete_function(tf.TensorSpec([2])).output_shapes == [6]
    assert edit.library.op_names == (edit.name,)


def test_undoing_an_edit_goes_back(edit):
    factors = [1, 2, 1, 2, 2, 1]
    assert [edit(factor)([1.0]).numpy().item() for factor in factors] == factors
    unchanged = edit.library
    edit(1)
    assert edit.library is unchanged


def test_a_replaced_file_runs_its_own_code_beside_the_edit(edit):
    edit(1)
    old = edit.library.path
    latest = edit(2)
    assert (getattr(tfops.load_library(old), edit.name)(x=[1.0]), latest([1.0])) == (1, 2)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_changed_interface_keeps_the_python_name(edit):
    first = edit(2)
    second = edit("k", attribute="k")
    assert (second([1.0], k=5), first([1.0])) == (5, 2)
    assert getattr(edit.library, edit.name)(x=[1.0], k=6) == 6

    traced = tf.function(lambda: second([1.0], k=5))
    assert traced() == 5
    edit("-k", attribute="k")
    assert traced() == -5
    assert edit("m", attribute="m")([1.0], m=7) == 7

    assert (edit(3)([1.0]), first([1.0]), traced()) == (3, 3, -5)
    assert edit.library.op_names == (edit.name,)


def test_a_hand_written_interface_can_change_too(load_kernel):
    load_kernel("My>ROIChanged", 1)
    library = load_kernel("My>ROIChanged", 2, output="renamed: int32")
    assert (library.my_roi_changed(), library.My_ROIChanged()) == (2, 2)


def test_a_removed_kernel_stops_running(load_kernel):
    op = load_kernel("Thinned", 1, labels=["", "spare"]).thinned
    load_kernel("Thinned", 2, labels=["spare"])
    with pytest.raises(tf.errors.NotFoundError, match="CPU kernel for the op Thinned was removed"):
        op()
    load_kernel("Thinned", 3)
    assert op() == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        ({"factor": "oops"}, tfops.BuildError),
        ({"factor": "[] { int Missing(); return Missing(); }()"}, tfops.BuildError),
        ({"factor": 5, "size": "typo"}, tfops.LoadError),
    ],
)
def test_a_failed_rebuild_leaves_the_last_version(edit, mistake, error):
    edit(1)
    op = edit(2)
    with pytest.raises(error):
        edit(**mistake)
    assert op([1.0]) == 2
    assert edit(3)([1.0]) == 3


def test_what_cannot_be_registered_twice_asks_for_a_restart(load_kernel):
    op = load_kernel("OnlyOnce", 1, once=True).only_once
    with pytest.raises(tfops.LoadError, match=r"(?s)needs a restart.*Duplicated gradient"):
        load_kernel("OnlyOnce", 2, once=True)
    assert op() == 1


def test_ops_and_sources_come_and_go(write):
    main, more = (
        write("a.cc", one_op("Stays")),
        write("b.cc", one_op("Joins").replace("Run", "More")),
    )
    tfops.load(main)
    both = tfops.load([main, more])
    assert both.op_names == ("Joins", "Stays")
    main.write_text(one_op("Stays", "y() = 2;"))
    assert (tfops.load(main).op_names, both.stays(), both.joins()) == (("Stays",), 2, 1)


def test_inline_text_reloads():
    answers = [tfops.load_inline(one_op("Typed", f"y() = {n};")).typed() for n in (1, 2, 1)]
    assert answers == [1, 2, 1]


def gradient_of(op, **attributes):
    x = tf.constant([1.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = op(x, **attributes)
    return tape.gradient(y, x).numpy().item()


def test_gradients_stay_and_can_be_registered_again(edit):
    op = edit(2)
    tfops.gradient(op)(lambda _, dy: {"x": op(dy)})
    assert gradient_of(edit(3)) == 3
    tfops.gradient(edit(4))(lambda _, dy: {"x": 40 * dy})
    assert gradient_of(op) == 40

    changed = edit("k", attribute="k")
    assert gradient_of(changed, k=5) == 40
    tfops.gradient(edit.name)(lambda op, dy: {"x": op.get_attr("k") * dy})
    assert (gradient_of(changed, k=5), gradient_of(edit(4))) == (5, 40)


def test_tensorflows_own_kind_of_gradient_follows_a_changed_interface(edit):
    edit(2)
    tf.RegisterGradient(edit.name)(lambda _, dy: 9 * dy)
    assert gradient_of(edit("k", attribute="k"), k=5) == 9


def value_and_slope(op, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = op(x)
    return tf.concat([y, tape.gradient(y, x)], 0)


def test_no_trace_pairs_the_new_code_with_the_old_gradient(edit):
    x, op = tf.constant([1.0]), edit(2)
    tfops.gradient(op)(lambda _, dy: 2 * dy)
    inside = tf.function(lambda x: value_and_slope(op, x), autograph=False)
    forward = tf.function(lambda x: op(x), autograph=False)
    concrete = forward.get_concrete_function(x)
    outer = tf.function(lambda x: concrete(x), autograph=False).get_concrete_function(x)
    nested = tf.function(lambda x: inside(x), autograph=False)
    held = inside.get_concrete_function(x)
    runs = [inside, nested, *(functools.partial(value_and_slope, f) for f in (forward, outer))]
    assert [run(x).numpy().tolist() for run in runs] == [[2, 2]] * 4

    tfops.gradient(edit(3))(lambda _, dy: 3 * dy)
    assert [run(x).numpy().tolist() for run in runs] == [[3, 3]] * 4
    with pytest.raises(tfops.Error, match="may hold its old gradient"):
        held(x)


def test_an_edit_traces_only_the_functions_that_use_the_op_again(edit):
    op, traces = edit(1), []
    uses = tf.function(lambda: (traces.append("uses"), op([1.0]))[1], autograph=False)
    other = tf.function(lambda: (traces.append("other"), tf.ones([]))[1], autograph=False)
    for factor in (1, 2, 2):
        edit(factor)
        assert (uses(), other()) == (factor, 1)
    assert traces == ["uses", "other", "uses"]


def test_xla_forgets_what_it_computed_from_constants(edit, bridge):
    op = edit(2)
    compiled = tf.function(lambda x: x * op(tf.constant([1.0])), jit_compile=True)
    held = compiled.get_concrete_function(tf.TensorSpec([1]))
    assert compiled(tf.ones([1])) == 2
    edit(3)
    assert compiled(tf.ones([1])) == 3
    with pytest.raises(tfops.Error, match="results that XLA computed with the old code"):
        held(tf.ones([1]))


def test_a_gradient_op_with_a_changed_interface_is_never_taken_from_the_old_library(write):
    def load(factor, attribute=""):
        gradient = scaling("PairedGrad", factor, attribute).replace("Run", "Back")
        return tfops.load(write("pair.cc", scaling("Paired", factor) + gradient))

    first = load(2)
    tfops.gradient(first.paired)(lambda _, dy: first.paired_grad(dy))
    second = load(3, "k")
    assert first.paired([1.0]) == 3
    with pytest.raises(tfops.Error, match="calls PairedGrad from another version"):
        gradient_of(second.paired)
    tfops.gradient(first.paired)(lambda _, dy: second.paired_grad(dy, k=0))
    assert (gradient_of(first.paired), gradient_of(second.paired)) == (3, 3)


@pytest.mark.slow
def test_a_model_saved_after_a_reload_is_ordinary(edit, tmp_path):
    edit(2)
    module = tf.Module()
    module.call = tf.function(edit(3), input_signature=[tf.TensorSpec([1])])
    tf.saved_model.save(module, tmp_path / "model")
    code = """
        import sys, tensorflow as tf
        tf.load_op_library(sys.argv[1])
        print(tf.saved_model.load(sys.argv[2]).call([2.0]).numpy())
    """
    assert run_forked(code, edit.library.path, tmp_path / "model").stdout == "[6.]\n"


def test_a_function_that_is_still_running_does_not_keep_the_old_code(edit):
    op, has_begun, may_end = edit(1), threading.Event(), threading.Event()

    def pause(wanted):
        if wanted:
            has_begun.set()
            may_end.wait(60)

    @tf.function(autograph=False)
    def traced(x, pauses):
        tf.numpy_function(pause, [pauses], [])
        return op(x)

    x = tf.constant([1.0])
    thread = threading.Thread(target=traced, args=(x, tf.constant(True)))
    thread.start()
    try:
        assert has_begun.wait(60)
        edit(2)
        assert traced(x, tf.constant(False)) == 2
    finally:
        may_end.set()
        thread.join()


@pytest.mark.slow
@pytest.mark.parametrize("patience", [10, 0.05])
def test_nor_does_an_eager_call_that_is_still_running(edit, monkeypatch, patience):
    monkeypatch.setattr(reloading, "_MAX_WAIT_SECONDS", patience)
    edit = functools.partial(edit, cflags=["-include", "unistd.h"])
    op = edit("(x(0) < 0 ? sleep(4) + 1 : 1)")
    edit(2)  # The next edit is then in the cache, and comes while the call is running.
    edit("(x(0) < 0 ? sleep(4) + 1 : 1)")
    assert op(tf.constant([1.0])) == 1
    thread = threading.Thread(target=op, args=[tf.constant([-1.0])])
    thread.start()
    try:
        assert (edit(2)(tf.constant([1.0])), op(tf.constant([1.0]))) == (2, 2)
    finally:
        thread.join()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("count", [10, pytest.param(100, marks=pytest.mark.exhaustive)])
def test_many_reloads_while_another_thread_calls(edit, count):
    op = edit(0)
    traced = tf.function(lambda x: op(x))
    x, seen, finished = tf.constant([1.0]), [], threading.Event()

    def call():
        while not finished.wait(0.002):
            try:
                seen.extend(f(x).numpy().item() for f in (op, traced))
            except Exception as error:
                seen.append(error)

    thread = threading.Thread(target=call)
    thread.start()
    try:
        for version in range(1, count + 1):
            assert (edit(version)(x), traced(x)) == (version, version)
    finally:
        finished.set()
        thread.join()
    assert set(seen) <= set(range(count + 1))
    assert len(set(seen)) > count / 2


@pytest.mark.parametrize("by_name", [False, True], ids=["tfops.gradient", "tf.RegisterGradient"])
def test_a_tape_from_before_a_reload_is_refused(edit, by_name):
    x, op = tf.constant([1.0]), edit(2)
    (tf.RegisterGradient if by_name else tfops.gradient)(edit.name)(lambda _, dy: op(dy))
    forwards = [op, tf.function(lambda x: op(x), autograph=False)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        before, unrelated = [f(x) for f in forwards], tf.function(tf.negative)(x)
        edit(3)
        after = [f(x) for f in forwards]
        losses = [y + 1 for y in before]
    for target in [*before, *losses]:
        with pytest.raises(tfops.Error, match=f"recorded before {edit.name} was reloaded"):
            tape.gradient(target, x)
    assert [tape.gradient(y, x) for y in [*after, unrelated]] == [3, 3, -1]


def test_so_is_one_whose_custom_gradient_calls_the_reloaded_op(edit):
    x, op = tf.constant([1.0]), edit(2)
    forward = tf.custom_gradient(lambda x: (op(x), lambda dy: op(dy)))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        before, unrelated = forward(x), 5 * x
    edit(3)
    with pytest.raises(tfops.Error, match=f"recorded before {edit.name} was reloaded"):
        tape.gradient(before, x)
    assert (tape.gradient(unrelated, x), gradient_of(forward)) == (5, 3)
