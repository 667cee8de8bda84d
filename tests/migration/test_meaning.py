"""A fix keeps the value that the source asks for, or else the build fails and says why."""

import re

import pytest
from support import COMPILERS, returning, value_of

import tf_custom_ops as tfops

NUMBERS = "#include <algorithm>\n#include <cstdint>\n"
PIECE = "#include <string>\n#include <string_view>\nusing StringPiece = std::string_view;\n"
# The macro makes it a source with old string tensors, without TensorFlow's large headers.
ELEMENTS = f"""{PIECE}
#define ELEMENT_TYPE DataTypeToEnum<string>
using std::string;
tensorflow::tstring elements[] = {{"an element too long to be stored inline", "another"}};
tensorflow::tstring& in(int i) {{ return elements[i]; }}
"""
# tstring does not use Cord, whose header would take a third of each compile.
TSTRING = """#define TENSORFLOW_TSL_PLATFORM_CORD_H_
#include "tensorflow/core/platform/tstring.h"
"""
REGISTERING = """
#define REGISTER_KERNEL_BUILDER(builder, Kernel) Base* made_##Kernel = new Kernel
struct Base { virtual int Compute() { return 0; } };
struct GpuDevice;
struct Gpu : Base { GpuDevice* device; };
REGISTER_KERNEL_BUILDER(Name("A").Device(DEVICE_GPU), Gpu);
REGISTER_KERNEL_BUILDER(Name("A").Device(DEVICE_CPU), Cpu);
"""


@pytest.fixture(params=COMPILERS)
def each_compiler(request, monkeypatch):
    monkeypatch.setenv("CXX", request.param)


@pytest.fixture
def value(write):
    return lambda *text: value_of(tfops.build(write("a.cc", returning(*text))))


def failure_of(sources, **options):
    with pytest.raises(tfops.BuildError) as caught:
        tfops.build(sources, **options)
    return str(caught.value)


@pytest.mark.slow
def test_max_and_min_never_convert_a_value(each_compiler, write):
    lines = [
        "auto a = std::max(0.75f, 0LL);",
        "auto b = std::max(int64_t{-1}, 0ULL);",
        "auto c = std::min({1LL, int64_t{2}, 0.5});",
        "template <class T> T Relu(T x) { return std::max(x, 0LL); } "
        "auto d = Relu(int64_t{1}) + Relu(0.75);",
        "struct Half { operator float() const { return 0.5; } }; auto e = std::max(Half(), 0LL);",
    ]
    source = write("a.cc", NUMBERS + "\n".join(lines))
    with pytest.raises(tfops.BuildError) as caught:
        tfops.build(source)
    for line in range(3, 3 + len(lines)):
        assert re.search(rf"a\.cc:{line}:\d+: error: no matching function", caught.value.log)
        assert re.search(rf"a\.cc:{line}: .*could change a value. Give them one", str(caught.value))


def test_max_and_min_of_int64_keep_their_values(each_compiler, value):
    prelude = f"""{NUMBERS}
        template <class A, class B> int64_t Large() {{ return int64_t{{5}} << 40; }}
        int Sum(long long small) {{
          const int64_t& bound = std::min(Large<int, int>(), small);
          return (std::max(Large<int, int>(), 1LL) >> 40) + bound + std::max(uint64_t{{1}}, 30ULL);
        }}
    """
    assert value("Sum(-2)", prelude) == 33


@pytest.mark.slow
def test_a_template_is_not_fixed_for_one_type_at_the_cost_of_another(each_compiler, write):
    prelude = f"""{PIECE}
        struct Mine : std::string {{ std::string ToString() {{ return "mine"; }} }};
        template <class T> int Length(T x) {{ return x.ToString().size(); }}
    """
    source = write("a.cc", returning('Length(StringPiece("a")) + Length(Mine())', prelude))
    assert f'{source}:6: The fix "StringPiece members" is not made' in failure_of(source)


def test_a_view_of_a_message_is_not_of_a_copy(value):
    prelude = f"""{PIECE}
        #include "absl/status/status.h"
        StringPiece Same(StringPiece text) {{ return text; }}
        int Length(const std::string& text) {{ return text.size(); }}
        int Check() {{
          absl::Status status = absl::InternalError("a message too long to be stored inline");
          auto kept = Same(status.error_message());
          std::string chosen = status.ok() ? "" : status.error_message();
          return (kept.data() == status.message().data()) + Length(status.error_message()) +
                 chosen.size();
        }}
    """
    assert value("Check()", prelude) == 1 + 2 * 38


def test_references_are_to_the_elements_own_bytes_and_members_keep_bounds(each_compiler, value):
    prelude = f"""{TSTRING}{ELEMENTS}
        string plain = "a string";
        string& other(int) {{ return plain; }}
        const string& First() {{ return in(0); }}
        StringPiece Whole(const string& text) {{ return text; }}
        struct Reader {{
          explicit Reader(const string& text) : rest_(text) {{}}
          StringPiece rest_;
        }};
        int Count() {{
          const char* bytes = in(0).c_str();
          const string& word = in(0);
          const string& same = other(0);
          Reader reader(word);
          int count = (word.data() == bytes) + (same.data() == plain.data());
          for (const string& each : elements) count += each.data() == bytes;
          count += reinterpret_cast<const string*>(elements)->data() == bytes;
          count += ((const string*)&in(0))->data() == bytes;
          count += reader.rest_.data() == bytes;
          return count + (First().data() == bytes) + (Whole(in(0)).data() == bytes);
        }}
        int Edit() {{
          in(1).erase(2, string::npos);
          in(1).insert(0, "xyz", 1, 1000);
          in(1).at(0) = 'Y';
          try {{ return in(1).at(4); }} catch (std::out_of_range&) {{ return in(1) == "Yzan"; }}
        }}
    """
    assert value("Count() + 100 * Edit()", prelude) == 108


@pytest.mark.parametrize(
    "function",
    [
        "const string& Pass(const string& text) { return text; }",
        "StringPiece Pass(const string& text);",
        "StringPiece Pass(const string& text) { return text; } string s; auto v = Pass(s);",
    ],
)
@pytest.mark.slow
def test_a_parameter_that_would_refer_to_a_copy_is_refused(write, function):
    source = write("a.cc", returning("Pass(in(0)).size()", TSTRING + ELEMENTS + function))
    assert "Parameter 1 of Pass would refer to a short-lived copy" in failure_of(source)


@pytest.mark.slow
def test_one_round_both_retypes_a_reference_and_fixes_other_errors(compiler, write):
    body = """
        auto View() { const string& word = in(0); return &word; }
        auto text = StringPiece().ToString();
    """
    tfops.build(write("a.cc", TSTRING + ELEMENTS + body))
    assert len(compiler.compiled()) == 2


def test_a_subclass_still_overrides_debug_string(write, value):
    write("base.h", "struct ResourceBase { virtual std::string DebugString() const = 0; };")
    prelude = """#include <string>
        #define BASE "base.h"
        #include BASE
        struct Parent : ResourceBase { std::string DebugString() override { return "a"; } };
        struct Child : public Parent { std::string DebugString() { return "abc"; } };
        struct Mine { std::string DebugString() { return text += "12"; } std::string text; };
        int Length(const ResourceBase& resource) { return resource.DebugString().size(); }
    """
    assert value("Length(Child()) + Mine().DebugString().size()", prelude) == 5


@pytest.mark.slow
def test_only_an_annotation_is_removed(each_compiler, write, value):
    assert value("1", "struct Lock { void Drop() RELEASE(mu_) {} int mu_; };") == 1
    source = write("b.cc", "#define FREE(p) RELEASE(p);\nvoid Drop(int* p) { FREE(p) }")
    assert "RELEASE" in failure_of(source)


@pytest.mark.slow
def test_a_missing_header_is_not_replaced_by_another_of_its_name(write, tmp_path):
    near = write("project/params.h", "#define GAIN 1")
    write("elsewhere/tuned/params.h", "#define GAIN 9")
    source = write("project/a.cc", returning("GAIN", '#include "tuned/params.h"'))
    assert f"Cannot tell whether tuned/params.h means {near}. Pass the" in failure_of(source)
    assert value_of(tfops.build(source, include_dirs=[tmp_path / "elsewhere"])) == 9


@pytest.mark.slow
def test_one_of_several_headers_is_not_picked(write):
    write("repo/.git/HEAD", "")
    first, second = write("repo/n.h", "#define N 1"), write("repo/include/n.h", "#define N 2")
    source = write("repo/ops/a.cc", returning("N", '#include "n.h"'))
    assert f"means {first} or {second}." in failure_of(source)


@pytest.mark.slow
def test_a_header_that_the_compiler_finds_wins_over_the_roots(write, tmp_path):
    write("repo/.git/HEAD", "")
    write("repo/lib/n.h", "#define N 1")
    write("prefix/lib/n.h", "#define N 2")
    prelude = f'{PIECE}#include "lib/n.h"'
    source = write("repo/ops/a.cc", returning("N + StringPiece().ToString().size()", prelude))
    flags = ["-iprefix", f"{tmp_path}/", "-iwithprefix", "prefix"]
    assert value_of(tfops.build(source, cflags=flags)) == 2


@pytest.mark.slow
def test_a_fixed_copy_finds_no_header_that_its_original_would_miss(write):
    write("n.h", "#define N 1")
    write("other/b.h", '#include "n.h"')
    source = write("a.cc", returning("N", '#include "other/b.h"\nint a GUARDED_BY(mu);'))
    assert "n.h" in failure_of(source)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "template <class D> struct Gain { int value = 1; };"
            "template <> struct Gain<GpuDevice> { int value = 7; };"
            "struct Cpu : Base { int Compute() { return Gain<GpuDevice>().value; } };",
            "",
        ),
        (
            "int gain = 1; struct Cpu : Base { int Compute() { return gain; } };",
            "int Tune() { GpuDevice* none = nullptr; return gain = 7; }\nint tuned = Tune();",
        ),
    ],
    ids=["specialisation", "initialiser"],
)
def test_leaving_gpu_code_out_changes_no_cpu_kernel(value, caplog, before, after):
    text = REGISTERING.replace("struct Gpu :", f"{before}\nstruct Gpu :") + after
    assert value("made_Cpu->Compute()", text) == 7
    assert "GPU kernels left out" in caplog.text


@pytest.mark.parametrize(
    ("library", "program"),
    [
        ("__attribute__((weak)) int Gain() { return 1; }", "int Gain() { return 7; }"),
        ("int gain = 1; int Gain() { return gain; }", "extern int gain; int set = gain = 7;"),
        (
            'extern "C" int rand(); int Gain() { return rand(); }',
            'extern "C" int rand() { return 7; }',
        ),
    ],
    ids=["weak", "initialiser", "libc"],
)
@pytest.mark.slow
def test_a_program_that_the_library_depends_on_is_not_left_out(write, tmp_path, library, program):
    write("op/a.cc", returning("Gain()", library))
    source = write("op/b.cc", f"{program}\nint main() {{ return slip; }}")
    assert failure_of(tmp_path / "op").startswith(f"{source}:2:")


@pytest.mark.slow
def test_a_subfolder_that_a_pattern_covers_is_not_left_out(write, tmp_path):
    write("op/a.cc", returning(1))
    write("op/make.sh", "g++ -shared a.cc */*.cc")
    source = write("op/more/b.cc", '#include "gone.h"')
    assert failure_of(tmp_path / "op").startswith(f"{source}:1:")


@pytest.mark.slow
def test_tensorflows_function_does_not_replace_one_whose_source_was_forgotten(write):
    declaration = 'extern "C" const char* TF_Version()'
    write("mine.cc", f'{declaration} {{ return "9"; }}')
    assert "TF_Version" in failure_of(write("a.cc", returning("*TF_Version()", f"{declaration};")))
