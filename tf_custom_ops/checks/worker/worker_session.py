"""The session of a check in a worker, which records op calls and expects any to crash."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from ...base.caller import caller
from ...runtime import registry, signatures, tf_private
from ...workers import NotSent, Subject, resources
from ...workers.arrays import (
    Array,
    epsilon,
    is_inexact,
    is_plain,
    random_weights,
    to_array,
    to_tensor,
)
from ...workers.compare import Difference, rounding_noise, wrong_answer
from ...workers.probe import Probe
from ..messages import (
    LibrariesLoaded,
    NeedsScript,
    OpStyle,
    Part,
    PartBegun,
    Settings,
    Step,
    in_style,
)
from ..report import Finding
from .calls import Call
from .histories import Handle, History
from .session import Session

THREADS = 5  # The same on every machine. Few sizes divide by it, so dropped remainders show.

# The fork server imports this module before any custom op is loaded.
_TENSORFLOW_OPS = tf_private.op_names()
_CALLS_OF_EACH_OP = 2
_MOST_CALLS = 12
_SLOW_STEP_SECONDS = 30


class WorkerSession(Session):
    may_destroy_resources = True

    def __init__(self, check: str, subject: Subject, reference: Any, settings: Settings) -> None:
        self._caller = caller()
        super().__init__(check, subject, settings.seed, self._caller.send)
        self.reference, self.settings = reference, settings
        self.no_guards = settings.no_probe
        self._recorded: list[Call] | None = None
        self._history = History()
        self._watched: set[str] = set()
        self._in_gradient = self._is_attributing = self._is_unrecorded = False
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

    def prepare(self) -> None:
        self.step(Step("on the sample"))
        with self.recording():
            super().prepare()
        self._coarsest = 0.0

    def buffer_of(self, tensor: tf.Tensor) -> int | None:
        """The probe's number for the buffer that holds a numeric tensor, if it is guarded."""
        if not is_plain(tensor.dtype) or tensor.dtype == tf.string:
            return None
        return self.probe.buffer_at(tf_private.address_of(tf.reshape(tensor, [-1])))

    def begin(self, *part: str) -> bool:
        """Begins a part of the check. Returns False if an earlier worker has already run it."""
        if any(part[: len(done)] == done for done in self.settings.finished):
            return False
        self.rng = self.generator(self.check, *part)
        self.send(PartBegun(part))
        return True

    def report_with_script(self, call: Call, message: str, step: Step) -> None:
        """Reports a fault, with a script that runs the memory check on this call."""
        cause = in_style(step.cause, self.is_declared)
        finding = Finding(self.check, step.level, message, cause, step.where, kind=step.kind)
        self.send(NeedsScript(finding, call.saved()))

    def step(self, step: Step) -> None:
        self.send(step)
        self._caller.allow(step.short_limit or self.settings.timeout)

    def reset_timer(self, is_slow: bool = False) -> None:
        self._caller.allow(self.settings.timeout + _SLOW_STEP_SECONDS * is_slow)

    @contextlib.contextmanager
    def attributing_crashes_to(self, calls: Sequence[Call]) -> Iterator[None]:
        """Names the calls that run in a graph or on other threads, where `_around` is blind."""
        self._note_style(calls)
        self._caller.leave_crash_note([call.saved() for call in calls])
        self._is_attributing = True
        try:
            yield
        finally:
            self._is_attributing = False
            self._caller.leave_crash_note(None)

    def is_custom(self, op_name: str) -> bool:
        return op_name not in _TENSORFLOW_OPS or op_name in self._served

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Call]]:
        self._recorded, self._history = [], History()
        tf.config.run_functions_eagerly(True)
        try:
            yield self._recorded
        finally:
            tf.config.run_functions_eagerly(False)
            self._recorded = None

    @functools.cached_property
    def calls(self) -> list[Call]:
        """The calls that the sample and its gradient make.

        These are the calls of custom ops, or of TensorFlow's own if there are no others.
        """
        self.step(Step("on the sample"))
        with self.recording() as recorded:
            self.results(self.subject.inputs)
        chosen = [call for call in recorded if self.is_custom(call.op)] or [
            call
            for call in recorded
            if call.has_only_arrays
            and call.op != "ReadVariableOp"
            and (not call.in_gradient or "Grad" in call.op or "Backprop" in call.op)
        ]
        if left_out := {c.name for c in chosen} - {c.name for c in chosen[:_MOST_CALLS]}:
            self.skip(f"{', '.join(sorted(left_out))}, beyond the limit of {_MOST_CALLS} calls")
        self._watched = {call.op for call in chosen}
        return chosen[:_MOST_CALLS]

    def each_call(self) -> Iterator[tuple[Part, Call]]:
        """Each call, with a name for `begin` that is the same in every worker."""
        if not self.calls:
            self.skip("the function calls no op that can be called again")
        for number, call in enumerate(self.calls):
            self._note_style([call])
            yield (call.name, str(number)), call

    @property
    def coarsest_epsilon(self) -> float:
        """The largest rounding error of any dtype between the sample and its results."""
        return self._coarsest if self.calls else 0.0

    def results(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """The outputs, the new values of variables, and the gradients if there are any."""
        found = self.with_gradients([to_tensor(array) for array in inputs], is_strict=False)
        return {name: to_array(tensor) for name, tensor in found.items()}

    def compare_results(
        self, expected: Mapping[str, Array], actual: Mapping[str, Array]
    ) -> Difference | None:
        """The worst difference between two runs of the sample, other than rounding."""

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

    def graph_body(self, eager_results: Mapping[str, Array]) -> Callable[..., dict[str, tf.Tensor]]:
        """What a graph must run to give these results: with gradients, only if they have some."""
        has_gradient = any(name.startswith("the gradient of ") for name in eager_results)
        return self.with_gradients if has_gradient else self.observe

    def with_gradients(
        self, tensors: Sequence[tf.Tensor], is_strict: bool = True, function: Any = None
    ) -> dict[str, tf.Tensor]:
        names = zip(self.subject.input_names, self.subject.inputs, tensors)
        sources = {f"the gradient of {name}": t for name, array, t in names if is_inexact(array)}
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result, copies = self.call(tensors, function)
            outputs = self.subject.outputs_in(result)
        targets = [y for y in outputs.values() if y.dtype.is_floating or y.dtype.is_complex]
        outputs |= self.values_of(copies)
        if self.settings.no_gradient or not (targets and sources):
            return outputs

        weights = [self._weights_for(target, i) for i, target in enumerate(targets)]
        self._in_gradient = True
        try:
            gradients = tape.gradient(targets, sources, weights)
        except Exception as error:
            if is_strict or isinstance(error, NotSent):
                raise
            return outputs  # The gradient check reports the error.
        finally:
            self._in_gradient = False
        dense = {n: tf.convert_to_tensor(g) for n, g in gradients.items() if g is not None}
        return {**outputs, **dense}

    def _weights_for(self, target: tf.Tensor, position: int) -> tf.Tensor:
        """A random dy. A graph may not know its shape, and so reuses the last eager call's."""
        if tf.executing_eagerly():
            rng = self.generator("weights", str(position))
            self._weights[position] = random_weights(target.shape, target.dtype.as_numpy_dtype, rng)
        return to_tensor(self._weights[position])

    def _wants(self, name: str) -> bool:
        # The names of traced functions start with "_".
        if name.startswith("_") or self._is_attributing or self._is_unrecorded:
            return False
        wanted = self._recorded is not None or name in self._watched or self.is_custom(name)
        return wanted and tf_private.op_definition(name) is not None

    def _around(
        self, proceed: Callable[[], Any], name: str, inputs: Any, attrs: dict[str, Any], count: int
    ) -> Any:
        with self.unrecorded():
            call = Call(name, [*map(self._value_of, inputs)], attrs, count, self._in_gradient)
        self._announce_libraries(name)
        self._note_style([call])
        self._caller.leave_crash_note([call.saved()])
        try:
            outputs = proceed()
        finally:
            self._caller.leave_crash_note(None)
        if self._recorded is not None:
            with self.unrecorded():
                self._record(call.placed_in(self._history, outputs or []), self._recorded)
        return outputs

    @contextlib.contextmanager
    def unrecorded(self) -> Iterator[None]:
        before, self._is_unrecorded = self._is_unrecorded, True
        try:
            yield
        finally:
            self._is_unrecorded = before

    def _value_of(self, tensor: Any) -> Array:
        """An input as a `Call` holds it. A resource that cannot be made again stays a tensor."""
        if not (isinstance(tensor, tf.Tensor) and tensor.dtype == tf.resource):
            return to_array(tensor)
        if dtype := resources.variable_dtype(tensor):
            value = resources.value_of(tensor, dtype)
            return tensor if value is None else value
        handle = Handle(resources.identity_of(tensor))
        return handle if handle in self._history.tensors else tensor

    def _note_style(self, calls: Sequence[Call]) -> None:
        """Advice must suit the custom ops that ran last, even if this worker dies in them."""
        styles = [bool(signatures.signature_behind(c.op)) for c in calls if self.is_custom(c.op)]
        if styles and all(styles) != self.is_declared:
            self.is_declared = all(styles)
            self.send(OpStyle(self.is_declared))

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
            self.send(LibrariesLoaded(loaded))


def _outline(call: Call) -> str:
    return repr([call.attrs, [tuple(array.shape) for array in call.inputs]])
