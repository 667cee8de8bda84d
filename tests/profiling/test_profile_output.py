"""Tables, pictures and traces of a profile with known times, and TensorFlow's own profiler."""

import io
import json
import os
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tf_custom_ops as tfops
from tf_custom_ops.profiling.timings import Block, Kernel, Recommendation, ShardCall
from tf_custom_ops.profiling.tuning import _is_beyond_chance

BLOCKS = [Block(0, 0.002, 0.005, 0, 6), Block(1, 0.003, 0.004, 6, 10)]
ADVICE = Recommendation(1_000_000, 1.5, False, {5: 0.006, 1_000_000: 0.004})
CALL = ShardCall(0, 0.002, 0.005, "My>Op", 10, 5, False, 2, BLOCKS, ADVICE, 0)
KERNELS = [Kernel(0, 0.001, 0.005, "My>Op")]
PROFILE = tfops.Profile("<$\\oops$>", 2, 0.006, KERNELS, [CALL], {1: 0.005, 2: 0.004}, ["A note."])


def words(profile):
    return " ".join(str(profile).split())


def test_derived_figures():
    assert CALL.measured_cost == pytest.approx(1.2e6)
    assert CALL.imbalance == pytest.approx(0.5)
    assert (PROFILE.kernel_seconds, PROFILE.outside_shard) == pytest.approx((0.004, 0.001))
    assert PROFILE.speedup == {1: 1, 2: 1.25}


def test_the_table():
    text = words(PROFILE)
    assert "6 ms a run, 4 ms of it in kernels, and 1 ms of that (25%) outside Shard" in text
    assert "1. My>Op 1 10 5 1,200,000 2 2 of 2 3 ms 50%" in text
    assert "speed-up 1.00x 1.25x" in text
    assert "Use a cost of 1,000,000. The op then runs 1.50x as fast. Its threads' shares" in text
    assert text.endswith("A note.")


def test_a_cost_that_is_harmless_only_at_this_size():
    kept = replace(CALL, recommendation=Recommendation(5, 1.01, True, {}))
    text = words(replace(PROFILE, calls=[kept]))
    assert "harmless at this size. Any gain is within noise" in text
    assert "the measured 1,200,000 is safer" in text


def test_many_calls_are_summed_or_left_out():
    assert "1. My>Op 500 10" in words(replace(PROFILE, calls=[CALL] * 500))
    text = words(replace(PROFILE, calls=[replace(CALL, _site=site) for site in range(500)]))
    assert "30. My>Op" in text and "31. My>Op" not in text


def test_the_timeline_has_each_block_on_its_thread():
    (axes,) = PROFILE.plot_timeline().axes
    boxes = [path.get_extents() for bars in axes.collections[2:] for path in bars.get_paths()]
    drawn = sorted((box.y0 + 0.4, box.x0, box.x1) for box in boxes)
    np.testing.assert_allclose(drawn, [(0, 1, 4), (1, 2, 3)], atol=1e-9)


def test_pictures_are_saved_and_shown_inline(tmp_path):
    figure = PROFILE.plot_scaling(tmp_path / "new" / "scaling.svg")
    assert list(figure.axes[0].lines[1].get_ydata()) == [1, 1.25]
    assert "<svg" in (tmp_path / "new" / "scaling.svg").read_text()
    assert np.asarray(Image.open(io.BytesIO(PROFILE.plot_timeline()._repr_png_()))).std() > 10
    page = PROFILE._repr_html_()
    assert page.count('src="data:image/png') == 2
    assert "&lt;$\\oops$&gt;" in page and "My&gt;Op" in page
    with pytest.raises(tfops.Error, match=r"use \.png"):
        PROFILE.plot_timeline(tmp_path / "timeline.doc")


def test_the_chrome_trace(tmp_path):
    PROFILE.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [(e["cat"], e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
    assert spans == [
        ("kernel", 0, 1000, 4000),
        ("shard", 0, 2000, 3000),
        ("block", 0, 2000, 3000),
        ("block", 1, 3000, 1000),
    ]
    assert events[3]["args"] == {"start": 6, "limit": 10}
    with pytest.raises(tfops.Error, match="Cannot write"):
        PROFILE.write_trace(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["trace.json"]


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for write in (PROFILE.write_trace, PROFILE.plot_scaling):
        with pytest.raises(tfops.Error, match="name a file"):
            write(pipe)
    assert pipe.is_fifo()


def test_tensorflows_profiler_counts_namespaced_ops_as_ops(declared, tmp_path):
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    @tf.function
    def step(features, counts):
        pooled = tfops.ops.roi_pool(features, [[0, 0, 0, 3, 3]], 2)
        return tf.gradients(pooled, features), declared.declared_total(counts)

    inputs = tf.ones([1, 4, 4, 1]), tf.ones([2], tf.int64)
    step.get_concrete_function(*inputs)
    with tf.profiler.experimental.Profile(str(tmp_path)):
        step(*inputs)
    space = xplane_pb2.XSpace.FromString(next(tmp_path.rglob("*.xplane.pb")).read_bytes())
    # An event gets a display name only if the profiler takes it for an op's.
    shown = {e.display_name for plane in space.planes for e in plane.event_metadata.values()}
    assert {"TfOps_RoiPool", "TfOps_RoiPoolGrad", "Declared_Total"} <= shown


@pytest.mark.parametrize(
    ("wins", "losses", "is_real"), [(7, 0, True), (6, 1, False), (12, 2, True), (55, 45, False)]
)
def test_a_gain_must_win_more_turns_than_chance_would(wins, losses, is_real):
    assert _is_beyond_chance([1.5] * wins + [0.9] * losses) == is_real
