"""A `.keras` file carries its ops, and their code runs only where Keras allows it."""

import json
import sys
import zipfile

import numpy as np
import pytest
import shipped
from forking import run_forked
from support import FIXTURES, run_python, scaling

import tf_custom_ops as tfops

keras = pytest.importorskip("keras", "3")

PRELUDE = """
    import sys
    import keras, pytest, tensorflow as tf
    import tf_custom_ops as tfops

    def value_and_slope(model):
        x = tf.constant([[2.0]])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model(x)
        return y.numpy().item(), tape.gradient(y, x).numpy().item()
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """It computes (x ** 3) ** 3, once by a direct call and once in a stock layer."""
    x = keras.Input((1,))
    path = tmp_path_factory.mktemp("keras") / "power.keras"
    keras.Model(x, keras.layers.Lambda(shipped.power())(shipped.power()(x))).save(path)
    return path


def edited(path, folder, change):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(folder / path.name, "w") as new:
        config = json.loads(old.read("config.json"))
        change(config["config"]["layers"][1]["config"]["function"])
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return folder / path.name


@pytest.mark.slow
def test_a_new_process_runs_the_files_code_only_if_it_trusts_the_file(saved, no_compiler):
    code = """
    with pytest.raises(tfops.LoadError, match="ShippedPower needs the library power") as refusal:
        keras.saving.load_model(sys.argv[1])
    assert "safe_mode=False" in str(refusal.value) and len(str(refusal.value)) < 400
    assert "power" not in open("/proc/self/maps").read()
    model = keras.saving.load_model(sys.argv[1], safe_mode=False)
    model.save(sys.argv[1] + ".again.keras")
    print(value_and_slope(model), value_and_slope(keras.saving.load_model(sys.argv[1])))
    """
    assert (
        run_forked(PRELUDE + code, saved, **no_compiler).stdout
        == "(512.0, 2304.0) (512.0, 2304.0)\n"
    )


def test_keras_prints_no_library_when_a_layer_fails_to_load():
    config = keras.saving.serialize_keras_object(keras.layers.Dense(1, shipped.power()))
    config["config"]["activation"]["config"]["libraries"][0][0].update(code="", digest="")
    with pytest.raises(TypeError, match="needs the library power") as refusal:
        keras.saving.deserialize_keras_object(config)
    assert len(str(refusal.value)) < 10_000


@pytest.mark.slow
def test_safe_mode_takes_the_same_library_but_no_other_and_no_python(saved):
    code = """
    import shipped

    def load(exponent):
        options = {"include_dirs": [shipped.SOURCES / "include"], "defines": {"EXPONENT": exponent}}
        return tfops.load(shipped.SOURCES / "src" / "power.cc", **options)

    other = load(4)
    with pytest.raises(tfops.LoadError, match="same sources and options"):
        keras.saving.load_model(sys.argv[1])
    library = load(3)
    model = keras.saving.load_model(sys.argv[1])
    with pytest.raises(tfops.Error, match="gradient of ShippedPower: safe mode"):
        value_and_slope(model)
    shipped.add_gradient(library)
    print(value_and_slope(model))
    """
    assert run_forked(PRELUDE + code, saved).stdout == "(512.0, 2304.0)\n"


@pytest.mark.slow
def test_a_file_of_format_1_still_opens():
    """The fixture has sources alone. Its Python gradient gives ten times the true one."""
    code = """
    model = keras.saving.load_model(sys.argv[1], safe_mode=False)
    print(model(tf.constant([[2.0]])).numpy().item())
    try:
        print(value_and_slope(model)[1])
    except tfops.Error as error:
        print(error)
    """
    value, slope = run_forked(PRELUDE + code, FIXTURES / "format_1.keras").stdout.splitlines()
    assert value == "8.0"
    assert slope == "120.0" if sys.version_info[:2] == (3, 11) else "bytecode" in slope


@pytest.mark.slow
def test_importing_the_package_first_is_enough_for_built_in_ops(tmp_path):
    inputs = [keras.Input((4, 4, 1)), keras.Input((1, 4))]
    outputs = [tfops.ops.roi_pool(*inputs, 1), tfops.layers.RoiPool(1)(*inputs)]
    keras.Model(inputs, outputs).save(tmp_path / "pool.keras")
    code = """
        import sys, tf_custom_ops
        assert "keras" not in sys.modules
        import keras
        print(keras.saving.load_model(sys.argv[1]).output_shape)
    """
    assert run_python(code, tmp_path / "pool.keras").stdout.count("(None, 1, 1, 1, 1)") == 2


def test_every_layer_is_announced():
    with open(tfops.__file__) as file:
        source = file.read()
    assert [name for name in tfops.layers.__all__ if f'"{name}"' not in source] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config.update(format=2), "format 2.*Upgrade"),
        (lambda config: config.update(builtin="load"), "tfops.ops.load.*Upgrade"),
        (lambda config: config.update(op=[0, "ReadFile", False]), "damaged.*ReadFile"),
        (lambda config: config.update(libraries=7), "damaged"),
        (lambda c: c["libraries"][0][0].update(code="", digest="", bundle="AAAA"), "damaged"),
    ],
)
def test_a_bad_config_gives_a_short_error(saved, tmp_path, change, message):
    with pytest.raises(tfops.LoadError, match=message) as refusal:
        keras.saving.load_model(edited(saved, tmp_path, change), safe_mode=False)
    assert len(str(refusal.value)) < 300


def test_a_loaded_model_keeps_its_code_and_a_live_one_follows_edits(write, tmp_path):
    def load(factor):
        return tfops.load(write("scale.cc", scaling("KerasScale", factor))).keras_scale

    x = keras.Input(())
    model = keras.Model(x, load(2)(x))
    model.save(tmp_path / "scale.keras")
    load(3)
    assert model(np.ones(1)) == 3
    assert keras.saving.load_model(tmp_path / "scale.keras")(np.ones(1)) == 2


@pytest.mark.slow
def test_a_files_python_gradient_serves_that_file_alone(write, tmp_path):
    source = write(
        "twice.cc",
        """#include <tfops/op.h>
        template <class T> void Run(tfops::Context&, tfops::In<T, 1> x, tfops::Out<T, 1> y) {
          for (int64_t i = 0; i < y.size(); ++i) y(i) = 2 * x(i);
        }
        TFOPS_OP("KerasTwice").Input("x: T[...]").Output("y: T[...]")
            .Cpu(TFOPS_DIFFERENTIABLE(Run, float));
        """,
    )
    twice, x = tfops.load(source).keras_twice, keras.Input((1,))
    model = keras.Model(x, twice(x))
    model.save(tmp_path / "2.keras")
    for slope in (7, 9):
        tfops.gradient(twice)(lambda op, dy, slope=slope: dy * slope)
        model.save(tmp_path / f"{slope}.keras")
    code = """
    # Nothing has run yet, so this also shows that the first model of a process keeps its code.
    own = tfops.load("twice.cc").keras_twice
    derived, untrusted = (keras.saving.load_model(f"{slope}.keras") for slope in (2, 7))
    pytest.raises(tfops.Error, value_and_slope, untrusted).match("safe mode")
    untrusted.save("7.keras")
    models = [keras.saving.load_model(f"{slope}.keras", safe_mode=False) for slope in (7, 9, 2)]
    print([value_and_slope(model)[1] for model in [own, derived, *models]])
    with open("twice.cc", "r+") as file:
        text = file.read().replace("2 *", "3 *")
        file.seek(0), file.write(text)
    print(value_and_slope(tfops.load("twice.cc").keras_twice), value_and_slope(derived))
    """
    lines = run_forked(PRELUDE + code, cwd=tmp_path).stdout.splitlines()
    assert lines == ["[2.0, 2.0, 7.0, 9.0, 2.0]", "(6.0, 3.0) (4.0, 2.0)"]
