"""TFOPS_OP(...).Gpu(...)."""

import pytest
import tensorflow as tf
from forking import run_forked
from gpu_support import needs_gpu, needs_no_gpu, needs_nvcc
from support import COMPILERS, FIXTURES, ROOT, one_op, run

import tf_custom_ops as tfops
from tf_custom_ops.runtime.tf_private import registered_kernels
from tf_custom_ops.toolchain import flags
from tf_custom_ops.toolchain.installation import find_tensorflow

SOURCE = FIXTURES / "launchers.cu"
DECLARED = """#include <tfops/op.h>
void Plain(tfops::GpuContext&, tfops::Out<float, 0>);
template <class T> void Typed(tfops::GpuContext&, tfops::Out<T, 0>);
"""


@needs_nvcc
def test_launchers_register_and_a_scalar_by_value_stays_on_the_host(caplog):
    if tf.config.list_physical_devices("GPU"):
        tfops.load(SOURCE)
    else:
        with pytest.warns(UserWarning, match="only a GPU kernel for Rehearsed"):
            assert tfops.load(SOURCE).launching([1.5], way=0) == 3
    kernels = [*registered_kernels("Rehearsed"), *registered_kernels("Launching")]
    found = sorted((k.op, k.device_type, *k.host_memory_arg) for k in kernels)
    assert found == [
        ("Launching", "CPU"),
        ("Launching", "GPU"),
        *[("Rehearsed", "GPU", "shift")] * 2,
    ]
    assert caplog.messages == []


@pytest.mark.slow
@needs_nvcc
@needs_no_gpu
def test_a_launcher_gets_its_arguments_and_its_failures_become_errors():
    code = """
        import sys, tensorflow as tf
        from gpu_support import run_gpu_kernels_on_the_cpu
        lib = run_gpu_kernels_on_the_cpu(sys.argv[1])
        def show(op, *arguments):
            try:
                print(op(*arguments))
            except tf.errors.OpError as error:
                print(type(error).__name__, error.message.split("}} ")[1])
        show(lib.rehearsed, [[1.0, 2.0], [3.0, 4.0]], 0.5, 10)
        tf.config.experimental.enable_op_determinism()
        show(lib.rehearsed, tf.ones([1, 3], tf.float16), 1, 2)
        show(lib.rehearsed, [1.0], 0.5, 10)
        for way in range(4):
            show(lib.launching, [1.0], way)
    """
    lines = run_forked(code, tfops.build(SOURCE), cwd=ROOT / "tests").stdout.splitlines()
    starts = [
        "InvalidArgumentError Rehearsed: the last sum is 70.5, and determinism 0",
        "InvalidArgumentError Rehearsed: the last sum is 7, and determinism 1",
        "InvalidArgumentError Rehearsed: x ",
        "InternalError Launching: CUDA reports cudaError",  # The real runtime, with no GPU.
        "InternalError Launching: CUDA reports cudaError",
        "InternalError Launching: CUDA reports cudaErrorInvalidValue",
        "InvalidArgumentError Launching: ForEach was given a total of -1",
    ]
    assert [line[: len(start)] for line, start in zip(lines, starts)] == starts


@pytest.mark.slow
@needs_nvcc
@needs_gpu
def test_on_a_gpu_the_check_finds_a_launch_of_no_threads():
    library = tfops.load(SOURCE)
    assert tfops.check(library.launching, [1.0, 2.0], way=1, checks="gpu")["gpu"].status == "passed"
    with pytest.raises(tfops.CheckError, match="with an empty x raised InternalError"):
        tfops.check(library.launching, [1.0, 2.0], way=0, checks="gpu")


@needs_nvcc
def test_inline_text_may_be_cuda_and_checked_views_compile_for_the_device():
    kernel = "__global__ void K(tfops::Out<tfops::BFloat16, 1> y) { y(y.dim(0)) = y[0] + 1; }"
    source = one_op("InlineCuda") + kernel
    assert tfops.load_inline(source, cuda=True, cuda_archs=8.0, debug=True).inline_cuda() == 1


@pytest.mark.parametrize("debug", [False, True])
def test_without_cuda_a_launcher_needs_no_definition(debug):
    name = f"LeftOut{debug}"
    source = DECLARED + one_op(name, clauses=".Gpu(Plain)")
    source += f'TFOPS_OP("{name}Alone").Output("y: T[]").Gpu(TFOPS_TYPES(Typed, double, int));'
    with pytest.warns(UserWarning, match=f"only a GPU kernel for {name}Alone, and this build"):
        library = tfops.load_inline(source, debug=debug)
    assert [kernel.device_type for kernel in registered_kernels(name)] == ["CPU"]
    assert getattr(library, f"left_out_{str(debug).lower()}")() == 1


@pytest.mark.slow
@pytest.mark.parametrize("cxx", COMPILERS)
def test_nor_does_it_with_any_compiler_unoptimised(cxx, write, tmp_path):
    source = DECLARED + one_op("A", clauses=".Gpu(Plain).Gpu(TFOPS_TYPES(Typed, float))")
    command = [cxx, *flags.compile_flags(find_tensorflow()), "-O0", "-Wall", "-Werror"]
    run([*command, "-c", write("a.cc", source), "-o", tmp_path / "a.o"])
    undefined = run(["nm", "--undefined-only", "--demangle", tmp_path / "a.o"]).stdout
    assert "tfops_status_of_exception" in undefined
    assert "Plain(" not in undefined and "void Typed<" not in undefined


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launchers", "error", "message"),
    [
        (
            "Typed<double>",
            tfops.LoadError,
            r"of the launcher is tfops::Out<double, 0>.*GpuContext&",
        ),
        ("Plain, Typed<float>", tfops.LoadError, r"functions 1 and 2 of \.Gpu serve the same"),
        ("Run", tfops.BuildError, "first parameter is tfops::GpuContext&"),
    ],
)
def test_a_launcher_is_checked_against_the_signature_even_without_cuda(launchers, error, message):
    with pytest.raises(error, match=message):
        tfops.load_inline(DECLARED + one_op("Misfit", clauses=f".Gpu({launchers})"))
