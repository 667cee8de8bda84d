import os

import pytest
from support import needs, returning, run, value_of

import tf_custom_ops as tfops
from tf_custom_ops.cli import main

PIECE = "#include <string>\n#include <string_view>\nusing StringPiece = std::string_view;\n"
OLD = f'// café\n{PIECE}extern "C" int value() {{ return StringPiece("abc").ToString().size(); }}'
NEW = OLD.replace('StringPiece("abc").ToString()', 'std::string(StringPiece("abc"))')


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_writing_keeps_the_encoding_the_link_and_the_mode(write, capsys):
    source = write("a.cc", OLD.encode("utf-16"))
    source.chmod(0o775)
    os.symlink("a.cc", "link.cc")
    assert main(["migrate", "link.cc", "--write"]) == 0
    assert source.read_bytes() == NEW.encode("utf-16")
    assert source.stat().st_mode & 0o777 == 0o775
    assert os.path.islink("link.cc")
    assert capsys.readouterr().out == ""


@needs("git")
@pytest.mark.slow
def test_the_diff_applies_whatever_the_bytes_and_the_name(write, capsysbinary):
    source = write("my op/a.cc", OLD.replace("\n", "\r\n").encode("latin-1"))
    assert main(["migrate", "my op"]) == 0
    run(["git", "apply", write("a.diff", capsysbinary.readouterr().out)])
    assert source.read_bytes() == NEW.replace("\n", "\r\n").encode("latin-1")
    assert value_of(tfops.build(source, fixes=False)) == 3

    assert main(["migrate", "my op"]) == 0
    assert capsysbinary.readouterr() == (b"", b"Nothing needs fixing\n")


def test_added_lines_end_like_the_others(write):
    header = write("op/a.h", "\ufeffint a GUARDED_BY(mu);\r\n")
    assert main(["migrate", "op", "--write"]) == 0
    first, second, _ = header.read_bytes().decode().split("\r\n")
    assert first.startswith("\ufeff#include")
    assert second == "int a TF_GUARDED_BY(mu);"


@pytest.mark.slow
def test_cuda_files_and_several_libraries_are_migrated_together(write):
    cuda = write(
        "op/a.cu.cc", '#if GOOGLE_CUDA\n#include "tensorflow/core/util/cuda_kernel_helper.h"'
    )
    sources = [write(f"op/{name}/a.cc", OLD) for name in ("one", "two")]
    assert main(["migrate", "op", "--write"]) == 0
    assert "util/gpu_kernel_helper.h" in cuda.read_text()
    assert [source.read_text() for source in sources] == [NEW, NEW]


@pytest.mark.slow
def test_a_launcher_that_only_the_linker_misses_is_guarded(write, capsys):
    text = """
        #define REGISTER_KERNEL_BUILDER(builder, Kernel) int made = Kernel().Compute()
        int Launcher();
        struct Gpu { int Compute() { return Launcher(); } };
        REGISTER_KERNEL_BUILDER(Name("A").Device(DEVICE_GPU), Gpu);
    """
    source = write("a.cc", returning(5, text))
    assert main(["migrate", "a.cc", "--write"]) == 0
    assert "-DGOOGLE_CUDA=1" in capsys.readouterr().err
    assert value_of(tfops.build(source, fixes=False)) == 5


@pytest.mark.slow
def test_what_is_left_to_do_is_an_error_after_the_diff(write, capsys):
    source = write("a.cc", f"{OLD}\nint x = slip;\n")
    assert main(["migrate", "a.cc"]) == 1
    output, errors = capsys.readouterr()
    assert "+extern" in output
    assert f"{source}:6:" in errors


@pytest.mark.slow
def test_a_fix_that_would_change_a_value_is_not_written(write, capsys):
    text = "#include <algorithm>\n#include <cstdint>\nfloat F(float x) { return std::max(x, 0LL); }"
    source = write("a.cc", text)
    assert main(["migrate", "a.cc", "--write"]) == 1
    assert "could change a value" in capsys.readouterr().err
    assert source.read_text() == text


@pytest.mark.slow
def test_a_headers_fix_must_be_right_for_every_source(write, capsys):
    text = f"{PIECE}template <class T> int Length(T x) {{ return x.ToString().size(); }}"
    header = write("op/length.h", text)
    write("op/a.cc", '#include "length.h"\nint a = Length(StringPiece("a"));')
    mine = 'struct Mine : std::string { std::string ToString() { return "mine"; } };'
    write("op/b.cc", f'#include "length.h"\n{mine}\nint b = Length(Mine());')
    assert main(["migrate", "op", "--write"]) == 1
    assert f"{header}:4: The fix" in capsys.readouterr().err
    assert header.read_text() == text


def test_one_file_that_cannot_be_written_stops_them_all(write, capsys):
    first, second = write("op/a.h", "Status::OK();"), write("op/b.h", "Status::OK();")
    second.chmod(0o444)
    assert main(["migrate", "op", "--write"]) == 1
    assert "b.h: it is read-only" in capsys.readouterr().err
    assert first.read_text() == second.read_text() == "Status::OK();"


@pytest.mark.parametrize(
    ("path", "message"), [("gone", "not found"), ("notes.txt", "No C++ files")]
)
def test_a_wrong_path_is_named(write, capsys, path, message):
    write("notes.txt", "")
    assert main(["migrate", path]) == 1
    assert message in capsys.readouterr().err
