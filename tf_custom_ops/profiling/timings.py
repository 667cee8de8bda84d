"""What a profile has measured. Times are in seconds, and moments count from the run's start."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

CYCLES_PER_SECOND = 3e9  # Shard's costs are in cycles. The C++ side assumes the same clock rate.


@dataclass(frozen=True)
class _Span:
    thread: int  # Threads are numbered from 0, starting with those that ran kernels.
    began: float
    ended: float

    @property
    def seconds(self) -> float:
        return self.ended - self.began


@dataclass(frozen=True)
class Kernel(_Span):
    """One run of an op's `Compute`."""

    op: str


@dataclass(frozen=True)
class Block(_Span):
    """The units from `start` up to `limit`, as one thread ran them."""

    start: int
    limit: int


@dataclass(frozen=True)
class Recommendation:
    """The outcome of trying other costs.

    Attributes:
        cost_per_unit: The cost to use. If the gain is within noise, it is the present one.
        gain: The op's time at the present cost over its time at the best other, timed afresh.
        within_noise: Whether that gain is too small or too unsteady to act on.
        tried: The op's seconds at each cost tried, one for each way of cutting the work.
        changes_results: Whether the op gave other results at the recommended cost.
    """

    cost_per_unit: int
    gain: float
    within_noise: bool
    tried: dict[int, float]
    changes_results: bool = False


@dataclass(frozen=True)
class ShardCall(_Span):
    """One call of `Shard` or `ParallelFor`.

    Attributes:
        op: The op whose kernel made it.
        total: Its units of work.
        cost_per_unit: As declared. None for blocks of a fixed size.
        is_timed: Whether it is a `ctx.Shard` without a cost, which measured the cost itself.
        threads: How many threads it was allowed to use.
        shards: Its blocks, in the order of their units.
        recommendation: None if no other cost was tried.
    """

    op: str
    total: int
    cost_per_unit: int | None
    is_timed: bool
    threads: int
    shards: list[Block] = field(repr=False)
    recommendation: Recommendation | None
    _site: int = field(repr=False)  # Equal for calls from one place with one total and cost.

    @property
    def measured_cost(self) -> float:
        """The blocks' time for each unit, in cycles of a 3 GHz clock, like `cost_per_unit`."""
        return sum(block.seconds for block in self.shards) / self.total * CYCLES_PER_SECOND

    @property
    def imbalance(self) -> float:
        """How much longer the busiest thread worked than the mean of those that took part."""
        busy: Counter[int] = Counter()
        for block in self.shards:
            busy[block.thread] += round(block.seconds * 1e9)
        return (
            max(busy.values()) * len(busy) / sum(busy.values()) - 1 if any(busy.values()) else 0.0
        )


@dataclass(frozen=True, repr=False)
class Timings:
    """The run of median length on the largest pool, and what the other runs showed.

    Attributes:
        name: The name of the op or function.
        threads: The size of the pool.
        seconds: The whole run, with Python and TensorFlow's dispatch.
        kernels: Each kernel that ran, in the order of their starts.
        calls: Each `Shard` call, in the same order.
        scaling: The median of `kernel_seconds`, by the size of the pool.
        notes: What could not be measured, and why.
    """

    name: str
    threads: int
    seconds: float
    kernels: list[Kernel]
    calls: list[ShardCall]
    scaling: dict[int, float]
    notes: list[str]

    @property
    def kernel_seconds(self) -> float:
        """The time during which any kernel ran."""
        return covered((span.began, span.ended) for span in [*self.kernels, *self.calls])

    @property
    def outside_shard(self) -> float:
        """The part of `kernel_seconds` during which no `Shard` call ran."""
        return self.kernel_seconds - covered((call.began, call.ended) for call in self.calls)

    @property
    def speedup(self) -> dict[int, float]:
        """The speed-up over one thread, for each size of pool."""
        return {threads: self.scaling[1] / seconds for threads, seconds in self.scaling.items()}


def covered(spans: Iterable[tuple[float, float]]) -> float:
    """The length of the union of these intervals."""
    length, reached = 0.0, float("-inf")
    for began, ended in sorted(spans):
        length += max(0, ended - max(began, reached))
        reached = max(reached, ended)
    return length
