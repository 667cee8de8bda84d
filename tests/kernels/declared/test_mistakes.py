"""Mistakes in a TFOPS_OP are refused, with their place, before anything is registered."""

import re

import pytest
import tensorflow as tf
from forking import run_forked
from support import names_clause, one_op

import tf_custom_ops as tfops
from tf_custom_ops.runtime.tf_private import op_definition


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        (one_op("Wrong", clauses='.Require("n > 0")'), 7, "n is no attribute"),
        (
            one_op(
                "Wrong",
                clauses='.Attr("k: int").Output("z: k * float[]")',
                parameters=", tfops::Out<float, 0> z, int k",
            ),
            7,
            "is tfops::Out<float, 0>, but z needs std::vector<tfops::Out<float, 0>>",
        ),
        (
            one_op(
                "Wrong",
                clauses='.Attr("j: int").Attr("k: int")'
                '.Input("a: j * float[n[i]]").Input("b: k * float[n[i]]")',
            ),
            7,
            "n[i] belongs to lists of the length j",
        ),
        (
            one_op(
                "Wrong", clauses='.Output("z: float[] if 1")', parameters=", tfops::Out<float, 0>"
            ),
            7,
            "but z needs std::optional<tfops::Out<float, 0>>",
        ),
        (
            one_op("Wrong", clauses='.Attr("k: int")', parameters=", Pair").replace(
                "void", "struct Pair { int a, b; }; void"
            ),
            5,
            "counting each member of a struct, the function has 4 parameters, not 3",
        ),
        (
            one_op("Wrong", clauses='.Attr("T: type = double")').replace("float[", "T["),
            5,
            "no function serves the default T = double",
        ),
        (
            one_op("Wrong", clauses='.Input("x: ragged float[n, m]")'),
            5,
            "the function has 2 parameters, not 3. The signature calls for (tfops::Context& ctx, "
            "tfops::RaggedIn<float, 2> x, tfops::Out<float, 0> y), from <tfops/ragged.h>",
        ),
        (
            one_op("Wrong", "", '.Input("w: variable float[]")', ", tfops::Out<float, 0>"),
            5,
            "its file must include <tfops/state.h>",
        ),
        (one_op("wrong"), 5, "an op's name is in CamelCase"),
        (one_op("Wrong").replace(".Cpu(Run)", ""), 5, "it has no .Cpu(function)"),
        (
            one_op("Wrong").replace("(Run)", "(Run, Run)"),
            5,
            "functions 1 and 2 of .Cpu serve the same",
        ),
        (
            one_op("Wrong", clauses='.Attr("k: int")'),
            5,
            "the function has 2 parameters, not 3. The signature calls for "
            "(tfops::Context& ctx, tfops::Out<float, 0> y, int64_t k)",
        ),
        (
            one_op("Wrong", clauses='.Attr("k: int")', parameters=", float k"),
            7,
            "parameter 3 of the function is float, but k needs int64_t",
        ),
        (one_op("Wrong").replace("float[]", "double[]"), 6, "but y needs tfops::Out<double, 0>"),
        (one_op("Wrong").replace("float[]", "float[3]"), 6, "but y needs tfops::Out<float, 1>"),
        (one_op("Wrong", "").replace("Out<", "In<"), 6, "is tfops::In<float, 0>, but y needs"),
        (
            one_op("Wrong", "", '.Output("z: float[?]")', ", tfops::Out<float, 1> z"),
            7,
            "z needs tfops::DynamicOut<float, 1>",
        ),
        (
            one_op("Wrong", "", '.Output("z: T[]")', ", tfops::Out<int, 0> z").replace(
                "float[", "T["
            ),
            7,
            "z needs tfops::Out<T, 0> with T = float",
        ),
    ],
    ids=lambda value: str(value)[-30:] if "#include" not in str(value) else "",
)
def test_a_bad_signature_is_a_load_error(write, source, line, message):
    bystander = one_op("Bystander").replace("Run", "Sound")
    path = write("wrong.cc", source + bystander)
    with pytest.raises(tfops.LoadError) as caught:
        tfops.load(path)
    assert names_clause(str(caught.value), f"{path}:{{}}: ", line, 5)
    assert message in str(caught.value)
    assert not op_definition("Wrong")
    assert not op_definition("Bystander")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        (one_op("Wrong", "y(0) = 1;"), 3, "one index for each dimension"),
        (one_op("Wrong", "ctx.Shard(9, [](int i) {});"), 3, "function of (int64_t start"),
        (one_op("Wrong", "ctx.Scratch<float>(3)(1.5);"), 3, "indices must be integers"),
        (one_op("Wrong", "tfops::Out<int, 1> s = ctx.Scratch<int>(3);"), 3, "deleted"),
        (one_op("Wrong", "tfops::In<int, 1> s = ctx.Scratch<int>(3);"), 3, "Scratch<"),
        (one_op("Wrong", "auto s = ctx.Scratch<float>(); y = s;"), 3, "deleted"),
        (one_op("Wrong", "ctx.Shard(9, [](long, long) noexcept {});"), 3, "cannot be noexcept"),
        (one_op("Wrong").replace("y) {", "y) noexcept {"), 8, "cannot be noexcept"),
        (one_op("Wrong", parameters=", float* data"), 8, "a kernel function takes tfops::In"),
        (
            one_op("Wrong", parameters=", Held").replace(
                "void", "struct Held { const int& k; }; void"
            ),
            8,
            "a struct of attributes holds plain values",
        ),
        (one_op("Wrong", parameters=", int& k"), 8, "by value or by const reference"),
        (one_op("Wrong", parameters=", tfops::In<long double, 1>"), 8, "a tensor holds"),
        (
            one_op("Wrong").replace("tfops::Context& ctx, ", ""),
            8,
            "first parameter is tfops::Context&",
        ),
        (one_op("Wrong", parameters=", tfops::Random"), 2, "Add #include <tfops/random.h>"),
        (one_op("Wrong", "return 1;").replace("void", "int"), 8, "returns void"),
    ],
    ids=lambda value: str(value)[-30:] if "#include" not in str(value) else "",
)
def test_a_bad_function_is_a_compile_error_at_the_users_line(write, source, line, message):
    path = write("wrong.cc", source)
    with pytest.raises(tfops.BuildError, match=rf"^{path}:{line}:.*{re.escape(message)}"):
        tfops.build(path)


@pytest.mark.slow
def test_a_bare_load_of_a_bad_signature_raises(write):
    path = tfops.build(write("wrong.cc", one_op("Wrong", clauses='.Require("1 +")')))
    code = """
        import sys, tensorflow as tf
        try:
            tf.load_op_library(sys.argv[1])
        except tf.errors.InvalidArgumentError as error:
            print(error.message, int(tf.add(1, 2)))
    """
    output = run_forked(code, path).stdout
    assert names_clause(output, "wrong.cc:{}: Wrong: expected a name", 7, 5)
    assert output.endswith(" 3\n")


def test_names_that_resemble_the_wrappers_own_work():
    names = ["e", "len", "type", "range", "int", "str", "match", "collections", "self", "k"]
    clauses = "".join(f'.Attr("{name}: int = 1")' for name in names)
    parameters = "".join(f", int k{n}" for n in range(len(names)))
    op = tfops.load_inline(one_op("Resembling", "y() = k0 + k8;", clauses, parameters)).resembling
    assert op(e=5) == tf.function(lambda: op(self=5))() == 6
