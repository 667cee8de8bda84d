"""Sources mean the same, and keep their bytes, whatever editor saved them."""

import codecs

import pytest
from support import needs, run

import tf_custom_ops as tfops
from tf_custom_ops.base.text import read_text
from tf_custom_ops.cli import main

# A byte-order mark, an encoding, and a word in it. The last rows are damaged, but compile.
FORMS = {
    "utf8": (b"", "utf-8", "café 𝄞"),
    "utf8_marked": (codecs.BOM_UTF8, "utf-8", "café"),
    "utf16_le": (codecs.BOM_UTF16_LE, "utf-16-le", "café 𝄞"),
    "utf16_be": (codecs.BOM_UTF16_BE, "utf-16-be", "café 𝄞"),
    "latin1": (b"", "latin-1", "café \x81\xff"),
    "windows1252": (b"", "cp1252", "“5 €”"),
    "shift_jis": (b"", "shift_jis", "日本語"),
    "latin1_pasted_into_marked_utf8": (codecs.BOM_UTF8, "latin-1", "café"),
    "utf16_with_half_a_pair": (codecs.BOM_UTF16_LE, "utf-16-le", "\ud800 \udc80"),
}


def saved(form, text, line_end="\r\n"):
    mark, encoding, word = FORMS[form]
    text = text.replace("WORD", word).replace("\n", line_end)
    return mark + text.encode(encoding, "surrogatepass")


def literal(form):
    _, encoding, word = FORMS[form]
    if form == "utf16_with_half_a_pair":
        return "\ufffd \ufffd".encode()
    return word.encode("utf-8" if "16" in encoding else encoding)


@pytest.mark.parametrize("is_old", [False, True], ids=["as_it_is", "as_a_fixed_copy"])
def test_string_literals_reach_the_compiler_unchanged(write, is_old):
    old = '#include "third_party/eigen3/Eigen/src/Core/util/ReenableStupidWarnings.h"\n' * is_old
    text = old + '// WORD.\nextern "C" const char* NAME() { return "NAME=WORD."; }\n'
    sources = [write(f"{form}.cc", saved(form, text.replace("NAME", form))) for form in FORMS]
    library = tfops.build(sources).read_bytes()
    for form in FORMS:
        assert b"%s=%s.\0" % (form.encode(), literal(form)) in library, form


OLD = 'auto ok = Status::OK();  // WORD\nauto word = "WORD";\n'
NEW = OLD.replace("Status::OK()", "absl::OkStatus()")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_migrate_changes_no_other_byte(write, form, line_end):
    header = write("a.h", saved(form, OLD, line_end))
    assert main(["migrate", str(header), "--write"]) == 0
    assert header.read_bytes() == saved(form, NEW, line_end)


@needs("git")
@pytest.mark.parametrize("form", [form for form in FORMS if "16" not in form])
def test_the_diff_applies_to_the_first_line(write, form, tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)
    header = write("a.h", saved(form, OLD))
    assert main(["migrate", "a.h"]) == 0
    run(["git", "apply", write("a.diff", capsysbinary.readouterr().out)])
    assert header.read_bytes() == saved(form, NEW)


@pytest.mark.parametrize("form", ["utf16_le", "utf16_be"])
def test_a_byte_appended_to_utf16_is_kept(write, form):
    file = read_text(write("a.cc", saved(form, "// old") + b"\n"))
    assert file.for_compiler() == b"// old"
    assert file.with_text("// new") == saved(form, "// new") + b"\n"
