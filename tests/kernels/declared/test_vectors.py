"""tfops/vectors.h, used as its page of the manual says."""

import pytest
from forking import run_forked
from roi_reference import instruction_sets
from support import code_blocks

import tf_custom_ops as tfops

ONE_FILE = """
#ifdef TFOPS_VECTOR_BYTES
int Lanes() { return kLanes<float>; }
#else
#include <tfops/op.h>
#define TFOPS_LOOPS __BASE_FILE__
#include <tfops/vectors.h>
void Run(tfops::Context&, tfops::Out<int, 0> y) { y() = TFOPS_DISPATCH(Lanes)(); }
TFOPS_OP("Lanes").Output("y: int32[]").Cpu(Run);
#endif
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    texts = [*code_blocks("docs/speed.md", "cpp")[:2], ONE_FILE]
    for name, text in zip(["clip_loops.inc", "clip.cc", "lanes.cc"], texts):
        (folder / name).write_text(text)
    return tfops.build(folder)


@pytest.mark.slow
@pytest.mark.parametrize("isa", [*instruction_sets(), "mmx"])
def test_each_instruction_set_runs_its_own_copy(library, isa):
    code = """
        import sys, numpy as np, tensorflow as tf
        lib = tf.load_op_library(sys.argv[1])
        for dtype in (tf.float32, tf.float64, tf.float16, tf.bfloat16):
            for size in (0, 1, 15, 16, 17, 100_003):
                x = tf.cast(np.random.default_rng(size).normal(size=size), dtype)
                assert np.all(lib.clip(x, 0.5) == tf.clip_by_value(x, -0.5, 0.5))
        print(int(lib.lanes()))
    """
    result = run_forked(code, library, check=isa != "mmx", TFOPS_ISA=isa)
    if isa == "mmx":
        assert 'Clip: TFOPS_ISA is "mmx"' in result.stderr
    else:
        assert int(result.stdout) == {"avx2": 8, "avx512": 16}.get(isa, 4)
