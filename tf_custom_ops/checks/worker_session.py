"""The session in a worker, where op calls are recorded and any of them may be fatal."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ..runtime import registry, signatures, tf_private
from ..workers import worker
from ..workers.probe import Probe
from ..workers.unpacking import NotSent
from .advice import in_style
from .arrays import Array, epsilon, is_inexact, is_plain, random_weights, to_array, to_tensor
from .calls import Call
from .compare import Difference, rounding_noise, wrong_answer
from .report import Finding
from .scripts import Memo
from .session import Session, Step
from .subject import Subject

THREADS = 5  # On any machine. Few sizes divide by it.

# The server imports this module before any library is loaded.
TENSORFLOW_OPS = tf_private.op_names()
_CALLS_OF_EACH_OP = 2
_MOST_CALLS = 12
_SLOW_STEP_SECONDS = 30
_LEAST_TENSOR_LIMIT = 32 << 20

Part = tuple[str, ...]


@dataclass(frozen=True)
class Settings:
    seed: int
    timeout: float
    memory_limit: int
    rtol: float | None
    atol: float | None
    no_probe: str | None = None  # Why there is none.
    no_gradient: str | None = None  # Why it must not be called.
    bridge: str = ""  # To XLA.
    no_bridge: str | None = None  # Why there is none.
    on_one_thread: dict[str, Array] | None = None  # The sample's results.
    sample_bytes: int = 0  # Of its inputs and results.
    is_sanitized: bool = False
    finished: frozenset[Part] = frozenset()  # By workers that died.
    slow: frozenset[Part] = frozenset()  # Where a step has run out of its patience.

    @property
    def largest_for_bad_input(self) -> int:
        """Larger tensors are refused, or an op that accepts a huge size would seem to hang."""
        return max(_LEAST_TENSOR_LIMIT, 1 << (8 * self.sample_bytes).bit_length())


class WorkerSession(Session):
    def __init__(self, check: str, subject: Subject, reference: Any, settings: Settings) -> None:
        self._link = worker.link()
        super().__init__(check, subject, settings.seed, self._link.send)
        self.reference, self.settings = reference, settings
        self.no_guards = settings.no_probe
        self._recorded: list[Call] | None = None
        self._watched: set[str] = set()
        self._in_gradient = self._is_blaming = False
        self._coarsest = 0.0
        self._served = {name for entry in registry.loaded_by_toolkit() for name in entry.served}
        self._announced: set[str] = set()
        self._weights: dict[int, Array] = {}
        tf_private.intercept_ops(self._wants, self._around)
        if settings.is_sanitized:
            self.no_guards = "the sanitizers have their own"
        elif not self.no_guards and not self.probe.start_guarding():
            self.no_guards = "the guards need 256 GiB of address space, which `ulimit -v` denies"
        elif not self.no_guards and self.buffer_of(tf.raw_ops.DeepCopy(x=[0.0])) is None:
            self.no_guards = "this TensorFlow's allocator bypasses the guards"

    @functools.cached_property
    def probe(self) -> Probe:
        return Probe(self.settings.memory_limit)

    def buffer_of(self, tensor: tf.Tensor) -> int | None:
        """The number of the guarded buffer that it starts, if it holds numbers."""
        if not is_plain(tensor.dtype) or tensor.dtype == tf.string:
            return None
        return self.probe.buffer_at(tf_private.address_of(tf.reshape(tensor, [-1])))

    def begin(self, *part: str) -> bool:
        """A worker that dies in a part is replaced by one that goes on with the next."""
        if any(part[: len(done)] == done for done in self.settings.finished):
            return False
        self.rng = self.generator(self.check, *part)
        self._send("part", part)
        return True

    def report_with_script(self, call: Call, message: str, step: Step) -> None:
        """For a fault that the memory check shows, given this call as its sample."""
        cause = in_style(step.cause, self.is_declared)
        finding = Finding(self.check, step.level, message, cause, step.where, kind=step.kind)
        self._send("needs script", (finding, Memo.of(call)))

    def step(self, step: Step) -> None:
        self._send("step", step)
        self._link.allow(step.patience or self.settings.timeout)

    def tick(self, is_slow: bool = False) -> None:
        self._link.allow(self.settings.timeout + _SLOW_STEP_SECONDS * is_slow)

    @contextlib.contextmanager
    def blaming(self, calls: Sequence[Call]) -> Iterator[None]:
        """For ops that run where the interception cannot see them, or on several threads."""
        self._note_style(calls)
        self._link.leave_memo([Memo.of(call) for call in calls])
        self._is_blaming = True
        try:
            yield
        finally:
            self._is_blaming = False
            self._link.leave_memo(None)

    def is_custom(self, op_name: str) -> bool:
        return op_name not in TENSORFLOW_OPS or op_name in self._served

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Call]]:
        self._recorded = []
        tf.config.run_functions_eagerly(True)
        try:
            yield self._recorded
        finally:
            tf.config.run_functions_eagerly(False)
            self._recorded = None

    @functools.cached_property
    def calls(self) -> list[Call]:
        """The calls of custom ops that the sample and its gradient make, or else TensorFlow's."""
        self.step(Step("on the sample"))
        with self.recording() as recorded:
            self.results(self.subject.inputs)
        chosen = [call for call in recorded if self.is_custom(call.op)] or [
            call
            for call in recorded
            if call.has_only_arrays
            and (not call.in_gradient or "Grad" in call.op or "Backprop" in call.op)
        ]
        if left_out := {c.name for c in chosen} - {c.name for c in chosen[:_MOST_CALLS]}:
            self.skip(f"{', '.join(sorted(left_out))}, beyond the limit of {_MOST_CALLS} calls")
        self._watched = {call.op for call in chosen}
        return chosen[:_MOST_CALLS]

    def each_call(self) -> Iterator[tuple[Part, Call]]:
        """With a name that is the same in the next worker."""
        if not self.calls:
            self.skip("the function calls no op that can be called again")
        for number, call in enumerate(self.calls):
            self._note_style([call])
            yield (call.name, str(number)), call

    @property
    def coarsest_epsilon(self) -> float:
        """Of any tensor on the way from the sample to its results."""
        return self._coarsest if self.calls else 0.0

    def results(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """The outputs, and the gradients if there are any."""
        self.tick()
        found = self.with_gradients([to_tensor(array) for array in inputs], is_strict=False)
        return {name: to_array(tensor) for name, tensor in found.items()}

    def compare_results(
        self, expected: Mapping[str, Array], actual: Mapping[str, Array]
    ) -> Difference | None:
        """Of two runs of the sample. Rounding does not count."""

        def listed(results: Mapping[str, Array]) -> list[Array]:
            return [results.get(name) for name in expected]

        noise = rounding_noise(lambda x: listed(self.results(x)), self.subject.inputs, self.rng)
        return wrong_answer(
            [*expected],
            listed(expected),
            listed(actual),
            noise,
            least_epsilon=self.coarsest_epsilon,
        )

    def with_gradients(
        self, tensors: Sequence[tf.Tensor], is_strict: bool = True, function: Any = None
    ) -> dict[str, tf.Tensor]:
        names = zip(self.subject.input_names, self.subject.inputs, tensors)
        sources = {f"the gradient of {name}": t for name, array, t in names if is_inexact(array)}
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = self.subject.apply(tensors, function)
        targets = [y for y in outputs.values() if y.dtype.is_floating or y.dtype.is_complex]
        if self.settings.no_gradient or not (targets and sources):
            return outputs

        weights = [self._weights_for(target, i) for i, target in enumerate(targets)]
        self._in_gradient = True
        try:
            gradients = tape.gradient(targets, sources, weights)
        except Exception as error:
            if is_strict or isinstance(error, NotSent):
                raise
            return outputs  # The gradient check reports it.
        finally:
            self._in_gradient = False
        dense = {n: tf.convert_to_tensor(g) for n, g in gradients.items() if g is not None}
        return {**outputs, **dense}

    def _weights_for(self, target: tf.Tensor, position: int) -> tf.Tensor:
        """A graph may not know the shape, so it gets those of the eager call before it."""
        if tf.executing_eagerly():
            rng = self.generator("weights", str(position))
            self._weights[position] = random_weights(target.shape, target.dtype.as_numpy_dtype, rng)
        return to_tensor(self._weights[position])

    def _wants(self, name: str) -> bool:
        if name.startswith("_") or self._is_blaming:  # A traced function's name starts so.
            return False
        wanted = self._recorded is not None or name in self._watched or self.is_custom(name)
        return wanted and tf_private.op_definition(name) is not None

    def _around(
        self, proceed: Callable[[], Any], name: str, inputs: Any, attrs: dict[str, Any], count: int
    ) -> Any:
        call = Call(name, [*map(to_array, inputs)], attrs, count, self._in_gradient)
        self._announce_libraries(name)
        self._note_style([call])
        self._link.leave_memo([Memo.of(call)])
        try:
            outputs = proceed()
        finally:
            self._link.leave_memo(None)
        if self._recorded is not None:
            self._record(call, self._recorded)
        return outputs

    def _note_style(self, calls: Sequence[Call]) -> None:
        """Advice is for the custom ops that ran last. The caller words it if this worker dies."""
        styles = [bool(signatures.signature_of(c.op)) for c in calls if self.is_custom(c.op)]
        if styles and all(styles) != self.is_declared:
            self.is_declared = all(styles)
            self._send("is declared", self.is_declared)

    def _record(self, call: Call, recorded: list[Call]) -> None:
        floats = [epsilon(array.dtype) for array in call.inputs if is_inexact(array)]
        self._coarsest = max([self._coarsest, *floats])
        alike = [_outline(other) for other in recorded if other.op == call.op]
        if len(alike) < _CALLS_OF_EACH_OP and _outline(call) not in alike:
            recorded.append(call)

    def _announce_libraries(self, op_name: str) -> None:
        if op_name not in self._announced and self.is_custom(op_name):
            self._announced.add(op_name)
            loaded = registry.loaded_by_toolkit()
            if not registry.serving(op_name, loaded):
                loaded = [*registry.loaded_by_others(), *loaded]
            self._send("libraries", loaded)


def _outline(call: Call) -> str:
    return repr([call.attrs, [tuple(array.shape) for array in call.inputs]])
