import os

import numpy as np
import pytest
from checking import X, failure, failures, normal, result

import tf_custom_ops as tfops
from tf_custom_ops.workers import running

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("ignores_start", "With one unit in each block"),
        ("carries_a_sum", "With one unit in each block"),
        ("reads_earlier_block", "With blocks in reverse order"),
        ("shares_scratch", "With concurrent blocks"),
        ("racing_local_sum", "With concurrent blocks"),
        ("drops_remainder", "With 5 threads in the pool"),
    ],
)
def test_a_result_that_depends_on_the_split_is_found(faulty, op, words):
    finding = failure(getattr(faulty, op), X, checks="sharding")
    assert words in finding.message
    assert finding.where.startswith("y") and finding.expected != finding.actual


@pytest.mark.parametrize(
    ("op", "where"), [("writes_its_limit", "y[0, 1]"), ("scatters", "y[0, 0]"), ("racing_sum", "y")]
)
def test_two_blocks_that_write_one_element_are_named(faulty, op, where):
    finding = failures(getattr(faulty, op), X, checks="sharding")[-1]
    assert finding.where == where
    assert "The blocks [0, 1) and [1, 2)" in finding.message


@pytest.mark.parametrize("form", [1, 2, 3], ids=["captured", "static", "indexed"])
def test_a_race_inside_one_instruction_is_found(faulty, form):
    assert failure(faulty.racing_count, X, k=form, checks="sharding").expected == 12


def test_a_large_sample_shows_an_overlap_too(faulty):
    finding = failure(faulty.writes_its_limit, normal(1000, 1000), checks="sharding")
    assert "both write" in finding.message


@pytest.mark.parametrize("form", range(1, 6))
def test_every_form_of_parallel_for_is_covered(faulty, form):
    assert "both write" in failure(faulty.uses_parallel_for, X, k=form, checks="sharding").message


@pytest.mark.parametrize("op", ["locked_sum", "atomic_sum"])
def test_rounding_is_told_from_a_wrong_answer(faulty, op):
    x = normal(100)
    (finding,) = result("sharding", getattr(faulty, op), x - x.mean()).findings
    assert (finding.level, "by rounding alone" in finding.message) == ("warning", True)
    exact = result("sharding", getattr(faulty, op), np.arange(12, dtype=np.float32))
    assert (exact.status, "behind a lock or atomics" in exact.covered[0]) == ("passed", True)


@pytest.mark.parametrize("op", ["relies_on_fixed_blocks", "scratch_for_each_worker"])
def test_what_the_pool_promises_is_kept(faulty, op):
    assert result("sharding", getattr(faulty, op), X).status == "passed"


def test_an_op_that_does_not_split_is_skipped_and_not_passed(faulty):
    skipped = result("sharding", faulty.asks_for_one_thread, X)
    assert (skipped.status, "gives no work to Shard" in skipped.skipped[0]) == ("skipped", True)


def test_a_declared_op_is_not_cut_for_timing():
    # Its first unit would otherwise be a Shard of its own, and its overlap would pass unseen.
    library = tfops.load_inline("""#include <tfops/op.h>
        void Run(tfops::Context& ctx, tfops::In<float, 1> x, tfops::Out<float, 1> y) {
          ctx.Shard(x.size(), [&](int64_t start, int64_t limit) {
            for (int64_t i = start; i < (limit == 1 ? 2 : limit); ++i) y(i) = x(i);
          });
        }
        TFOPS_OP("FirstUnitOverlaps").Input("x: float[n]").Output("y: float[n]").Cpu(Run);""")
    assert failure(library.first_unit_overlaps, X.ravel(), checks="sharding").where == "y[1]"


def test_races_show_on_a_single_core(faulty):
    result("shapes", faulty.sound_double, X)
    server, cores = running._servers._idle[-1][1]._process.pid, os.sched_getaffinity(0)
    os.sched_setaffinity(server, [min(cores)])  # Its workers inherit that.
    try:
        alone = result(
            "reference", lambda: np.int32(len(os.sched_getaffinity(0))), reference=lambda: 1
        )
        found = [
            failure(op, np.arange(12.0, dtype="f"), checks=["sharding", "repeatability"]).check
            for op in (faulty.shares_scratch, faulty.racing_count, faulty.scratch_in_kernel)
        ]
    finally:
        os.sched_setaffinity(server, cores)
    assert alone.status == "passed"
    assert found == ["sharding", "sharding", "repeatability"]
