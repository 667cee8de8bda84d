"""Op functions and libraries go through plain pickle, with their code and their gradients."""

import concurrent.futures
import functools
import multiprocessing
import pickle
import shutil
import threading

import numpy as np
import pytest
import shipped
from forking import run_forked
from support import scaling, value_and_slope

import tf_custom_ops as tfops


@pytest.fixture(scope="module")
def pool():
    """One worker serves every test, so it meets several versions of an op, as in a notebook."""
    with multiprocessing.get_context("forkserver").Pool(1) as workers:
        yield lambda function, *arguments: workers.apply_async(function, arguments).get(120)


def load_version(write, factor):
    """Other macros make a second version of the op, and not an edit."""
    source = write("version.cc", scaling("PickledVersion", "FACTOR"))
    return tfops.load(source, defines={"FACTOR": factor})


def test_functions_raw_forms_and_libraries_run_in_a_child(pool, list_ops):
    rows = [np.float32([[1, 2], [3, 4]])]
    result = pool(list_ops.row_sums, rows, [10.0])
    assert result.ys[0].numpy().tolist() == [13, 17] and result.last_row.shape == [2]
    assert pool(functools.partial(list_ops.Copies, xs=[5.0]))[0] == 5
    assert pool(getattr, list_ops, "path") == list_ops.path
    assert sorted(pool(getattr, list_ops, "op_names")) == sorted(list_ops.op_names)
    assert pool(getattr, list_ops, "copies")([6.0])[0] == 6  # This one has come back.


def test_ragged_results_and_states_pass_too(pool, varied, stateful):
    assert pool(varied.letters, ["ab", "c"]).codes.to_list() == [[97, 98], [99]]
    counter = tfops.State()
    assert stateful.count_up(counter) + 1 == pool(stateful.count_up, counter)


def test_built_in_functions_run_in_an_executor():
    context = multiprocessing.get_context("forkserver")
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
        call = executor.submit(tfops.ops.roi_pool, shipped.FEATURES, [[0.0, 0, 0, 2, 2]], 1)
        assert call.result(120).numpy().item() == 10


def test_a_derived_gradient_comes_along(pool, derived):
    assert pool(value_and_slope, functools.partial(derived.long, steps=3, is_summed=False)) == (
        1,
        1,
    )


def test_each_version_keeps_its_code_and_its_gradient(pool, write):
    functions = []
    for factor in (4, 5):
        library = load_version(write, factor)  # Both gradients end up seeing the second library.
        functions.append(library.pickled_version)
        tfops.gradient(library.pickled_version)(lambda op, dy: library.pickled_version(dy))  # noqa: B023

    assert [value_and_slope(function) for function in functions] == [(4, 4), (5, 5)]
    assert [pool(value_and_slope, function) for function in functions] == [(4, 4), (5, 5)]

    older = pickle.dumps(functions[0])
    tfops.gradient(functions[0])(lambda op, dy: dy * 8)
    assert value_and_slope(pickle.loads(older)) == (4, 8)  # This process keeps its own gradient.


def test_a_child_follows_edits_of_the_code_and_the_gradient(pool, write):
    def load(factor):
        return tfops.load(write("scale.cc", scaling("PickledScale", factor))).pickled_scale

    scale = load(2)
    tfops.gradient(scale)(lambda op, dy: dy * 20)
    before = pickle.dumps(scale)
    assert pool(value_and_slope, scale) == (2, 20)
    load(3)
    assert pool(value_and_slope, scale) == (3, 20)
    tfops.gradient(scale)(lambda op, dy: dy * 30)
    assert pool(value_and_slope, scale) == (3, 30)
    assert value_and_slope(pickle.loads(before)) == (2, 20)

    # A gradient matters only where it is used.
    lock = threading.Lock()
    tfops.gradient(scale)(lambda op, dy: lock and dy)
    assert pool(scale, [1.0]) == 3
    with pytest.raises(
        tfops.Error, match=r"gradient of PickledScale.*cannot pickle '_thread.lock'"
    ):
        pool(value_and_slope, scale)


def test_a_changed_file_is_an_error_and_no_hang(pool, build_op, tmp_path):
    path = shutil.copy(build_op("PickledThenLost"), tmp_path)
    function = tfops.load_library(path).pickled_then_lost
    (tmp_path / "other").write_bytes(b"other code")
    (tmp_path / "other").replace(path)
    with pytest.raises(tfops.Error, match=r"PickledThenLost: its library .* has changed"):
        pool(function)


@pytest.mark.slow
def test_a_spawned_child_that_loads_edited_sources_still_runs_its_parents_code(write):
    """The child imports the main module again, which then loads the edit and its own gradient."""
    source = write("scale.cc", scaling("PickledScale", 2))
    code = """
        import multiprocessing, pathlib, sys
        import tensorflow as tf, tf_custom_ops as tfops
        from support import scaling, value_and_slope

        lib = tfops.load(sys.argv[1])
        if __name__ == "__main__":
            tf.RegisterGradient("PickledScale")(lambda op, dy: dy * 20)
            pathlib.Path(sys.argv[1]).write_text(scaling("PickledScale", 3))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply_async(value_and_slope, [lib.pickled_scale]).get(120))
        else:
            tfops.gradient(lib.pickled_scale)(lambda op, dy: dy * 30)
    """
    assert run_forked(code, source).stdout == "(2.0, 20.0)\n"
