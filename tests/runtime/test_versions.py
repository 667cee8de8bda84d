"""Several versions of one op, side by side in one process."""

import pytest
import tensorflow as tf
from support import one_op, scaling, value_and_slope

import tf_custom_ops as tfops
from tf_custom_ops.builder import markers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = tf.constant([1.0])


def test_other_defines_or_flags_give_other_ops(write):
    source = write("a.cc", scaling("Varied", "GAIN"))
    libraries = [tfops.load(source, defines={"GAIN": 2}), tfops.load(source, cflags="-DGAIN=3")]
    for library in libraries:
        tfops.gradient(library.varied)(lambda _, dy, library=library: library.varied(dy))
    assert [value_and_slope(library.varied) for library in libraries] == [(2, 2), (3, 3)]
    both = tf.function(lambda x: [library.Varied(x=x) for library in libraries])
    assert [float(y[0]) for y in both(X)] == [2, 3]
    assert tfops.load(source, cflags="-DGAIN=3") is libraries[1]

    source.write_text(scaling("Varied", "10 * GAIN"))
    tfops.load(source, cflags="-DGAIN=3")
    assert [value_and_slope(library.varied) for library in libraries] == [(2, 2), (30, 30)]


def test_a_gradient_keeps_its_library_when_the_variable_moves_on(write):
    gradient = scaling("LoopedGrad", "GAIN").replace("Run", "Back")
    source, ops = write("a.cc", scaling("Looped", "GAIN") + gradient), []
    for gain in (2, 3, 4):
        library = tfops.load(source, defines={"GAIN": gain})
        ops.append(library.looped)
        if gain < 4:
            tfops.gradient(ops[-1])(lambda _, dy: library.looped_grad(dy))  # noqa: B023
    assert [value_and_slope(op) for op in ops[:2]] == [(2, 2), (3, 3)]
    with pytest.raises(LookupError, match="This version of Looped has no gradient"):
        value_and_slope(ops[2])
    tfops.gradient(ops[2])(lambda _, dy, other=ops[0]: other(other(dy)))  # This one means another.
    assert value_and_slope(ops[2]) == (4, 4)


def test_an_unrelated_source_with_the_same_name_changes_nothing(write):
    texts = [one_op("Unrelated", f"y() = {number};") for number in range(4)]
    libraries = [tfops.load(write("a.cc", texts[0])), tfops.load(write("b.cc", texts[1]))]
    libraries.append(tfops.load_inline(texts[2]))
    libraries.append(tfops.load_library(tfops.build(write("c.cc", texts[3]))))
    assert [float(library.unrelated()) for library in libraries] == [0, 1, 2, 3]


def test_a_copy_of_the_sources_is_edited_on_its_own(write):
    first, second = (tfops.load(write(f"{n}/a.cc", one_op("Copied"))) for n in ("one", "two"))
    tfops.load(write("two/a.cc", one_op("Copied", "y() = 2;")))
    assert (first.copied(), second.copied()) == (1, 2)


def test_hand_written_kernels_that_share_a_source_stay_apart(load_kernel):
    first, second = load_kernel("Filter", 1, length=2), load_kernel("Filter", 5, length=3, file="b")
    assert vars(first).keys() == vars(second).keys()  # Python reserves the name filter.
    assert [lib.Filter().numpy().tolist() for lib in (first, second)] == [[1, 1], [5, 5, 5]]
    assert tf.function(lambda: second.Filter()).get_concrete_function().output_shapes == [3]


def test_a_name_that_a_bare_load_has_taken(build_op):
    first = tf.load_op_library(str(build_op("TakenBare", value=1)))
    second = tfops.load_library(build_op("Innocent TakenBare", value=2))
    assert (first.taken_bare(), second.taken_bare(), second.innocent()) == (1, 2, 2)


def test_what_tensorflow_accepts_only_once_is_refused_before_any_damage(load_kernel):
    first = load_kernel("Singular", 1, once=True)
    with pytest.raises(tfops.LoadError, match=r"(?s)already registered by.*Duplicated gradient"):
        load_kernel("Singular", 2, once=True, file="b")
    assert first.singular() == 1


def test_a_kernel_that_reads_its_ops_name_is_not_renamed(write):
    prelude = 'const char* type_string(); inline bool IsMax() { return type_string() == "Max"; }'
    source = write("a.cc", scaling("SelfAware", "GAIN", prelude=prelude))
    assert tfops.load(source, defines={"GAIN": 2}, cflags="-w").self_aware(X) == 2
    with pytest.raises(tfops.LoadError, match=r"looks at type_string\(\)"):
        tfops.load(source, defines={"GAIN": 3}, cflags="-w")


@pytest.mark.parametrize(
    ("code", "reads"),
    [
        ('is_max_ = type_string() == "Max";', True),
        ('if (c->def().op() != "Max") return;', True),
        ("const auto& name = type_string();", True),
        ('OP_REQUIRES(c, "Max" == type_string(), errors::Internal("no"));', True),
        ('OP_REQUIRES(c, n == 2, errors::InvalidArgument(type_string(), " needs 2"));', False),
        ('c->resource_manager()->LookupOrCreate<Table>("mine", "table", &t, make);', True),
        ("c->resource_manager()->LookupOrCreate<Table>(container, name, &t, make);", False),
        ("VLOG(1) << type_string();", False),
    ],
)
def test_only_a_name_that_decides_something_counts(code, reads):
    assert markers._depends_on_names(code) == reads


def test_a_name_alone_never_picks_one_of_several_gradients(write):
    source = write("a.cc", scaling("Ambiguous", "GAIN"))
    first, _ = (tfops.load(source, defines={"GAIN": gain}) for gain in (2, 3))
    with pytest.raises(tfops.Error, match="2 different ops named Ambiguous"):
        tfops.gradient("Ambiguous")
    tf.RegisterGradient("Ambiguous")(lambda _, dy: 3 * dy)
    with pytest.raises(tfops.Error, match="may be another one's gradient"):
        value_and_slope(first.ambiguous)


@pytest.mark.slow
def test_a_debug_build_has_the_gradient_of_the_plain_one(write):
    source = write("a.cc", scaling("Debugged", 2))
    tfops.load(source)
    tfops.gradient("Debugged")(lambda _, dy: 2 * dy)
    assert value_and_slope(tfops.load(source, debug=True).debugged) == (2, 2)


@pytest.mark.slow
def test_each_version_is_checked_with_its_own_code_and_gradient(write):
    source = write("a.cc", scaling("CheckedTwice", "GAIN"))
    ops = [tfops.load(source, defines={"GAIN": gain}).checked_twice for gain in (2, 3)]
    for op in ops:
        tfops.gradient(op)(lambda _, dy: 2 * dy)
    tfops.check(lambda x: ops[0](x) + tf.stop_gradient(0 * ops[1](x)), X, checks="gradient")
    with pytest.raises(tfops.CheckError, match="CheckedTwice") as caught:
        tfops.check(ops[1], X, checks="gradient")
    (finding,) = caught.value.report.findings
    assert (finding.expected, finding.actual) == pytest.approx((3, 2), rel=1e-3)
    assert "Version" not in str(caught.value)


def test_each_version_runs_under_xla(write, bridge):
    source = write("a.cc", scaling("CompiledTwice", "GAIN"))
    ops = [tfops.load(source, defines={"GAIN": gain}).compiled_twice for gain in (2, 3)]
    both = tf.function(lambda x: tf.concat([op(x) for op in ops], 0), jit_compile=True)
    assert both(X).numpy().tolist() == [2, 3]
