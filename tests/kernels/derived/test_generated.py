"""Seeded random kernels, whose derivatives are compared with finite differences."""

import os
import random

import numpy as np
import pytest
import tensorflow as tf
from derivative_cases import assert_derivatives, flat, gradients, random_like, tangents

import tf_custom_ops as tfops

# Set TFOPS_TEST_SEED to try other kernels.
_FIRST = int(os.environ.get("TFOPS_TEST_SEED", "0"))
_SEEDS = range(_FIRST, _FIRST + 24)

_FORMS = [
    *("({} + {})", "({} - {})", "({} * {})", "({} * 0.5)", "(1 - {})", "(-{})"),
    *("({} / (2 + std::cos({})))", "std::tanh({})", "tfops::sin({})", "exp(-std::abs({}))"),
    *("std::max<T>({}, {})", "std::fmin({}, {})", "({} > 0.1 ? T({}) : T({}))"),
    *("std::hypot({}, 1)", "std::atan({})"),
]


class Generator:
    """Writes a function of x[n, m], w[m] and s, with the outputs y[n, m] and z[n]."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        # Kernels that read nothing back take the lean methods, and the others the general ones.
        self.reads_own, self.reads_others = seed % 3 > 0, seed % 3 > 1

    def expression(self, leaves, depth=3):
        if depth == 0 or self.rng.random() < 0.2:
            return self.rng.choice(leaves)
        form = self.rng.choice(_FORMS)
        return form.format(*(self.expression(leaves, depth - 1) for _ in range(form.count("{}"))))

    def statement(self, targets, leaves):
        target = self.rng.choice(targets)
        signs = ["+=", "+=", "-=", *["=", "*="] * (self.reads_own or target == "local")]
        line = f"{target} {self.rng.choice(signs)} std::tanh({self.expression(leaves)});"
        guard = self.rng.choice(["", "", "if (j % 2) ", "if (x(i, j) > 0) "])
        return guard + line

    def shard(self, reads, writes):
        leaves = ["x(i, j)", "x((i + 1) % n, 0)", "w(j)", "s", "shared", "local", "T(0.3)"]
        leaves += ["y(i, j)", "y(i, (j + 1) % m)", "z(i)"] * self.reads_own
        leaves += [f"{reads}((i + j) % n)"] * 2 * self.reads_others
        targets = ["y(i, j)", "y(i, j)", "z(i)", "local", *[f"{writes}(i)"] * self.reads_others]
        body = "\n".join(self.statement(targets, leaves) for _ in range(self.rng.randint(2, 4)))
        return f"""ctx.{self.rng.choice(["Shard", "ShardUneven"])}(n, [&](int64_t a, int64_t b) {{
          for (int64_t i = a; i < b; ++i) {{
            T local = {self.rng.choice(["0", "s", "x(i, 0)"])};
            for (int64_t j = 0; j < m; ++j) {{ {body} }}
          }}
        }});"""

    def serial(self):
        leaves = ["s", "w(0)", "shared", *["z(1)", "p(0)", "q(2)"] * self.reads_others]
        return f"shared = {self.expression(leaves)}; z(0) += shared;"

    def source(self, name):
        stages = [("p", "q"), ("q", "p"), ("p", "q")][: self.rng.randint(1, 3)]
        body = "\n".join(f"{self.serial()}\n{self.shard(*stage)}" for stage in stages)
        return f"""
        template <class T>
        void {name}(tfops::Context& ctx, tfops::In<T, 2> x, tfops::In<T, 1> w, T s,
                    tfops::Out<T, 2> y, tfops::Out<T, 1> z) {{
          const int64_t n = x.dim(0), m = x.dim(1);
          const auto p = ctx.Scratch<T>(n), q = ctx.Scratch<T>(n);
          T shared = s;
          y.fill(0), z.fill({self.rng.choice(["0", "s"])}), p.fill(s), q.fill(1);
          {body}
        }}
        TFOPS_OP("{name}").Input("x: T[n, m]").Input("w: T[m]").Input("s: T[]")
            .Output("y: T[n, m]").Output("z: T[n]").Cpu(TFOPS_DIFFERENTIABLE({name}, double));
        """


@pytest.fixture(scope="module")
def generated():
    sources = [Generator(seed).source(f"Random{seed}") for seed in _SEEDS]
    header = "#include <tfops/op.h>\n#include <algorithm>\n#include <cmath>\n"
    return tfops.load_inline(header + "".join(sources), cflags=["-O1"])


@pytest.mark.parametrize("seed", _SEEDS)
def test_derivatives_match_finite_differences(generated, seed):
    rng = np.random.default_rng(seed)
    arrays = [rng.normal(size=shape) for shape in ([5, 3], [3], [])]
    assert_derivatives(getattr(generated, f"random{seed}"), *arrays)


@pytest.mark.parametrize("seed", _SEEDS)
def test_many_units_in_reverse_match_forward_mode(generated, seed):
    """Finite differences would meet a jump among so many branches. Forward mode uses no tape."""
    rng, function = np.random.default_rng(seed), getattr(generated, f"random{seed}")
    inputs = [tf.constant(rng.normal(size=shape)) for shape in ([900, 4], [4], [])]
    direction, weights = random_like(rng, inputs), random_like(rng, function(*inputs))
    reverse = flat(gradients(function, inputs, weights)) @ flat(direction)
    assert reverse == pytest.approx(flat(tangents(function, inputs, direction)) @ flat(weights))
