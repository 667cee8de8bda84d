"""Crashes stay in the child, and the child runs what the caller would."""

import os
import signal
import threading
from concurrent import futures

import numpy as np
import psutil
import pytest
import tensorflow as tf
from checking import X, failure, failures, normal, result, with_gradient
from forking import run_forked
from support import IS_CLANG, needs, one_op, wait_until

import tf_custom_ops as tfops
from tf_custom_ops.base.fork_server import ServerPool, Setup

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("k", "words"),
    [
        (1, "crashed with SIGSEGV"),
        (2, "crashed with SIG"),
        (3, "ended the process with status 7"),
        (4, "did not return in 1 s"),
        (6, "did not return in 1 s"),
    ],
    ids=["fault", "exception", "exit", "hang", "hang that prints"],
)
def test_an_op_that_dies_on_its_sample_fails_and_nothing_passes(faulty, k, words):
    with pytest.raises(tfops.CheckError, match=f"Dies {words}") as raised:
        tfops.check(faulty.dies, X, k=k, timeout=1)
    assert [result.status for result in raised.value.report] == ["failed"] + ["skipped"] * 12


def test_memory_is_capped(faulty):
    assert "took over 200 MiB" in failure(faulty.dies, X, k=5, memory_limit=200 << 20).message


def test_a_gradient_that_crashes_leaves_the_forward_checks(faulty):
    function = with_gradient(faulty.sound_double, lambda dy, x: faulty.dies(dy))
    with pytest.raises(tfops.CheckError, match="in the gradient of the sample") as raised:
        tfops.check(function, X, checks=["gradient", "memory"])
    report = raised.value.report
    assert (report["gradient"].status, report["memory"].covered) == ("skipped", ["SoundDouble"])


def test_python_that_hangs_is_not_blamed_on_an_op(faulty):
    finding = failure(lambda x: (faulty.sound_double(x), signal.pause()), X, timeout=1)
    assert (finding.message[:27], finding.script) == ("The function did not return", None)


@pytest.mark.parametrize(
    ("op", "x", "check", "ending"),
    [
        ("looks_up_by_value", normal(30, 40), "bad input", -signal.SIGSEGV),
        ("aborts_on_scalar", X, "bad input", -signal.SIGABRT),
        ("reads_outside_in_vain", normal(30, 40), "memory", None),
    ],
    ids=["a call", "a trace", "only under guards"],
)
def test_the_script_reproduces_the_crash(faulty, op, x, check, ending):
    finding = failure(getattr(faulty, op), x, checks=check)
    assert len(finding.script.splitlines()) < 15 and len(finding.script) < 1000
    if ending:
        rerun = run_forked(finding.script, check=False)
        assert rerun.returncode == ending, rerun.stderr
    else:  # This script calls tfops.check, so it cannot crash the tests.
        with pytest.raises(tfops.CheckError) as raised:
            exec(finding.script, {})
        assert finding.message.splitlines()[-1] in str(raised.value)


def test_it_works_from_a_notebook_with_lambdas():
    code = r"""
        import numpy as np, sys
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in sys.argv[1:]:
            shell.run_cell(cell, store_history=True).raise_error()
        print(shell.display_formatter.format(shell.user_ns["report"])[0]["text/html"])
    """
    cells = [
        "import numpy as np, tensorflow as tf, tf_custom_ops as tfops\n%load_ext tf_custom_ops",
        """%%tfops lib
#include <tfops/op.h>
void Run(tfops::Context& ctx, tfops::In<float, 1> x, tfops::Out<float, 1> y) {
  for (int64_t i = 0; i < x.size(); ++i) y(i) = 3 * x(i);
}
TFOPS_OP("Triple").Input("x: float[n]").Output("y: float[n]").Cpu(Run);""",
        "factor = tf.constant(3.0)\ntfops.gradient(lib.triple)(lambda op, dy: factor * dy);",
        "def branchy(x):\n  if x[0] > 0:\n    x = x * 1\n  return lib.triple(x)",
        "report = tfops.check(branchy, np.float32([1, 2]), reference=lambda x: 3 * x)",
    ]
    html = run_forked(code, *cells).stdout
    assert "8 passed, 4 skipped" in html and "<table>" in html


def scaling(name, factor, has_attr=False):
    return f"""#include <tfops/op.h>
        void Run(tfops::Context&, tfops::In<float, 0> x, tfops::Out<float, 0> y
                 {", int64_t" * has_attr}) {{
          y() = {factor} * x();
        }}
        TFOPS_OP("{name}").Input("x: float[]").Output("y: float[]")
            {'.Attr("k: int = 0")' * has_attr}.Cpu(Run);"""


def test_the_child_runs_the_latest_edit_and_gradient():
    def load(factor, has_attr=False):
        return tfops.load_inline(scaling("Evolving", factor, has_attr))

    first = load(2).evolving
    tfops.gradient(first)(lambda op, dy: 2 * dy)
    load(3)
    assert failure(first, 1.0, checks="gradient").expected == pytest.approx(3, rel=1e-3)

    renamed = load(4, has_attr=True).evolving
    tfops.gradient(renamed)(lambda op, dy: {"x": 4 * dy})
    assert result("gradient", renamed, 1.0).status == "passed"
    assert failure(first, 1.0, checks="gradient").expected == pytest.approx(3, rel=1e-3)


def test_tensorflows_own_loading_and_registering_serve_too(write):
    source = write("op.cc", scaling("Bare", 2))
    path = tfops.build(source, source.with_suffix(".so"))
    module = tf.load_op_library(str(path))
    tf.RegisterGradient("Bare")(lambda op, dy: 5 * dy)
    assert failure(lambda x: module.bare(x), np.ones((), np.float32), checks="gradient").actual == 5
    path.unlink()
    with pytest.raises(tfops.Error, match="Cannot find the file that Bare was loaded from"):
        tfops.check(module.bare, 1.0)


@pytest.mark.skipif(IS_CLANG, reason="only g++ has -wrapper")
@needs("g++")
def test_a_library_that_the_function_loads_itself_is_built_off_the_clock(write):
    source = write("op.cc", one_op("LoadedLate", "y() = *(volatile float*)nullptr;"))
    slowly = ["-wrapper", 'sh,-c,sleep 0.6; exec "$0" "$@"']
    finding = failure(lambda: tfops.load(source, cflags=slowly).loaded_late(), timeout=1)
    assert (finding.signal, str(source) in finding.script) == ("SIGSEGV", True)


@pytest.mark.skipif(tf.__version__.startswith("2.15."), reason="needs Keras 3")
def test_traced_functions_and_keras_layers_are_sent(faulty):
    class Scaled(tf.keras.layers.Layer):
        def build(self, shape):
            self.weight = self.add_weight(name="weight", shape=shape[-1:], initializer="ones")

        def call(self, x):
            return faulty.sound_double(x) * self.weight

    model = tf.keras.Sequential([tf.keras.layers.Dense(2), Scaled()])
    assert result("sharding", model, X).status == "passed"  # Each worker draws the same weights.
    expected = model(X).numpy()
    traced = tf.function(lambda x: faulty.stops_short(model(x)))
    traced(X)
    assert "StopsShort never wrote" in failure(traced, X, checks="memory").message
    report = tfops.check(model, X, reference=lambda x: expected, checks=["reference", "modes"])
    assert (report["reference"].status, report["modes"].status) == ("passed", "passed")


def test_what_cannot_be_sent_is_named(faulty):
    lock = threading.Lock()
    with pytest.raises(tfops.Error, match=r"cannot be sent to the child process.*_thread\.lock"):
        tfops.check(lambda x: lock and x, X)

    tfops.gradient(faulty.only_float)(lambda op, dy: lock and dy)
    try:
        assert result("shapes", faulty.sound_double, X).status == "passed"
        with pytest.raises(tfops.Error, match="The gradient of OnlyFloat cannot be sent"):
            tfops.check(faulty.only_float, X)
    finally:
        tfops.gradient(faulty.only_float)(lambda op, dy: dy / 3)


def test_a_check_inside_a_check_is_refused():
    assert "inside a check" in failure(lambda x: tfops.check(tf.sin, x), X).message


def test_with_no_compiler_what_needs_the_probe_is_skipped(faulty, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    report = tfops.check(faulty.writes_its_limit, X, checks=["sharding", "memory", "shapes"])
    assert [report[n].status for n in ("sharding", "memory", "shapes")] == [
        "skipped",
        "skipped",
        "passed",
    ]
    assert "compiler not found" in report["sharding"].skipped[0]


def test_threads_get_a_server_each(faulty):
    with futures.ThreadPoolExecutor(2) as pool:
        ops = [faulty.swaps_sides, faulty.stops_short]
        found = pool.map(lambda op: failures(op, X, checks=["shapes", "memory"]), ops)
        assert [[finding.check for finding in one] for one in found] == [["shapes"], ["memory"]]


def test_a_spare_server_stays_idle():
    pool = ServerPool(most_idle=2, early_variables=())
    setup = Setup(os.getpid, (), {}, idle_seconds=60)
    with pool.borrow(setup) as latest, pool.borrow(setup) as spare:
        assert latest is not spare
    for _ in range(2):
        with pool.borrow(setup) as server:
            assert server is latest
    latest.close()
    spare.close()


def test_no_process_outlives_a_killed_caller(faulty, tmp_path):
    code = """
        import os, sys, threading, time, psutil, tf_custom_ops as tfops

        def die_once_the_op_hangs():
            while not os.path.exists(sys.argv[2]):
                time.sleep(0.02)
            print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
            os.kill(os.getpid(), 9)

        threading.Thread(target=die_once_the_op_hangs, daemon=True).start()
        dies = tfops.load_library(sys.argv[1]).dies
        tfops.check(lambda x: (open(sys.argv[2], "w").close(), dies(x, k=4)), [1.0], timeout=500)
    """
    caller = run_forked(code, faulty.path, tmp_path / "hangs", check=False, timeout=120)
    children = [int(pid) for pid in caller.stdout.split()]
    assert len(children) >= 2, caller.stderr
    wait_until(lambda: not any(map(is_running, children)))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
