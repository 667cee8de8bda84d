"""Gradients that a library brings along, through overrides, edits and saved models."""

import numpy as np
import pytest
import tensorflow as tf
from derivative_cases import flat, gradients
from forking import run_forked
from support import ROOT, value_and_slope

import tf_custom_ops as tfops


def power(name, expression="x(i) * x(i)", macro="TFOPS_DIFFERENTIABLE", clauses=""):
    return f"""#include <tfops/op.h>
template <class T> void F(tfops::Context&, tfops::In<T, 1> x, tfops::Out<T, 1> y) {{
  for (int64_t i = 0; i < y.size(); ++i) y(i) = {expression};
}}
TFOPS_OP("{name}").Input("x: T[n]").Output("y: T[n]"){clauses}.Cpu({macro}(F, float));
"""


NAMED = """#include <tfops/op.h>
#include <optional>
using Vector = tfops::In<float, 1>;
using Result = tfops::Out<float, 1>;
void F(tfops::Context&, Vector x, std::optional<Vector> bias, Result y, tfops::Out<bool, 1> is_on,
       float gain) {
  for (int64_t i = 0; i < y.size(); ++i) {
    is_on(i) = x(i) > 0;
    y(i) = gain * x(i) * is_on(i) + (bias ? (*bias)(i) : 0);
  }
}
TFOPS_OP("NamedRamp").Input("x: float[n]").Input("bias: optional float[n]").Output("y: float[n]")
    .Output("is_on: bool[n]").Attr("gain: float = 2").Gradient("NamedRampGrad").Cpu(F);
void G(tfops::Context&, Vector upstream, tfops::In<bool, 1> is_on, std::optional<Vector>, Result dx,
       std::optional<Result> dbias, float gain) {
  for (int64_t i = 0; i < dx.size(); ++i) {
    dx(i) = gain * upstream(i) * is_on(i);
    if (dbias) (*dbias)(i) = upstream(i);
  }
}
TFOPS_OP("NamedRampGrad").Input("upstream: float[n]").Input("is_on: bool[n]")
    .Input("bias: optional float[n]").Output("dx: float[n]")
    .Output("bias_grad: has_bias * float[n]").Attr("gain: float").Cpu(G);
"""


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "graph"])
def test_a_named_op_gets_tensors_and_attributes_by_name(wrap):
    ramp, x = tfops.load_inline(NAMED).named_ramp, np.float32([-1, 1])
    assert flat(gradients(wrap(lambda x, b: ramp(x, b, gain=3)), [x, x])).tolist() == [0, 3, 1, 1]
    assert flat(gradients(wrap(lambda x: ramp(x)), [x])).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('.Gradient("NamedRampGrad")', '.Gradient("Other")', "this library has no such op"),
        ('.Gradient("NamedRampGrad")', '.Gradient("lower")', "expected the name of an op"),
        ('"dx: ', '"slope: ', "its output slope matches nothing. .*: dx, dbias"),
        ('"upstream: ', '"y: ', "takes no output's gradient"),
        ("has_bias * float", "float", "only one of its bias_grad and NamedRamp's bias is a list"),
        ('"gain: float")', '"gian: float = 2")', "NamedRamp has no attribute gian"),
    ],
)
def test_a_named_op_that_does_not_fit_is_refused(old, new, message):
    with pytest.raises(tfops.LoadError, match=message):
        tfops.load_inline(NAMED.replace(old, new).replace("NamedRampGrad", "NamedRampBack"))


def test_an_op_has_one_gradient():
    with pytest.raises(tfops.LoadError, match="it has two gradients"):
        tfops.load_inline(power("Twofold", clauses='.Gradient("Twofold")'))


def test_a_name_whose_gradient_tensorflow_would_hide_is_refused():
    with pytest.raises(tfops.LoadError, match="an entry for the gradient of an op named Queue"):
        tfops.load_inline(power("Queue"))


def slope_of(function):
    return lambda x: gradients(function, [x])[0]


@pytest.mark.slow
def test_edits_change_the_gradient_until_python_overrides_it(write):
    source, x = write("edited.cc", power("Edited", macro="TFOPS_TYPES")), tf.constant([1.0])
    edited = tfops.load(source).edited
    traced = tf.function(slope_of(edited), autograph=False)

    def slopes_after(*arguments, **options):
        source.write_text(power("Edited", *arguments, **options))
        function = tfops.load(source).edited
        return value_and_slope(function)[1], float(traced(x)[0])

    assert slopes_after() == (2, 2)
    assert slopes_after("5 * x(i)") == (5, 5)
    with pytest.raises(LookupError):
        slopes_after("6 * x(i)", "TFOPS_TYPES")
    assert slopes_after("7 * x(i)") == (7, 7)
    tfops.gradient(edited)(lambda op, dy: -dy)
    assert (value_and_slope(edited), float(traced(x)[0])) == ((7, -1), -1)
    assert slopes_after("8 * x(i)") == (-1, -1)


def test_two_versions_each_have_their_own(write):
    first = tfops.load_inline(power("Versioned"))
    second = tfops.load_inline(power("Versioned", "3 * x(i)"), defines={"OTHER": 1})
    assert [value_and_slope(lib.versioned)[1] for lib in (first, second)] == [2, 3]


TRAIN = """
    import sys, tensorflow as tf, tf_custom_ops as tfops

    model = tfops.restore(sys.argv[1])
    def slope():
        with tf.GradientTape() as tape:
            y = model.run()
        return float(tape.gradient(y, model.x)[0])
    try:
        print(slope())
    except LookupError as error:
        print("saved with a Python gradient" in f"{error} {error.__context__}")
        (lib,) = tfops.restore_ops(sys.argv[1]).values()
        tfops.gradient(lib.kept_overridden)(lambda op, dy: -dy)
        print(slope())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "expected"),
    [("derived", "6.0"), ("compiled", "6.0"), ("named", "2.0"), ("overridden", "True -1.0")],
)
def test_a_restored_model_trains_as_it_did(kind, expected, tmp_path, no_compiler, request):
    if kind == "named":
        ramp = tfops.load_inline(NAMED).named_ramp
        function = lambda x: ramp(x).y  # noqa: E731
    elif kind == "overridden":
        function = tfops.load_inline(power("KeptOverridden")).kept_overridden
        tfops.gradient(function)(lambda op, dy: -dy)
    else:
        function = tfops.load_inline(power("Kept")).kept
    if kind == "compiled":
        request.getfixturevalue("bridge")
    model = tf.Module()
    model.x = tf.Variable([3.0])
    model.run = tf.function(lambda: function(model.x), [], jit_compile=kind == "compiled")
    tfops.save(model, tmp_path / "model")
    output = run_forked(TRAIN, tmp_path / "model", cwd=ROOT / "tests", **no_compiler).stdout
    assert output.split() == expected.split()
