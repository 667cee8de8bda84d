"""Helpers for the tests of tfops.check."""

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


X = normal(3, 4)


def failures(op, *inputs, **options):
    with pytest.raises(tfops.CheckError) as raised:
        tfops.check(op, *inputs, **options)
    found = [finding for finding in raised.value.report.findings if finding.level == "failed"]
    assert all(finding.cause for finding in found)
    return found


def failure(op, *inputs, **options):
    (finding,) = failures(op, *inputs, **options)
    return finding


def result(check, op, *inputs, **options):
    """Of one check that must not fail."""
    return tfops.check(op, *inputs, checks=check, **options)[check]


def passed(report):
    """The names of the checks that ran, in a report that must have no finding."""
    assert report.findings == []
    return {result.name for result in report if result.status == "passed"}


def with_gradient(forward, backward):
    """`backward` takes dy and the inputs."""
    return tf.custom_gradient(lambda *x: (forward(*x), lambda dy: backward(dy, *x)))


def only_in(dtype, function):
    """As if it had no other kernels."""

    def restricted(x):
        if x.dtype != dtype:
            raise TypeError(f"no kernel for {x.dtype}")
        return function(x)

    return restricted
