"""How fixes meet the compiler and the cache. Few of these sources need TensorFlow's headers."""

import os

import pytest
from support import COMPILERS, returning, value_of

import tf_custom_ops as tfops

PIECE = "#include <string>\n#include <string_view>\nusing StringPiece = std::string_view;\n"
OLD = returning('StringPiece("abc").ToString().size()', PIECE)
# Enough of a registration to refer to a kernel's code, as TensorFlow's does.
REGISTERING = """
#define REGISTER_KERNEL_BUILDER(builder, Kernel) Base* made_##Kernel = new Kernel
struct Base { virtual int Compute() { return 0; } };
"""


def failure_of(sources, **options):
    with pytest.raises(tfops.BuildError) as caught:
        tfops.build(sources, **options)
    return str(caught.value)


@pytest.mark.parametrize("cxx", COMPILERS)
def test_the_users_own_member_is_told_from_the_old_one_beside_it(cxx, write, monkeypatch):
    monkeypatch.setenv("CXX", cxx)
    prelude = f"""{PIECE}
        struct Mine {{ std::string ToString() {{ return "12345"; }} }} m;
        StringPiece p = "ab", *q = &p;
        #define LENGTH(x) x.ToString().size()
        #define SAME(x) (x)
        int Sum() {{\n\t\t/* é */ return m.ToString().size()+p.ToString().size()+m.ToString().size()
            + SAME(q->ToString().size() + m.ToString().size()) + LENGTH(p); }}
    """
    assert value_of(tfops.build(write("a.cc", returning("Sum()", prelude)))) == 21


@pytest.mark.parametrize("cxx", COMPILERS)
@pytest.mark.slow
def test_errors_point_at_the_users_file_and_line_after_added_lines(cxx, write, monkeypatch):
    monkeypatch.setenv("CXX", cxx)
    header = write('an "op"/b.h', "#if TF_MAJOR_VERSION\n#else\n#endif\nint x = oops;\n")
    source = write('an "op"/a.cc', f'{OLD}#include "b.h"\nint y = slip;\n')
    message = failure_of(source)
    assert message.startswith(f"{header}:4:")
    assert f"{source}:{OLD.count(chr(10)) + 2}:" in message
    assert "after fixes for old sources: StringPiece members" in message
    assert "fixed-" not in message.replace("In file included from", "").splitlines()[0]


@pytest.mark.parametrize("cxx", COMPILERS)
def test_a_variable_that_a_reader_fills_becomes_a_tstring(cxx, write, monkeypatch):
    monkeypatch.setenv("CXX", cxx)
    prelude = """
        #define TENSORFLOW_TSL_PLATFORM_CORD_H_
        #include "tensorflow/core/platform/tstring.h"
        void Read(int size, tensorflow::tstring* into) { into->resize(size); }
        void Keep(std::string* into) { into->resize(1); }
        int Sizes() {
          std::string kept;
          std::string record;
          Keep(&kept), Read(4, &record);
          return kept.size() + record.size();
        }
    """
    assert value_of(tfops.build(write("a.cc", returning("Sizes()", prelude)))) == 5


@pytest.mark.slow
def test_an_option_turns_the_fixes_off(write, caplog):
    source = write("a.cc", OLD)
    assert value_of(tfops.build(source)) == 3
    assert "fixes for old sources: StringPiece members" in caplog.text
    assert "ToString" in failure_of(source, fixes=False)
    with pytest.raises(tfops.BuildError, match="ToString"):
        tfops.load(source, fixes=False)
    assert "True or False" in failure_of(source, fixes="no")


@pytest.mark.slow
def test_a_current_source_is_compiled_once_and_as_it_is(compiler, write, caplog):
    prelude = """
        // Status::OK() and GUARDED_BY(mu) are history.
        struct Status { static int OK() { return 4; } };
        #if 0
        #include "third_party/eigen3/Eigen/Core"
        #endif
    """
    assert value_of(tfops.build(write("a.cc", returning("Status::OK()", prelude)))) == 4
    assert compiler.compiled() == ["a.cc"]
    assert not caplog.messages


@pytest.mark.slow
def test_a_fixed_header_is_watched_and_its_result_cached(compiler, write):
    header = write("b.h", f'{PIECE}inline int N() {{ return StringPiece("a").ToString().size(); }}')
    source = write("a.cc", returning("N()", '#include "b.h"'))
    assert value_of(tfops.build(source)) == 1
    compiler.compiled()
    assert value_of(tfops.build(source)) == 1
    assert compiler.compiled() == []
    header.write_text(header.read_text().replace('"a"', '"ab"'))
    assert value_of(tfops.build(source)) == 2


def test_a_version_guard_in_a_header_takes_todays_branch(write):
    import tensorflow as tf

    guard = "#if TF_MAJOR_VERSION >= 2\n#define N TF_MINOR_VERSION\n#else\n#define N 0\n#endif"
    write("b.h", f'#include "tensorflow/core/public/version.h"\n{guard}')
    source = write("a.cc", returning("N", '#include "b.h"'))
    assert value_of(tfops.build(source)) == int(tf.__version__.split(".")[1])


@pytest.mark.slow
def test_a_header_that_appears_beside_the_source_wins_over_the_roots(write):
    write("repo/.git/HEAD", "")
    write("repo/lib/n.h", "#define N 1")
    source = write("repo/ops/a.cc", returning("N", '#include "lib/n.h"'))
    assert value_of(tfops.build(source)) == 1
    write("repo/ops/lib/n.h", "#define N 2")
    assert value_of(tfops.build(source)) == 2


def test_any_encoding_is_fixed(write):
    text = '// café\r\nint NAME() { return StringPiece("abc").ToString().size(); }\r\n'
    for name, encoding in (("a", "utf-8-sig"), ("b", "latin-1")):
        write(f"{name}.h", text.replace("NAME", name).encode(encoding))
    prelude = f'{PIECE}#include "a.h"\r\n#include "b.h"\r\n{text}'
    source = write("a.cc", returning("a() + b() + NAME()", prelude).encode("utf-16"))
    assert value_of(tfops.build(source)) == 9


GPU_HALF = f"""{REGISTERING}
int SumLauncher();
int Wrapper() {{ return SumLauncher(); }}
struct Cpu : Base {{ int Compute() override {{ return 6; }} }};
struct Gpu : Base {{ int Compute() override; }};
int Gpu::Compute() {{ return Wrapper(); }}
REGISTER_KERNEL_BUILDER(Name("Sum").Device(DEVICE_CPU), Cpu);
REGISTER_KERNEL_BUILDER(Name("Sum").Device(DEVICE_GPU), Gpu);
"""


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.slow
def test_a_kernel_whose_launcher_is_missing_is_left_out(write, debug):
    library = tfops.build(write("a.cc", returning("made_Cpu->Compute()", GPU_HALF)), debug=debug)
    assert value_of(library) == 6
    assert b"made_Gpu" not in library.read_bytes()


def test_a_kernel_whose_launcher_is_there_stays(write, caplog):
    source = write("a.cc", returning("made_Gpu->Compute()", GPU_HALF))
    assert value_of(tfops.build([source, write("b.cc", "int SumLauncher() { return 8; }")])) == 8
    assert not caplog.messages


@pytest.mark.slow
def test_a_kernel_for_eigens_device_stays_only_if_other_code_is_linked(write):
    kernel = "struct GpuDevice;\nstruct Gpu : Base { GpuDevice* device; };\n"
    registration = 'REGISTER_KERNEL_BUILDER(Name("A").Device(DEVICE_GPU), Gpu);'
    source, other = write("a.cc", REGISTERING + kernel + registration), write("none.a", "!<arch>\n")
    for ldflags in ([], [other], ["-lm"]):
        library = tfops.build(source, ldflags=ldflags)
        assert (b"made_Gpu" in library.read_bytes()) == (other in ldflags)


def test_a_kernel_under_an_if_is_left_out_only_if_it_is_compiled(write, caplog):
    text = """
        namespace tensorflow { extern int DEVICE_GPU; }
        #define REGISTER_KERNEL_BUILDER(builder, Kernel) int* made_Gpu = &tensorflow::DEVICE_GPU
        #ifndef CPU_ONLY
        REGISTER_KERNEL_BUILDER(Name("A").Device(DEVICE_GPU), Kernel<GPUDevice>);
        #endif
    """
    source = write("a.cc", text)
    tfops.build(source, defines={"CPU_ONLY": None})
    assert not caplog.messages
    assert b"made_Gpu" not in tfops.build(source).read_bytes()
    assert "GPU kernels left out" in caplog.text


def test_a_kernel_that_is_a_macros_argument_is_left_out(write):
    macro = "#define ON_GPU(name, K) REGISTER_KERNEL_BUILDER(Name(name).Device(DEVICE_GPU), K)"
    text = f'{GPU_HALF.rpartition("REGISTER_KERNEL")[0]}{macro}\nON_GPU("Sum", Gpu);'
    assert value_of(tfops.build(write("a.cc", returning("made_Cpu->Compute()", text)))) == 6


@pytest.mark.slow
def test_a_copied_sharder_is_watched(write):
    header = write("work_sharder.h", "namespace tensorflow { void Shard(int); }")
    # The guard skips the content of TensorFlow's header, which takes ten seconds to compile.
    source = write(
        "a.cc", '#define TENSORFLOW_CORE_UTIL_WORK_SHARDER_H_\n#include "work_sharder.h"'
    )
    tfops.build(source)
    header.write_text("int mine = slip;")
    assert failure_of(source).startswith(f"{header}:1:")


@pytest.mark.slow
def test_a_function_that_the_cpu_kernel_misses_is_still_an_error(write):
    text = GPU_HALF.replace("return 6;", "int Helper(); return Helper();")
    message = failure_of(write("a.cc", text))
    assert "Helper()" in message
    assert "SumLauncher" not in message


@pytest.mark.slow
def test_without_fixes_the_missing_launcher_is_explained(write):
    assert "lacks its own CUDA code" in failure_of(write("a.cc", GPU_HALF), fixes=False)


def test_a_cuda_header_is_not_needed_for_the_cpu(write):
    text = "#include <cuda_runtime.h>\n" + GPU_HALF.replace("Wrapper();", "cudaMemset(0, 0, 0);")
    assert value_of(tfops.build(write("a.cc", returning("made_Cpu->Compute()", text)))) == 6


def test_what_moved_to_tensorflows_second_library_is_linked(write, caplog):
    prelude = 'extern "C" const char* TF_Version();'
    assert value_of(tfops.build(write("a.cc", returning("TF_Version()[0]", prelude)))) == ord("2")
    assert "linked to libtensorflow_cc.so.2" in caplog.text


@pytest.mark.slow
def test_a_folders_programs_and_spare_copies_are_left_out(write, tmp_path, caplog):
    source = write("op/a.cc", returning(1))
    program = write("op/demo.cc", returning(2, "int main() { return 0; }"))
    spare = write("op/reference/b.cc", '#include "gone.h"')
    script = write("op/make.sh", "g++ -shared a.cc")
    assert value_of(tfops.build(tmp_path / "op")) == 1
    assert "b.cc left out, demo.cc left out" in caplog.text
    assert "multiple definition" in failure_of([source, program])  # Named, so wanted.

    script.write_text("g++ -shared a.cc reference/b.cc")
    assert failure_of(tmp_path / "op").startswith(f"{spare}:1:")
    script.write_text("g++ -shared a.cc")
    spare.write_text("int x = slip;")
    assert failure_of(tmp_path / "op").startswith(f"{spare}:1:")


@pytest.mark.slow
def test_an_error_that_follows_from_leaving_a_source_out_says_so(write, tmp_path):
    write("op/a.cc", returning("A::Helper()", "struct A { static int Helper(); };"))
    write("op/b.cc", "int A::Helper() { return slip; }\nint main() { return 0; }")
    message = failure_of(tmp_path / "op")
    assert "Helper()" in message
    assert f"{tmp_path / 'op' / 'b.cc'}:1:" in message


@pytest.mark.slow
def test_nothing_is_taken_from_a_folder_that_anybody_can_write_to(write, tmp_path):
    write("shared/lib/n.h", "#define N 1")
    source = write("shared/op/a.cc", returning("N", '#include "lib/n.h"'))
    os.chmod(tmp_path / "shared", 0o1777)
    assert "lib/n.h" in failure_of(source)
