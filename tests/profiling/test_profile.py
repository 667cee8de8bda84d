"""What a profile measures and recommends. The units sleep, so nothing here depends on speed."""

import numpy as np
import pytest
import tensorflow as tf

import tf_custom_ops as tfops

pytestmark = pytest.mark.slow

X = np.zeros(16, np.float32)
COSTLY = 10**7


def glance(op, *inputs, **options):
    return tfops.profile(op, *inputs, **{"threads": 2, "recommend": False, **options})


def assert_tiles(call):
    edges = [0, *(block.limit for block in call.shards)]
    assert [block.start for block in call.shards] == edges[:-1]
    assert edges[-1] == call.total
    assert all(call.began <= block.began <= block.ended <= call.ended for block in call.shards)


def test_a_hand_written_kernel_shows_its_blocks_and_scaling(nap):
    profile = glance(nap, X, 2000, COSTLY, threads=4)
    (call,), (kernel,) = profile.calls, profile.kernels
    assert (call.op, call.total, call.cost_per_unit, call.threads) == ("Nap", 16, COSTLY, 4)
    assert (call.is_timed, call.recommendation) == (False, None)
    assert_tiles(call)
    assert len({block.thread for block in call.shards}) >= 4
    assert 6e6 <= call.measured_cost < 60e6  # 2 ms, and whatever a busy machine adds.
    assert 0 < kernel.began <= call.began <= call.ended <= kernel.ended < profile.seconds
    assert list(profile.speedup) == [1, 2, 4]
    assert profile.speedup[1] == 1 < profile.speedup[2] < profile.speedup[4]


def test_time_outside_shard_and_imbalance(nap):
    profile = glance(
        lambda x: [nap(x, 500, COSTLY, "serial"), nap(x[:2], 30_000, COSTLY, "uneven")], X
    )
    assert 0.024 <= profile.outside_shard < profile.kernel_seconds - 0.030
    assert profile.calls[1].imbalance > 0.8
    assert "which is most in Nap" in " ".join(str(profile).split())


def test_every_way_to_share_work_is_one_call(nap):
    styles = ["parallel_for", "ids", "fixed", "nested"]
    profile = glance(
        lambda x: [nap(x, 10, COSTLY, style) for style in styles] + [nap(x[:0], 0, 1)], X
    )
    assert [call.cost_per_unit for call in profile.calls] == [COSTLY, COSTLY, None, COSTLY]
    assert [block.start for block in profile.calls[2].shards] == [0, 3, 6, 9, 12, 15]
    for call in profile.calls:
        assert_tiles(call)


def test_a_timed_shard_is_one_call_although_it_samples(bin_mean):
    profile = tfops.profile(bin_mean, tf.ones([64, 8]), width=4, threads=2)
    (call,) = profile.calls
    assert (call.op, call.total, call.is_timed) == ("BinMean", 64, True)
    assert_tiles(call)
    assert call.recommendation.within_noise
    assert len(call.recommendation.tried) > 2
    assert "Let it time itself" in str(profile)


def test_a_cost_too_low_gets_the_measured_one(nap):
    profile = tfops.profile(nap, X, 1000, 1, threads=[4])
    (call,) = profile.calls
    found = call.recommendation
    assert len(call.shards) == 1
    assert not found.within_noise and not found.changes_results
    assert found.gain > 1.5
    assert found.tried[found.cost_per_unit] < found.tried[1]
    assert len(glance(nap, X, 1000, found.cost_per_unit, threads=[4]).calls[0].shards) >= 4
    assert f"Use a cost of {found.cost_per_unit:,}" in str(profile)


def test_each_place_gets_its_own_advice(nap):
    profile = tfops.profile(nap, X, 1000, COSTLY, "twice", threads=2)
    idle, busy = (call.recommendation for call in profile.calls)
    assert min(idle.tried) < min(busy.tried)  # Each is the nearest to what its own units take.
    assert (busy.within_noise, busy.cost_per_unit) == (True, COSTLY) or busy.cost_per_unit > 10**4
    assert max(busy.tried.values()) > 1.3 * busy.tried[COSTLY]
    assert max(idle.tried.values()) < max(busy.tried.values())


def test_a_cost_too_high_is_lowered(nap):
    found = tfops.profile(nap, X, 0, COSTLY, threads=2).calls[0].recommendation
    assert found.cost_per_unit < 10**4
    assert not found.within_noise


def test_advice_that_would_change_the_results_says_so(nap):
    profile = tfops.profile(nap, X, 1000, 1, "racy", threads=2)
    assert profile.calls[0].recommendation.changes_results
    assert "tfops.check" in str(profile)


def test_a_crash_at_another_cost_leaves_the_profile(nap):
    profile = tfops.profile(nap, X, 100, 1, "fragile", threads=2)
    assert profile.calls[0].recommendation is None
    assert "SIGABRT" in profile.notes[0] and "at a cost of" in profile.notes[0]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_gradient_ops(wrap):
    pool = wrap(lambda x: tfops.ops.roi_pool(x, [[0, 0, 0, 5, 5]], 3))
    profile = glance(pool, tf.ones([1, 8, 8, 4]), gradient=True)
    assert [call.op for call in profile.calls] == [
        "TfOps>RoiPool",
        "TfOps>RoiPoolGrad",
    ]


def test_tensorflows_own_ops():
    crop = {"boxes": [[0.0, 0, 1, 1]] * 3, "box_ind": [0, 0, 0], "crop_size": [2, 2]}
    (call,) = glance(tf.raw_ops.CropAndResize, image=tf.ones([1, 4, 4, 1]), **crop).calls
    assert (call.op, call.total) == ("CropAndResize", 3)
    assert "No kernel gave Shard" in str(glance(tf.sin, X, threads=1))


def test_failures_of_the_op(nap):
    with pytest.raises(tf.errors.InvalidArgumentError, match="micros is negative"):
        glance(nap, X, -1, 1)
    with pytest.raises(TypeError, match="cost"):
        glance(nap, X, 1)
    with pytest.raises(tfops.Error, match=r"SIGABRT.*pool of 2"):
        glance(nap, X, 0, COSTLY, "fragile")
    with pytest.raises(tfops.Error, match=r"Nap did not return in 0.5 s.*raise timeout"):
        glance(nap, X, 10**7, 1, timeout=0.5)
    with pytest.raises(tfops.Error, match="200,000"):
        glance(nap, X, 0, 1, "endless")
    with pytest.raises(tfops.Error, match="no gradient"):
        glance(tf.sign, X.astype(np.int32), gradient=True)
    with pytest.raises(tfops.Error, match="ran no op"):
        glance(lambda x: x, X)


@pytest.mark.parametrize(
    "option",
    [{"threads": value} for value in (0, 1025, [], [2, "4"], 1.5, range(1, 10**12))]
    + [{"timeout": value} for value in (0, float("nan"), "1")],
    ids=str,
)
def test_bad_options(option):
    with pytest.raises(tfops.Error, match=f"{next(iter(option))} must be"):
        tfops.profile(tf.sin, X, **option)
