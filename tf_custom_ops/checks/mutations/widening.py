"""Calls with one dimension in the thousands, where a buffer of a fixed size overflows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

from ..worker import Call
from .basic import Growth, Mutation, resized
from .dimensions import Dimensions
from .ragged import with_fitting_splits

_WIDE = 4096  # Sizes grow beyond this, which is a popular length for a fixed buffer.
_MOST_BYTES = 8 << 20
_MOST_SUBSETS = 16


class Widening:
    """Grows each dimension as far as the op allows. `accepts` runs a call, and may crash."""

    def __init__(self, call: Call, accepts: Callable[[Mutation], bool]) -> None:
        self._call, self._accepts, self._dimensions = call, accepts, Dimensions(call)
        self._sizes = {name: size for name, size in self._dimensions.sizes.items() if size > 0}

    def mutations(self, skip: Callable[[str], None]) -> Iterator[Mutation]:
        done = {name for name, size in self._sizes.items() if size > _WIDE}
        for name, size in self._sizes.items():
            if name in done:
                continue
            goal = 1 << (_WIDE // size).bit_length()
            names, factor = self._widest(name, goal)
            done.update(other for other in names if self._sizes[other] * factor > _WIDE)
            if factor < goal and size * factor < 1000 and not self._fits(names, 2 * factor):
                skip(
                    f"{self._call.name} with {name} above {size * factor}, since the inputs would "
                    "be too large"
                )
            if factor > 1 and (mutation := self._scaled(names, factor)):
                yield mutation

    def _widest(self, name: str, goal: int) -> tuple[tuple[str, ...], int]:
        """The sizes that must grow together for this one to grow most, and by what factor."""
        best: tuple[str, ...] = (name,)
        reached = 1
        for names in self._groups(name):
            top = goal
            while top > reached and not self._fits(names, top):
                top //= 2
            if top <= reached:
                continue
            # Doubling keeps a size divisible, or a power of two. Tripling keeps it odd.
            least = next((factor for factor in (2, 3) if self._is_accepted(names, factor)), 0)
            if not least:
                continue
            top += least == 3
            if self._is_accepted(names, top):
                best, reached = names, top
            elif reached == 1:
                best, reached = names, self._largest_accepted(names, least, top)
        return best, reached

    def _largest_accepted(self, names: tuple[str, ...], accepted: int, refused: int) -> int:
        """Bisects for the op's own size limit, which may be higher than its buffer allows."""
        while refused - accepted > 1:
            middle = (accepted + refused) // 2
            if self._is_accepted(names, middle):
                accepted = middle
            else:
                refused = middle
        return accepted

    def _groups(self, name: str) -> Iterator[tuple[str, ...]]:
        """The size alone, then with others that the op may tie to it, the likeliest first."""

        def of_size(size: int) -> tuple[str, ...]:
            return tuple(n for n, other in self._sizes.items() if other == size and n != name)

        equal = of_size(self._sizes[name])
        subsets = (s for n in range(1, len(equal)) for s in itertools.combinations(equal, n))
        classes = [of_size(size) for size in sorted({*self._sizes.values()} - {self._sizes[name]})]
        companions = [(), equal, *itertools.islice(subsets, _MOST_SUBSETS)]
        companions += [*classes, *(equal + others for others in classes)]
        return ((name, *others) for others in dict.fromkeys(companions))

    def _is_accepted(self, names: tuple[str, ...], factor: int) -> bool:
        mutation = self._scaled(names, factor)
        return bool(mutation and self._accepts(mutation))

    def _fits(self, names: tuple[str, ...], factor: int) -> bool:
        shapes = self._dimensions.shapes({name: self._sizes[name] * factor for name in names}) or {}
        # Empty axes are left out, or they would allow absurd sizes in the others.
        size = sum(
            math.prod(filter(None, shape)) * self._call.inputs[index].itemsize
            for index, shape in shapes.items()
        )
        return bool(size <= _MOST_BYTES + self._call.input_bytes)

    def _scaled(self, names: tuple[str, ...], factor: float) -> Mutation | None:
        call, sizes = self._call, {name: self._sizes[name] * int(factor) for name in names}
        shapes = self._dimensions.shapes(sizes)
        if shapes is None:
            return None
        inputs = {
            index: resized(call.inputs[index], shape)
            for index, shape in shapes.items()
            if tuple(shape) != call.inputs[index].shape
        }
        attrs = {name: size for name, size in sizes.items() if name in call.attrs}
        targets = [*(call.input_names[index] for index in inputs), *attrs]
        words = [f"{call.input_names[i]} of shape {list(x.shape)}" for i, x in inputs.items()]
        words += [f"{name}={size}" for name, size in attrs.items()]
        if not targets:
            return None
        growth = Growth(names[0], repr(names), factor, lambda less: self._scaled(names, less))
        changed = call.with_inputs({**self._dimensions.size_inputs(sizes), **inputs}).with_attrs(
            attrs
        )
        return Mutation(
            targets[0], "wide", " and ".join(words), with_fitting_splits(changed, call), growth
        )
