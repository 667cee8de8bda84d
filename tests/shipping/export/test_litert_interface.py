"""The host's own declarations of LiteRT's C interface, against the installed runtime."""

import re
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from litert_support import Converted, spec
from support import ROOT, needs, run, run_python

pytestmark = [pytest.mark.slow, needs("g++")]

HOST = ROOT / "kernels" / "hosts" / "litert"
DECLARATIONS = (HOST / "interface.h").read_text()
# In a child, since wrong declarations may crash it.
PROGRAM = """
    import sys
    from ai_edge_litert.interpreter import Interpreter, load_delegate

    try:
        delegates = [load_delegate(sys.argv[2])]
        interpreter = Interpreter(sys.argv[1], experimental_delegates=delegates, num_threads=3)
        interpreter.allocate_tensors()
        interpreter.invoke()
    except RuntimeError as error:
        print(error)
"""
EXPECTED = """\
tensors=3
is custom=1
has its delegate=1
nodes=1
code={code}
version=1
options=T=float32; Index=int32;
input=5 of type 1 in 20 bytes
constant=2 3 of type 2 in 24 bytes
is in the model=1
first value=4
output=7 of type 1 in 28 bytes
owns its output=1
has its kernel=1
threads=3
Node number 1 (probe) failed to invoke.
"""
STRUCTS = re.findall(
    r"^struct (?:Tensor|Node|Registration|Context|Partition|Delegate) {\n(.*?)^};",
    DECLARATIONS,
    re.DOTALL | re.MULTILINE,
)
USED_MEMBERS = [
    line
    for body in STRUCTS
    for line in re.findall(r"^  \w.*;.*\n", body, re.MULTILINE)
    if not re.search(r"[ *]unused_\w+(\[\d\])?;|RoomToGrow", line)
]


@pytest.fixture(scope="module")
def model(tmp_path_factory, declared):
    def function(table):
        return declared.declared_pick(table, tf.constant([[4, 0, 1], [2, 2, 3]]))

    return Converted(tmp_path_factory.mktemp("litert"), {"only": (function, spec(5))})


def probe(model, folder, declarations):
    (folder / "interface.h").write_text(declarations)
    shutil.copy(HOST / "layout.h", folder)
    source = Path(__file__).with_name("litert_probe.cc")
    run(["g++", "-std=c++17", "-shared", "-fPIC", "-I", folder, source, "-o", folder / "probe.so"])
    return run_python(PROGRAM, model.path, folder / "probe.so", check=False, timeout=60).stdout


def expected_for(model):
    return EXPECTED.format(code=model.hosted["Declared>Pick"].label + ".Declared>Pick")


def test_every_member_is_where_the_host_looks_for_it(model, tmp_path):
    assert probe(model, tmp_path, DECLARATIONS) == expected_for(model)


def test_a_runtime_with_other_tensors_is_refused(model, tmp_path):
    longer = DECLARATIONS.replace("declared_dims[2]", "declared_dims[3]")
    assert "is not the one that the library was built for" in probe(model, tmp_path, longer)


@pytest.mark.exhaustive
@pytest.mark.parametrize("member", dict.fromkeys(USED_MEMBERS), ids=str.strip)
def test_the_probe_notices_a_member_that_has_moved(model, tmp_path, member):
    moved = DECLARATIONS.replace("\n" + member, "\n  void* padding;\n" + member)
    assert probe(model, tmp_path, moved) != expected_for(model)
