import pytest
import tensorflow as tf
from checking import X, failure, result
from support import COMPILERS

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow

SOURCE = """#include <tfops/op.h>
#include <vector>
void Run(tfops::Context& ctx, tfops::In<float, 1> x, tfops::Out<float, 1> y, int64_t k) {
  for (int64_t i = 0; i < x.size(); ++i) y(i) = x(i);
  std::vector<float> scratch(4);
  float local[4] = {};
  if (k == 2) y(x.size()) = 0;
  if (k == 3) y(0) += scratch[k + 1];
  if (k == 4) y(0) += *(static_cast<volatile float*>(local) + k);
  if (k == 5) y(0) += static_cast<int>(x(0) * 1e30f);
  if (x.size()) y(0) += static_cast<int>(k) * static_cast<int>(k) > 1 << 30;
}
TFOPS_OP(NAME).Input("x: float[n]").Output("y: float[n]").Attr("k: int").Cpu(Run);
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("sanitized") / "my op.cc"
    path.write_text(SOURCE)
    return path


@pytest.mark.parametrize(
    ("k", "line", "words"),
    [
        (2, 7, "heap-buffer-overflow, a write of 4 bytes"),
        (3, 8, "heap-buffer-overflow, a read of 4 bytes"),
        (4, 9, "on the sample"),
        (5, 10, "outside the range of representable values"),
        (6, 11, "on k=65536: signed integer overflow"),
    ],
)
def test_the_source_line_is_named(source, k, line, words):
    op = tfops.load(source, defines={"NAME": '"Unclean"'}).unclean
    finding = failure(op, X[0], k=k, checks=[], sanitize=True)
    assert (finding.where, words in finding.message) == (f"{source}:{line}", True), finding.message


@pytest.mark.parametrize("compiler_name", COMPILERS[1:])
@pytest.mark.exhaustive
def test_clang_serves_too(source, write, monkeypatch, compiler_name):
    monkeypatch.setenv("CXX", compiler_name)
    path = write("op.cc", SOURCE)
    op = tfops.load(path, defines={"NAME": '"UncleanInClang"'}).unclean_in_clang
    assert failure(op, X[0], k=2, checks="sanitizers").where == f"{path}:7"


def test_they_explain_a_crash_on_the_sample(write):
    path = write("op.cc", SOURCE.replace("y(x.size()) = 0", "y(-(1L << 44)) = 0"))
    op = tfops.load(path, defines={"NAME": '"Wild"'}).wild
    sanitized = failure(op, X[0], k=2, sanitize=True)
    (plain,) = sanitized.also
    assert (plain.signal, sanitized.where) == ("SIGSEGV", f"{path}:7")


def test_an_edit_since_the_load_is_refused(write):
    path = write("op.cc", SOURCE)
    op = tfops.load(path, defines={"NAME": '"EditedSince"'}).edited_since
    path.write_text(SOURCE.replace("k == 2", "k == 9"))
    with pytest.raises(tfops.Error, match="have changed since it was loaded"):
        tfops.check(op, X[0], k=2, checks="sanitizers")


def test_what_cannot_be_rebuilt_is_skipped(write):
    prebuilt = tfops.build(write("op.cc", SOURCE), defines={"NAME": '"Prebuilt"'})
    skipped = result("sanitizers", tfops.load_library(prebuilt).prebuilt, X[0], k=1)
    assert (skipped.status, "sources are unknown" in skipped.skipped[0]) == ("skipped", True)
    assert result("sanitizers", tf.nn.relu, X).status == "skipped"
