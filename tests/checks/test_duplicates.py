"""One fault is one finding."""

import pytest
import tensorflow as tf
from checking import X, failure, with_gradient

import tf_custom_ops as tfops
from tf_custom_ops.checks.caller.duplicates import merge
from tf_custom_ops.checks.report import Finding, Result


@pytest.mark.slow
def test_what_follows_from_a_fault_is_listed_under_it(faulty):
    checks = ["reference", "memory", "repeatability"]
    with pytest.raises(tfops.CheckError) as raised:
        tfops.check(faulty.stops_short, X, reference=lambda x: 2 * x, checks=checks)
    report = raised.value.report
    (finding,) = report.findings
    assert "never wrote y[2, 3]" in finding.message
    assert "reference" in [other.check for other in finding.also]
    assert report["reference"].status == "failed"
    assert "see the finding under memory" in repr(report)
    assert "Also seen (reference)" in repr(report)


@pytest.mark.slow
def test_an_overrun_explains_the_crashes_on_bad_input(faulty):
    finding = failure(faulty.writes_outside, X[0], checks=["memory", "bad input"])
    assert [finding.check, *{other.check for other in finding.also}] == ["memory", "bad input"]


@pytest.mark.slow
def test_a_wrong_gradient_is_reported_once():
    wrong = with_gradient(tf.square, lambda dy, x: dy * x)
    finding = failure(wrong, X, reference=tf.square, checks=["gradient", "reference"])
    assert [finding.check, *(other.check for other in finding.also)] == ["gradient", "reference"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"check": "memory", "op": "A"}, {"check": "sharding", "op": "B"}),
        ({"check": "memory", "op": "A"}, {"check": "bad input", "op": "A", "kind": "value"}),
        ({"check": "sharding", "level": "warning"}, {"check": "modes"}),
        ({"check": "memory"}, {"check": "gradient", "level": "warning", "kind": "absent"}),
        ({"check": "gradient"}, {"check": "reference"}),
        ({"check": "gradient", "where": "x"}, {"check": "gradient", "where": "w"}),
        ({"check": "bad input", "kind": "value"}, {"check": "bad input", "kind": "wide"}),
        (
            {"check": "bad input", "kind": "value", "where": "rows"},
            {"check": "bad input", "kind": "value", "where": "columns"},
        ),
    ],
)
def test_separate_faults_stay_separate(first, second):
    results = {}
    for fields in (first, second):
        finding = Finding(**{"level": "failed", "message": "", "cause": "", **fields})
        results.setdefault(finding.check, Result(finding.check)).findings.append(finding)
    merge(list(results.values()))
    assert sum(len(result.findings) for result in results.values()) == 2
