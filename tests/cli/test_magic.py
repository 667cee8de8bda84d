"""%%tfops, in a real IPython shell."""

import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from support import names_clause, one_op


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # The shell replaces it.
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext tf_custom_ops").raise_error()
        yield shell
        InteractiveShell.clear_instance()


def evaluate(shell, code):
    result = shell.run_cell(code)
    result.raise_error()
    return result.result


def test_a_cell_defines_its_ops_and_running_it_again_replaces_them(shell):
    evaluate(shell, f"%%tfops\n{one_op('InCell')}")
    evaluate(shell, "import tensorflow as tf; traced = tf.function(in_cell)")
    assert evaluate(shell, "float(traced())") == 1
    evaluate(shell, f"%%tfops\n{one_op('InCell', 'y() = 2;')}")
    assert evaluate(shell, "float(in_cell()), float(traced())") == (2, 2)


def test_options_reach_the_compiler_as_they_were_typed(shell):
    evaluate(shell, "text = 'a long Python variable'")
    source = one_op("WithOptions", "y() = sizeof TEXT + TFOPS_DEBUG;")
    evaluate(shell, f"""%%tfops lib --debug -D 'TEXT="{{text}}$text"'\n{source}""")
    assert evaluate(shell, "float(lib.with_options())") == len("{text}$text") + 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "source", "message"),
    [
        ("", one_op("Broken", "oops;"), ".cc:4:"),
        ("", one_op("Broken", clauses='.Require("n")'), ".cc:{}: Broken: n is no attribute"),
        ("--fast", one_op("Broken"), "unrecognized arguments: --fast"),
        ("a.b", one_op("Broken"), "cannot be the name of a variable"),
        ("-D 'open", one_op("Broken"), "No closing quotation"),
    ],
    ids=["compile", "signature", "option", "name", "quote"],
)
def test_a_mistake_fails_the_cell_without_a_traceback(shell, capsys, line, source, message):
    assert not shell.run_cell(f"%%tfops {line}\n{source}").success
    printed = "".join(capsys.readouterr())
    assert names_clause(printed, message, 8, 6)
    assert "Traceback" not in printed
    assert "broken" not in shell.user_ns
