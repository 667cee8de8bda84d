"""Each family of built-in ops is a library of its own."""

import json

import pytest
import tensorflow as tf
from forking import run_forked
from roi_reference import instruction_sets
from support import FIXTURES

import tf_custom_ops as tfops
from tf_custom_ops.loading.builtin import load_own
from tf_custom_ops.loading.families import FAMILIES
from tf_custom_ops.loading.own_recipes import family_recipe
from tf_custom_ops.toolchain.instructions import marked_in

BOX, SPEC = [[0.0, 0, 0, 3, 3]], tf.TensorSpec([None, 4, 4, 2])
MODELS = {
    "roi_pool": lambda x: tfops.ops.roi_pool(x, BOX, 1),
    "roi_align": lambda x: tfops.ops.ps_roi_pool(x, BOX, 1) + tfops.ops.roi_align(x, BOX, 1),
    "deform_conv": lambda x: tfops.ops.deform_conv2d(x, x, tf.ones([1, 1, 2, 1])),
    "sampling": lambda x: tfops.ops.flow_warp(x, x),
    "points": lambda x: tfops.ops.knn(x[0], x[0], 1),
    "rotated": lambda x: tfops.ops.roi_align_rotated(x, [[0.0, 1, 1, 2, 2, 1]], 1),
    "require roi_pool": lambda x: tfops.ops.roi_pool(x, [[BOX[0][1:]]], 1),
}


def module_of(function):
    module = tf.Module()
    module.run = tf.function(lambda x: function(x), input_signature=[SPEC], autograph=False)
    return module


def test_the_table_gives_each_op_to_the_family_that_defines_it():
    every_op = tfops.ops.load().op_names
    assert len(every_op) == 39
    for family in FAMILIES:
        defined = load_own(family_recipe(family, {})).op_names
        assert sorted(defined) == [name for name in every_op if family.defines(name)]


@pytest.mark.parametrize("families", MODELS)
def test_a_model_carries_only_the_families_that_it_uses(families, tmp_path):
    tfops.ops.load()
    tfops.save(module_of(MODELS[families]), tmp_path / "model")
    manifest = json.loads((tmp_path / "model/assets.extra/tfops/manifest.json").read_text())
    carried = sorted(entry["name"] for entry in manifest["libraries"])
    assert carried == [f"builtin_{name}" for name in families.split()]


@pytest.mark.slow
@pytest.mark.skipif(len(instruction_sets()) < 2, reason="needs a choice of instruction sets")
def test_a_first_use_compiles_for_this_processor_and_a_saved_model_for_any(tmp_path):
    code = """
        import sys, tensorflow as tf, tf_custom_ops as tfops
        from tf_custom_ops.loading import builtin
        from tf_custom_ops.runtime import registry
        builtin._is_cached = lambda recipe: False
        x = tf.reshape(tf.range(640.0), [1, 4, 4, 40])
        model = tf.Module()
        model.run = tf.function(lambda: tfops.ops.roi_pool(x, [[0, 0, 0, 3, 3]], 1), [])
        assert model.run().numpy().ravel().tolist() == [*range(600, 640)]
        print(*registry.owner_of("TfOps>RoiPool").code.built.registers.instructions)
        tfops.save(model, sys.argv[1])
        assert tfops.restore(sys.argv[1]).run().numpy().max() == 639
    """
    assert "avx2" in run_forked(code, tmp_path, TFOPS_ISA="").stdout.split()
    (library,) = tmp_path.rglob("*.so")
    assert marked_in(library.read_bytes()) == []
    code = "import sys, tf_custom_ops as t; print(t.restore(sys.argv[1]).run().numpy().max())"
    assert run_forked(code, tmp_path, TFOPS_ISA="baseline").stdout == "639.0\n"


@pytest.mark.parametrize("first_use", ["call", "plain model"])
def test_a_first_use_loads_one_family_with_its_gradients(first_use, tmp_path):
    tf.saved_model.save(module_of(MODELS["roi_pool"]), str(tmp_path))
    code = """
        import sys, tensorflow as tf, tf_custom_ops as tfops
        from tf_custom_ops.runtime.tf_private import op_definition
        call = lambda x: tfops.ops.roi_pool(x, [[0, 0, 0, 3, 3]], 1)
        function = call if sys.argv[1] == "call" else tfops.restore(sys.argv[2]).run
        x = tf.Variable(tf.ones([1, 4, 4, 2]))
        with tf.GradientTape() as tape:
            y = function(x)
        names = ["RoiPool", "RoiAlign", "DeformConv2D", "Require"]
        print(tape.gradient(y, x).numpy().sum(), *(n for n in names if op_definition("TfOps>" + n)))
    """
    assert run_forked(code, first_use, tmp_path).stdout == "2.0 RoiPool\n"


@pytest.mark.slow
def test_an_old_model_and_enable_xla_load_only_the_families_that_they_need(bridge):
    code = """
        import sys, tf_custom_ops as tfops
        from tf_custom_ops.runtime.tf_private import op_definition
        def show():
            names = ["RoiAlign", "GridSample", "VoxelMean", "RotatedIou"]
            print(*(name for name in names if op_definition("TfOps>" + name)))
        tfops.restore(sys.argv[1])
        show()
        tfops.enable_xla(tfops.ops.knn)
        show()
    """
    output = run_forked(code, FIXTURES / "saved_format_1_boxes").stdout
    assert output == "RoiAlign\nRoiAlign VoxelMean\n"
