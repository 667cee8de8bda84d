"""A saved model runs the code that it was saved with, and carries nothing private."""

import hashlib
import json
import os
import platform
import shutil

import pytest
import tensorflow as tf
from forking import run_forked
from shipped import BUNDLE, drop_portable_code, edit_manifest, pretend_built_for
from support import needs, run, scaling, value_and_slope

import tf_custom_ops as tfops
from tf_custom_ops.toolchain import machine

X = tf.constant([1.0])
ANSWERS = """
    import sys, tf_custom_ops as tfops
    models = [tfops.restore(folder) for folder in sys.argv[1:]]
    print(*(model.run([1.0]).numpy().item() for model in models))
"""


def save(function, folder, **options):
    module = tf.Module()
    module.run = tf.function(lambda x: function(x), [tf.TensorSpec([None])], autograph=False)
    tfops.save(module, folder, **options)
    return folder


def rebuilt_answer(folder):
    drop_portable_code(folder / BUNDLE)
    return answer_elsewhere(folder)


def answer_elsewhere(folder):
    """As on a machine with another TensorFlow, which has not loaded the library."""
    pretend_built_for(folder / BUNDLE, tensorflow="2.99.0")
    edit_manifest(folder / BUNDLE, lambda data: data["libraries"][0].update(code=str(folder)))
    return tfops.restore(folder).run(X)


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Models from three edits of one source, which multiply by 2, 3 and 4."""
    folder = tmp_path_factory.mktemp("versions")
    for gain in (2, 3, 4):
        (folder / "scale.cc").write_text(scaling("Versioned", gain))
        save(tfops.load(folder / "scale.cc").versioned, folder / str(gain))
    return [folder / str(gain) for gain in (2, 3, 4)]


def test_each_model_has_its_own_answers_and_gradients(versions, write):
    for folder in versions:
        op = tfops.restore_ops(folder)["scale"].versioned
        tfops.gradient(op)(lambda _, dy, op=op: op(dy))
    models = [*map(tfops.restore, versions), tf.saved_model.load(versions[0])]
    assert tfops.load(write("other.cc", scaling("Versioned", 100))).versioned(X) == 100
    assert [value_and_slope(model.run) for model in models] == [(2, 2), (3, 3), (4, 4), (2, 2)]
    with tfops.PriorityRunner(versions[1]) as runner:
        assert runner(x=X)["output_0"] == 3


@pytest.mark.slow
def test_a_server_with_no_compiler_runs_them_side_by_side(versions, tmp_path, no_compiler):
    two, three = map(tfops.restore, versions[:2])
    tfops.save(three, tmp_path / "again")
    mixed = save(lambda x: 10 * two.run(x) + three.run(x), tmp_path / "mixed")
    result = run_forked(ANSWERS, tmp_path / "again", *versions, mixed, **no_compiler)
    assert result.stdout == "3.0 2.0 3.0 4.0 23.0\n"
    code = """
        import pathlib, sys, tensorflow as tf
        for library in sorted(pathlib.Path(sys.argv[1]).rglob("*.so")):
            tf.load_op_library(str(library))
        print(tf.saved_model.load(sys.argv[1]).run([1.0]).numpy())
    """
    assert run_forked(code, mixed).stdout == "[23.]\n"


def test_an_edit_reaches_the_library_but_not_a_restored_model(write, tmp_path):
    name = "Pinned"
    source = write("scale.cc", scaling(name, 2))
    first = tfops.load(source)
    op = getattr(first, name)
    tfops.gradient(op)(lambda _, dy: op(x=dy))
    traced = tf.function(lambda x: op(x=x), autograph=False)
    model = tfops.restore(save(lambda x: op(x=x), tmp_path / "model"))
    assert (value_and_slope(model.run), value_and_slope(traced)) == ((2, 2), (2, 2))

    for gain in (3, 2, 4):
        source.write_text(scaling(name, gain))
        assert getattr(tfops.load(source), name)(x=X) == gain
        assert value_and_slope(lambda x: op(x=x)) == value_and_slope(traced) == (gain, gain)
        assert value_and_slope(model.run) == (2, 2)
        assert value_and_slope(tfops.restore(tmp_path / "model").run) == (2, 2)


def test_an_undone_edit_keeps_the_latest_gradient_from_the_model(write, tmp_path):
    def load(gain):
        return tfops.load(write("a.cc", scaling("Undone", gain))).undone

    first = load(2)
    tf.RegisterGradient("Undone")(lambda _, dy: first(dy))
    model = tfops.restore(save(first, tmp_path / "model"))
    assert (value_and_slope(load(3)), value_and_slope(model.run)) == ((3, 3), (2, 2))
    tfops.gradient(first)(lambda _, dy: 77 * dy)
    assert (value_and_slope(load(2)), value_and_slope(model.run)) == ((2, 77), (2, 2))


def test_tensorflows_loader_finds_the_version_that_this_process_saved(write, tmp_path):
    source = write("a.cc", scaling("Reopened", "GAIN"))
    for gain in (2, 3):
        folder = save(tfops.load(source, defines={"GAIN": gain}).reopened, tmp_path / str(gain))
        assert tf.saved_model.load(folder).run(X) == gain


def test_a_library_of_format_1_runs_beside_another_and_shares_its_sources_gradient(write, tmp_path):
    library = tfops.load(write("a.cc", scaling("Earlier", 2)))
    tfops.gradient(library.earlier)(lambda _, dy: 2 * dy)
    folder = save(library.earlier, tmp_path / "model")

    def as_format_1(data):
        """Those libraries had no room for a prefix."""
        (entry,), data["format"] = data["libraries"], 1
        path = folder / BUNDLE / entry["builds"][0]["file"]
        path.write_bytes(path.read_bytes().replace(b"tfops renames ops:", b"tfops renames nil:"))
        entry["builds"][0]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
        del entry["code"], entry["prefix"], entry["sources"]["linked"]

    edit_manifest(folder / BUNDLE, as_format_1)
    assert tfops.restore_ops(folder)["a"].op_names != library.op_names
    assert value_and_slope(tfops.restore(folder).run) == (2, 2)


def test_a_model_may_use_an_op_that_a_later_edit_has_dropped(write, tmp_path):
    source = write("a.cc", scaling("Kept", 2) + scaling("Dropped", 5).replace("Run", "Other"))
    first = tfops.load(source)
    source.write_text(scaling("Kept", 3))
    second = tfops.load(source)
    folder = save(lambda x: second.kept(first.dropped(x)), tmp_path / "model")
    assert tfops.restore(folder).run(X) == 15


@pytest.mark.parametrize("variable", ["CXXFLAGS", "CXX"])
def test_a_rebuild_has_the_flags_of_the_first_environment(write, tmp_path, monkeypatch, variable):
    compiler = f"{os.environ.get('CXX', 'g++')} " * (variable == "CXX")
    prelude = "#ifndef MORE\n#define MORE 0\n#endif"
    source = write("a.cc", scaling(f"Flagged{variable}", "GAIN + MORE", prelude=prelude))
    monkeypatch.setenv(variable, f"{compiler}-DGAIN=7")
    op = getattr(tfops.load(source), f"Flagged{variable}")
    folder = save(lambda x: op(x=x), tmp_path / "model")
    monkeypatch.setenv(variable, f"{compiler}-DGAIN=8 -DMORE=100")
    assert rebuilt_answer(folder) == 7


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86-64")
def test_missing_instructions_mean_a_rebuild_or_a_refusal(write, tmp_path, monkeypatch):
    prelude = "#ifdef __SSE4_2__\n#define GAIN 2\n#else\n#define GAIN 3\n#endif"
    source = write("a.cc", scaling("Demanding", "GAIN", prelude=prelude))
    library = tfops.load(source, cflags=f"@{write('flags.txt', '-march=nehalem')}")
    folder = save(library.demanding, tmp_path / "model")
    edit_manifest(folder / BUNDLE, lambda data: data["libraries"][0].update(code="not loaded"))
    monkeypatch.setattr(machine, "processor_features", lambda: "flags : sse sse2 pni")
    assert (library.demanding(X), tfops.restore(folder).run(X)) == (2, 3)
    with pytest.raises(tfops.LoadError, match=r"this processor lacks: .*sse4_2"):
        tfops.load_library(library.path)


@pytest.mark.slow
@needs("ar")
@pytest.mark.parametrize("debug", [False, True])
def test_no_archive_and_no_path_goes_along(write, tmp_path, monkeypatch, debug):
    vendor = write("opt/secret_vendor/include/sdk.h", "float Gain();").parent
    write("gain.cc", "float Gain() { return 2; }")
    run(["c++", "-fPIC", "-c", "gain.cc"], cwd=tmp_path)
    run(["ar", "rcs", vendor / "liblicensed.a", "gain.o"], cwd=tmp_path)
    write("home/secret_name/project/src/unused.h", "")
    write("home/secret_name/project/common.h", "#include <sdk.h>")
    text = scaling(f"Discreet{debug}", "Gain()", prelude='#include "../common.h"')
    library = tfops.load(
        write("home/secret_name/project/src/op.cc", text),
        include_dirs=[vendor, tmp_path / "secret_and_unused"],
        ldflags=[vendor / "liblicensed.a", f"-L{tmp_path}/secret_libraries"],
        debug=debug,
    )
    folder = save(lambda x: getattr(library, f"Discreet{debug}")(x=x), tmp_path / "model")

    files = [path for path in folder.rglob("*") if path.is_file()]
    sources = folder / BUNDLE / "sources" / "01-op"
    carried = sorted(os.path.relpath(p, sources) for p in files if p.is_relative_to(sources))
    assert carried == ["1/common.h", "1/src/op.cc", "2/sdk.h"]
    private = ["secret_", str(tmp_path), tf.sysconfig.get_include(), tfops.__path__[0][:-14]]
    assert [(p.name, x) for p in files for x in private if x.encode() in p.read_bytes()] == []

    with pytest.raises(tfops.LoadError, match=r"links liblicensed\.a.*LIBRARY_PATH"):
        answer_elsewhere(folder)
    monkeypatch.setenv("LIBRARY_PATH", str(vendor))
    assert answer_elsewhere(shutil.copytree(folder, tmp_path / "copy")) == 2
    if not debug:
        assert rebuilt_answer(folder) == 2


def test_an_old_source_goes_without_the_rules_that_fix_it(write, tmp_path, caplog):
    write("gain.h", "inline int64_t Gain(int64_t n) { return std::max(n, 2LL); }")
    prelude = '#include <algorithm>\n#include "gain.h"'
    library = tfops.load(write("old.cc", scaling("Elderly", "Gain(1)", prelude=prelude)))
    assert "built with fixes for old sources" in caplog.text
    folder = save(library.elderly, tmp_path / "model")
    carried = sorted(path.name for path in (folder / BUNDLE / "sources").rglob("*.*"))
    assert (carried, rebuilt_answer(folder)) == (["gain.h", "old.cc"], 2)


def test_without_sources_only_its_portable_code_serves_another_tensorflow(write, tmp_path):
    op = tfops.load(write("a.cc", scaling("Closed", 2))).closed
    folder = save(op, tmp_path / "model", sources=False)
    assert sorted(os.listdir(folder / BUNDLE)) == ["libraries", "manifest.json", "portable"]
    assert json.loads((folder / BUNDLE / "manifest.json").read_text())["libraries"][0]["code"]
    assert tfops.restore(folder).run(X) == 2
    assert answer_elsewhere(shutil.copytree(folder, tmp_path / "copy")) == 2
    with pytest.raises(tfops.LoadError, match="it came without sources"):
        rebuilt_answer(folder)


def test_a_models_gradient_never_follows_an_edit_of_a_second_library(write, tmp_path):
    def load_helper(gain):
        return tfops.load(write("back.cc", scaling("HelpedGrad", gain))).helped_grad

    op, helper = tfops.load(write("a.cc", scaling("Helped", 2))).helped, load_helper(2)
    model = tfops.restore(save(op, tmp_path / "model"))
    traced = tf.function(lambda dy: helper(dy), autograph=False)
    for gain, backward in [(2, helper), (3, traced)]:  # Registering again accepts the first edit.
        tfops.gradient(op)(lambda _, dy, backward=backward: backward(dy))
        assert value_and_slope(model.run) == (2, gain)
        load_helper(gain + 1)
        with pytest.raises(tfops.Error, match="calls HelpedGrad, and that op has been edited"):
            value_and_slope(model.run)
