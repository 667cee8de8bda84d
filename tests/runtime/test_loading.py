import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from forking import run_forked
from support import FIXTURES, needs, one_op, returning, run, scaling, value_of

import tf_custom_ops as tfops
from tf_custom_ops.cli import main
from tf_custom_ops.runtime.tf_private import op_definition
from tf_custom_ops.toolchain.installation import find_tensorflow


def is_registered(name):
    return op_definition(name) is not None


def test_a_library_offers_its_ops(sample_ops):
    assert sample_ops.weighted_sum([1.0, 2.0], 10.0) == 30
    assert sample_ops.WeightedSum(xs=[1.0], weight=2.0) == 2
    assert sample_ops.op_names == ("Tests>PeekVariable", "WeightedSum")
    with pytest.raises(AttributeError, match=r"no op 'sum'.*weighted_sum"):
        sample_ops.sum  # noqa: B018


def test_an_op_can_share_a_resource_with_tensorflow(sample_ops):
    variable = tf.Variable([1.0, 2.0])
    assert sample_ops.tests_peek_variable(variable.handle).numpy().tolist() == [1, 2]


def test_loading_again_gives_the_same_library(sample_ops, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(tfops.load, [FIXTURES / "sample_ops.cc"] * 4)) == {sample_ops}
    assert tfops.load_library(shutil.copy(sample_ops.path, tmp_path)) is sample_ops


def test_load_inline():
    text = scaling("Scale", "factor", attribute="factor").replace('"Scale"', "MY_OP")
    library = tfops.load_inline(text, defines={"MY_OP": '"InlineScale"'})
    assert library.inline_scale([1.0, 2.0], factor=3).numpy().tolist() == [3, 6]


@needs("clang++")
def test_clang_builds_a_working_op(build_op, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    library = tfops.load_library(build_op("FromClang", value=14, cflags="-O0"))
    assert library.from_clang() == 14
    assert b"clang version" in library.path.read_bytes()


def test_libraries_with_the_same_cxx_names_stay_apart(build_op):
    first = tfops.load_library(build_op("ApartOne", value=1))
    second = tfops.load_library(build_op("ApartTwo", value=2))
    assert (first.apart_one(), second.apart_two()) == (1, 2)


def test_a_file_loaded_by_tensorflow_itself_is_adopted(build_op):
    path = build_op("Adopted", value=3)
    tf.load_op_library(str(path))
    assert tfops.load_library(path).adopted() == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ops": "Fine Erf"}, "Erf, which TensorFlow has already registered"),
        ({"ops": "Fine Erf", "kernels": "Fine"}, "Erf, which TensorFlow has already registered"),
        ({"ops": "Fine", "kernels": "Fine Erf"}, "CPU kernel for the op Erf, and one is already"),
        ({"ops": "Fine Fine"}, "registers the op Fine twice"),
        ({"ops": "Fine", "output_spec": "y: flaot"}, "(?s)malformed REGISTER_OP.*flaot"),
        ({"ops": "Fine", "kernels": "Fime"}, "no kernel for the op Fine, but has kernels for Fime"),
        ({"ops": "Fine", "startup": "std::raise(SIGSEGV)"}, "Segmentation fault"),
        ({"ops": "Fine", "startup": "throw 1"}, "Aborted"),
        ({"ops": ""}, "registers no op"),
    ],
)
def test_an_unsound_library_is_refused_before_any_damage(build_op, settings, message):
    with pytest.raises(tfops.LoadError, match=message):
        tfops.load_library(build_op(**settings))
    assert not is_registered("Fine")
    assert tf.math.erf(0.0) == 0


@pytest.mark.slow
def test_a_library_that_hangs_on_loading_is_refused(build_op, monkeypatch):
    monkeypatch.setattr("tf_custom_ops.inspection.inspector._TIMEOUT_SECONDS", 2)
    with pytest.raises(tfops.LoadError, match="did not finish loading"):
        tfops.load_library(build_op("Hangs", startup="std::raise(SIGSTOP)"))


def test_an_op_and_its_kernel_may_come_apart(build_op):
    with pytest.warns(UserWarning, match="no kernel for Divided"):
        library = tfops.load_library(build_op("Divided", kernels=""))
    tfops.load_library(build_op("", kernels="Divided", value=6))
    assert library.divided() == 6


def test_doc_text_that_breaks_tensorflows_wrapper_is_explained(build_op):
    with pytest.raises(tfops.LoadError, match=r"Remove triple quotes.*\.Doc"):
        tfops.load_library(build_op("BadDoc", doc='Says """ too soon.'))


def test_a_repeated_kernel_is_pointed_out(build_op):
    with pytest.warns(UserWarning, match="more than one CPU kernel for the op Doubled"):
        tfops.load_library(build_op("Doubled", kernels="Doubled Doubled"))


@pytest.mark.parametrize("load_first", [tfops.load_library, tf.load_op_library])
def test_a_replaced_file_never_runs_stale_code(build_op, tmp_path, load_first):
    name = "Replaced" + load_first.__name__.title().replace("_", "")
    path = build_op(name, output=tmp_path / "op.so")
    load_first(str(path))
    build_op(name + "Again", output=path)
    with pytest.raises(tfops.LoadError, match="has changed since this process loaded it"):
        tfops.load_library(path)


def test_awkward_paths_load(build_op, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = 'it\'s "größe" $HOME ' + os.fsdecode(b"\xe9.so")
    build_op("Awkward", value=4, output=name)
    assert tfops.load_library(name).awkward() == 4


@pytest.mark.slow
def test_a_rebuilt_shared_library_asks_for_a_restart(write, tmp_path):
    source = write("op.cc", scaling("UsesShared", "Gain()", prelude="float Gain();"))
    flags = [f"-L{tmp_path}", "-lloadgain", f"-Wl,-rpath,{tmp_path}"]

    def load(gain):
        write("gain.cc", f"float Gain() {{ return {gain}; }}")
        run(["c++", "-fPIC", "-shared", "gain.cc", "-o", "new.so"], cwd=tmp_path)
        (tmp_path / "new.so").replace(tmp_path / "libloadgain.so")
        return tfops.load(source, ldflags=flags).uses_shared([1.0])

    assert (load(2), load(2)) == (2, 2)
    with pytest.raises(tfops.LoadError, match=r"other code as libloadgain\.so.*Restart Python"):
        load(3)


@pytest.mark.slow
def test_fast_math_in_a_library_leaves_the_programs_arithmetic_alone(write, tmp_path):
    def keeps_subnormals():
        return float.fromhex("0x1p-1022") / len("ab") > 0

    write("helper.cc", "float Gain() { return 2; }")
    run(["c++", "-fPIC", "-shared", "-Ofast", "helper.cc", "-o", "libfast.so"], cwd=tmp_path)
    source = write("op.cc", scaling("Hasty", "Gain()", prelude="float Gain();"))
    flags = [f"-L{tmp_path}", "-lfast", f"-Wl,-rpath,{tmp_path}"]
    assert tfops.load(source, ldflags=flags).hasty([1.0]) == 2
    assert keeps_subnormals()
    for flag in ("-ffast-math", "-Ofast"):  # These are opened with no help from the loader.
        assert value_of(tfops.build(write("a.cc", returning(len(flag))), cflags=flag)) == len(flag)
        assert keeps_subnormals()


@pytest.mark.slow
def test_a_fork_during_another_threads_load_can_load_too(write):
    code = """
        import faulthandler, os, sys, threading, time, tf_custom_ops as tfops
        faulthandler.dump_traceback_later(120, exit=True)
        thread = threading.Thread(target=tfops.load, args=[sys.argv[1]])
        thread.start()
        time.sleep(0.02)
        print(thread.is_alive(), flush=True)
        faulthandler.cancel_dump_traceback_later()
        if not (child := os.fork()):
            faulthandler.dump_traceback_later(120, exit=True)
            print(*tfops.load(sys.argv[1]).op_names, flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """
    assert run_forked(code, write("a.cc", one_op("Forked"))).stdout == "True\nForked\n"


@pytest.mark.slow
def test_a_module_that_tensorflow_has_moved_breaks_only_its_own_feature(write):
    code = """
        import sys, tensorflow as tf, tf_custom_ops as tfops
        for name in ("ops.parallel_for.pfor", "eager.forwardprop", "saved_model.loader_impl"):
            sys.modules[f"tensorflow.python.{name}"] = None
        print(float(tfops.load(sys.argv[1]).unmoved()))
        try:
            tfops.save(tf.Module(), sys.argv[2])
        except tfops.Error as error:
            print(error)
    """
    source = write("a.cc", one_op("Unmoved"))
    lines = run_forked(code, source, source.parent / "model").stdout.splitlines()
    assert lines[0] == "1.0"
    assert "needs tensorflow.python.saved_model.loader_impl" in lines[1]


def test_a_library_for_another_tensorflow_names_both(build_op, tmp_path):
    stamp = find_tensorflow().stamp
    other = stamp.replace("tensorflow_2.", "tensorflow_7.")
    path = tmp_path / "other.so"
    path.write_bytes(build_op("Foreign").read_bytes().replace(stamp.encode(), other.encode()))
    with pytest.raises(tfops.LoadError) as caught:
        tfops.load_library(path)
    assert f"built for TensorFlow 7{tf.__version__[1:]}" in str(caught.value)
    assert f"this is TensorFlow {tf.__version__}" in str(caught.value)
    assert not is_registered("Foreign")


@pytest.mark.slow
def test_an_unstamped_library_is_told_by_its_abseil_release(write, tmp_path):
    text = "namespace absl::lts_20190808 { int Old(); } int x = absl::lts_20190808::Old();"
    run(["c++", "-std=c++17", "-shared", "-fPIC", write("a.cc", text), "-o", tmp_path / "a.so"])
    with pytest.raises(tfops.LoadError, match=f"Abseil lts_20190808.*TensorFlow {tf.__version__}"):
        tfops.load_library(tmp_path / "a.so")


def test_another_processors_file_and_a_wrong_path_are_refused(build_op, write, tmp_path):
    whole = build_op("Damaged").read_bytes()
    with pytest.raises(tfops.LoadError, match="was built for RISC-V"):
        tfops.load_library(write("a.so", whole[:18] + b"\xf3\0" + whole[20:]))
    with pytest.raises(tfops.LoadError, match="not found"):
        tfops.load_library(tmp_path / "gone.so")
    with pytest.raises(tfops.LoadError, match="not a regular file"):
        tfops.load_library(tmp_path)


@pytest.mark.slow
def test_a_prebuilt_library_needs_no_compiler_and_no_cache(build_op, write):
    code = """
        import sys, tf_custom_ops as tfops
        print(int(tfops.load_library(sys.argv[1]).prebuilt()))
    """
    environment = {"PATH": "/nowhere", "CXX": "", "TFOPS_CACHE_DIR": write("file", "") / "x"}
    assert run_forked(code, build_op("Prebuilt", value=5), **environment).stdout == "5\n"


def test_an_op_with_only_a_gpu_kernel_says_so_where_there_is_no_gpu(build_op, write, capsys):
    if tf.config.list_physical_devices("GPU"):
        pytest.skip("it would run here")
    path = write("gpu.so", build_op("OnlyOnGpu").read_bytes().replace(b"\0CPU\0", b"\0GPU\0"))
    with pytest.warns(UserWarning, match="only a GPU kernel for OnlyOnGpu, and TensorFlow sees no"):
        tfops.load_library(path)
    assert main(["doctor", str(path)]) == 0
    assert "OnlyOnGpu (GPU)" in capsys.readouterr().out
