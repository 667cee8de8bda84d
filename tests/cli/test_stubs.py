import ast
import re
import sys

import pytest
from support import FIXTURES, one_op, run

from tf_custom_ops.cli import main
from tf_custom_ops.runtime.stubs import stub_text


def test_a_stub_has_each_function_with_its_docstring(declared, capsys):
    assert main(["stubs", str(declared.path)]) == 0
    text = capsys.readouterr().out
    functions = {
        node.name: node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)
    }
    assert functions.keys() == {name for name, value in vars(declared).items() if callable(value)}
    assert 'a backslash \\N, "" "quotes"' in ast.get_docstring(functions["declared_affine"])
    assert "    size: _abc.Sequence[int] = ...,\n" in text


def test_a_stub_joins_a_ragged_output_except_in_the_raw_form(varied):
    text = stub_text(varied)
    ast.parse(text)
    assert "    x: _tf.RaggedTensor | _TensorLike,\n" in text
    assert "    letters: _tf.RaggedTensor\n    codes: _tf.RaggedTensor\n" in text
    assert "    letters: _tf.Tensor\n    letters_splits: _tf.Tensor\n" in text


def test_the_output_never_replaces_a_source(write, capsys):
    source = write("a.cc", "// kept")
    assert main(["stubs", str(source), "-o", str(source)]) == 1
    assert source.read_text() == "// kept"


@pytest.mark.slow
def test_mypy_accepts_right_calls_and_refuses_wrong_ones(declared, sample_ops, write, tmp_path):
    shadowing = write("int.cc", one_op("Int", clauses='.Attr("k: int")', parameters=", int k"))
    sources = {"a": FIXTURES / "declared_ops.cc", "b": sample_ops.path, "c": shadowing}
    for module, source in sources.items():
        assert main(["stubs", str(source), "-o", str(tmp_path / f"{module}.pyi")]) == 0
    lines = [
        "import a, b, c",
        "print(a.declared_affine([[1.0]], [1.0], 0.5).sums, a.declared_positives([[1]]).count)",
        "a.declared_echo(count=3, mode='fast', words=['x'], name='n')",
        "print(b.weighted_sum([1.0, 2.0], 3.0), b.WeightedSum(xs=[1.0], weight=2.0), b.path.name)",
        "c.int(k=1)",
        "a.declared_echo(count='3')  # wrong",
        "a.declared_echo(mode='slow')  # wrong",
        "a.declared_echo(reals=['x'])  # wrong",
        "a.declared_affine([[1.0]], [1.0])  # wrong",
        "a.declared_affine([[1.0]], [1.0], 0.5).total  # wrong",
        "b.WeightedSum([1.0], 2.0)  # wrong",
        "c.int(k=1.5)  # wrong",
    ]
    write("use.py", "\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--ignore-missing-imports", "use.py"]
    report = run(command, cwd=tmp_path, check=False).stdout
    wrong = {f"use.py:{number}" for number, line in enumerate(lines, 1) if "# wrong" in line}
    assert set(re.findall(r"^(\S+:\d+): error", report, re.MULTILINE)) == wrong, report
