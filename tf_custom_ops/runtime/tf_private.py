"""Every use of a private TensorFlow API, so that a new release breaks one file at most."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import itertools
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from ..base.errors import Error
from ..base.files import digest_bytes


class _Missing:
    """Stands for a module that this TensorFlow lacks, so that only its users fail."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        raise Error(
            f"This feature needs {self._name}, which TensorFlow {tf.__version__} does not have. "
            "Upgrade tf_custom_ops, or use an earlier TensorFlow."
        )


def _module(name: str) -> Any:
    try:
        return importlib.import_module(f"tensorflow.{name}")
    except ImportError:
        return _Missing(f"tensorflow.{name}")


kernel_def_pb2 = _module("core.framework.kernel_def_pb2")
op_def_pb2 = _module("core.framework.op_def_pb2")
function_cache = _module("core.function.polymorphism.function_cache")
pywrap_tfe = _module("python.pywrap_tfe")
pywrap_tf_session = _module("python.client.pywrap_tf_session")
context = _module("python.eager.context")
core = _module("python.eager.core")
execute = _module("python.eager.execute")
forwardprop = _module("python.eager.forwardprop")
record = _module("python.eager.record")
concrete_function = _module("python.eager.polymorphic_function.concrete_function")
function_type_utils = _module("python.eager.polymorphic_function.function_type_utils")
polymorphic_function = _module("python.eager.polymorphic_function.polymorphic_function")
_pywrap_python_op_gen = _module("python.framework._pywrap_python_op_gen")
config = _module("python.framework.config")
kernels = _module("python.framework.kernels")
op_def_library = _module("python.framework.op_def_library")
op_def_registry = _module("python.framework.op_def_registry")
ops = _module("python.framework.ops")
control_flow_util = _module("python.ops.control_flow_util")
resource_variable_ops = _module("python.ops.resource_variable_ops")
pfor = _module("python.ops.parallel_for.pfor")
fingerprinting_utils = _module("python.saved_model.fingerprinting_utils")
loader_impl = _module("python.saved_model.loader_impl")

_reloads = itertools.count(1)


def op_definition(name: str) -> Any:
    """The registered OpDef, without its descriptions, or None."""
    return op_def_registry.get(name)


def definitions_in(loaded_library: bytes) -> list[Any]:
    """Whole OpDefs. TensorFlow remembers them by the path that `tf.load_op_library` was given."""
    handle = pywrap_tf_session.TF_LoadLibrary(loaded_library)
    try:
        return list(op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetOpList(handle)).op)
    finally:
        pywrap_tf_session.TF_DeleteLibraryHandle(handle)


def op_names() -> set[str]:
    buffer = pywrap_tf_session.TF_GetAllOpList()
    try:
        listed = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer))
    finally:
        pywrap_tf_session.TF_DeleteBuffer(buffer)
    return {op.name for op in listed.op}


def registered_kernels(op_name: str) -> list[Any]:
    return list(kernels.get_registered_kernels_for_op(op_name).kernel)


def parse_kernel(serialized: bytes) -> Any:
    return kernel_def_pb2.KernelDef.FromString(serialized)


def parse_op(serialized: bytes) -> Any:
    return op_def_pb2.OpDef.FromString(serialized)


def read_saved_model(folder: str) -> Any:
    """The SavedModel message as it is on disk, whatever `intercept_saved_models` has set up."""
    return inspect.unwrap(loader_impl.parse_saved_model)(folder)


def write_fingerprint(folder: str) -> None:
    fingerprinting_utils.write_fingerprint(folder)


def intercept_saved_models(change: Callable[[Any, Any], None]) -> None:
    """From now on, `change(folder, SavedModel)` edits each model that TensorFlow reads."""
    original = loader_impl.parse_saved_model

    @functools.wraps(original)
    def parse(folder: Any) -> Any:
        saved_model = original(folder)
        change(folder, saved_model)
        return saved_model

    loader_impl.parse_saved_model = parse


def generate_wrappers(definitions: list[Any], label: str) -> ModuleType:
    """A module like the one that `tf.load_op_library` would return, and one for each label."""
    listed = op_def_pb2.OpList(op=definitions).SerializeToString()
    source = _pywrap_python_op_gen.GetPythonWrappers(listed)
    name = f"tfops_wrappers_{label}_{digest_bytes(source)}"
    if name not in sys.modules:
        module = ModuleType(name)
        exec(source, vars(module))
        vars(module)["_IS_TENSORFLOW_PLUGIN"] = True  # AutoGraph leaves such modules alone.
        sys.modules[name] = module
    return sys.modules[name]


class _Routed:
    """Stands for a module in generated code, and changes the op that some functions are given."""

    def __init__(self, module: Any, route: Callable[[str], str], **positions: int) -> None:
        self._module, self._route = module, route
        for name, position in positions.items():
            setattr(self, name, functools.partial(self._call, name, position))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def _call(self, function: str, position: int, /, *arguments: Any, **keywords: Any) -> Any:
        given = arguments[position]
        op = self._route(given) if isinstance(given, str) else self._route(given.decode()).encode()
        routed = (*arguments[:position], op, *arguments[position + 1 :])
        return getattr(self._module, function)(*routed, **keywords)


def route_ops(generated: ModuleType, route: Callable[[str], str]) -> None:
    """From now on, each generated function of the module runs the op `route(its op's name)`."""
    vars(generated).update(
        _tfops_route=route,
        pywrap_tfe=_Routed(pywrap_tfe, route, TFE_Py_FastPathExecute=1),
        _execute=_Routed(execute, route, execute=0, record_gradient=0),
        _op_def_library=_Routed(op_def_library, route, _apply_op_helper=0),
    )


def op_called_by(wrapper: Any) -> str | None:
    """Like `op_name_of`, after `route_ops` has had its say."""
    if name := op_name_of(wrapper):
        return str(inspect.unwrap(wrapper).__globals__.get("_tfops_route", str)(name))
    return None


def trace_time(concrete: Any = None) -> int:
    """Now, or when a function was traced, on a counter that TensorFlow puts in its name."""
    if concrete is None:
        return int(ops.uid())
    number = concrete.name.rpartition(b"_")[2]
    return int(number) if number.isdigit() else 0


def nodes_of(graph: Any) -> list[tuple[str, str]]:
    """The op and the name of each node in a graph and in the functions that it calls."""
    called = [node for f in graph._functions.values() for node in f.cached_definition.node_def]
    own = [(op.type, op.name) for op in graph.get_operations()]
    return own + [(node.op, node.name) for node in called]


def uses_xla(concrete: Any) -> bool:
    called = [function.cached_definition for function in concrete.graph._functions.values()]
    return any(map(must_compile, [concrete.function_def, *called]))


def must_compile(function_def: Any) -> bool:
    return "_XlaMustCompile" in function_def.attr and function_def.attr["_XlaMustCompile"].b


def intercept_traces(
    is_current: Callable[[Any], bool],
    before_call: Callable[[Any], None],
    has_current_gradients: Callable[[Any, Any], bool],
) -> None:
    """From now on, traces and backward functions are made again unless these approve them."""
    cache, concrete = function_cache.FunctionCache, concrete_function.ConcreteFunction
    delayed = concrete_function._DelayedRewriteGradientFunctions
    look_up, call, differentiate = cache.lookup, concrete._call_flat, delayed.forward_backward

    def lookup(self: Any, function_type: Any, context: Any = None) -> Any:
        found = look_up(self, function_type, context)
        while isinstance(found, concrete) and not is_current(found):
            with contextlib.suppress(KeyError):  # Another thread may have been quicker.
                self.delete(found.function_type, context)
            found = look_up(self, function_type, context)
        return found

    def call_flat(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before_call(self)
        cached = [self._first_order_tape_functions, self._higher_order_tape_functions]
        if not has_current_gradients(self, self.graph):
            for functions in cached:
                functions.clear()
        return call(self, *arguments, **keywords)

    def forward_backward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if not has_current_gradients(self, self._func_graph):
            self._cached_function_pairs.clear()
        return differentiate(self, *arguments, **keywords)

    cache.lookup, concrete._call_flat, delayed.forward_backward = (
        lookup,
        call_flat,
        forward_backward,
    )


def forget_kernels() -> None:
    """Makes eager calls and traced functions look their kernels up again."""
    # A call in progress keeps its function's kernels alive, and later calls with the same options
    # would share them. So each time gets other options, by a count of devices that do not exist.
    mark = tf.compat.v1.ConfigProto(
        device_count={"tfops_reload": next(_reloads)}
    ).SerializeToString()

    usual_attrs = inspect.unwrap(context.FunctionCallOptions.as_attrs)

    @functools.wraps(usual_attrs)
    def as_attrs(options: Any) -> dict[str, Any]:
        attrs: dict[str, Any] = usual_attrs(options)
        if context.executing_eagerly() and isinstance(attrs["config_proto"], bytes):
            attrs["config_proto"] += mark  # A graph must not keep it.
        return attrs

    context.FunctionCallOptions.as_attrs = as_attrs
    if existing := context.context_safe():
        existing.clear_kernel_cache()


@contextlib.contextmanager
def op_determinism() -> Iterator[None]:
    """TensorFlow has no public way to turn it off again."""
    was_on = config.is_op_determinism_enabled()
    config.enable_op_determinism()
    try:
        yield
    finally:
        if not was_on:
            config.disable_op_determinism()


def eager_calls(op_names: Collection[str]) -> set[tuple[int, FrameType]]:
    """Each thread that is in the generated function of one of these ops, with that frame."""
    wanted = {_letters(name) + ending for name in op_names for ending in ("", "eagerfallback")}
    return {
        (thread, frame)
        for thread, innermost in sys._current_frames().items()
        for frame, _ in itertools.islice(traceback.walk_stack(innermost), 2)
        if "_IS_TENSORFLOW_PLUGIN" in frame.f_globals and _letters(frame.f_code.co_name) in wanted
    }


def registered_gradient(op_name: str) -> Callable[..., Any] | None:
    """Raises LookupError if there is none. None means `tf.no_gradient`."""
    function: Callable[..., Any] | None = ops._gradient_registry.lookup(op_name)
    return function


def has_gradient(op_name: str) -> bool:
    return op_name in ops._gradient_registry.list()


def gradients_from_outside() -> dict[str, Callable[..., Any] | None]:
    """Those that TensorFlow's own modules did not register, and every `tf.no_gradient`."""
    registered = {name: registered_gradient(name) for name in list(ops._gradient_registry.list())}
    return {
        name: function
        for name, function in registered.items()
        if not str(getattr(function, "__module__", "")).startswith("tensorflow.")
    }


def intercept_gradients(around: Callable[[str, Callable[[], Any]], Any]) -> None:
    """From now on, an op's gradient function is `around(op name, the usual lookup)`."""
    original = ops._gradient_registry.lookup

    class Intercepted(type(ops._gradient_registry)):  # type: ignore[misc]
        __slots__ = ()

        def lookup(self, name: str | bytes) -> Any:
            text = name.decode() if isinstance(name, bytes) else name
            return around(text, lambda: original(name))

    ops._gradient_registry.__class__ = Intercepted


def is_tracing_for_xla() -> bool:
    return not context.executing_eagerly() and bool(
        control_flow_util.GraphOrParentsInXlaContext(ops.get_default_graph())
    )


def set_batching_rule(op_name: str, takes_batch: Callable[..., list[bool] | None]) -> None:
    """For `tf.vectorized_map`. The rule says which inputs of an operation may get one more leading
    dimension, which every output then gets too. If another input varies, the op runs in a loop.
    """

    def convert(call: Any) -> Any:
        allowed = takes_batch(op_name, call.op.get_attr)
        if allowed is None or any(x.is_stacked and not may for x, may in zip(call.inputs, allowed)):
            return pfor._fallback_converter(call, "its signature has no ... there.", warn=False)
        call.stack_inputs([index for index, may in enumerate(allowed) if may])
        dtypes = [output.dtype for output in call.outputs]
        inputs, attrs = [x.t for x in call.inputs], call.op.node_def.attr
        batched = pfor._create_op(op_name, inputs, dtypes, attrs=attrs)
        return [pfor.wrap(output, True) for output in batched.outputs]

    if not isinstance(pfor, _Missing):  # Without a rule, the op runs in a loop.
        pfor._pfor_converter_registry.setdefault(op_name, convert)


def is_from_op_library(value: object) -> bool:
    """Whether it is a module that `tf.load_op_library` made, or a function of one."""
    if inspect.isfunction(value):
        return "_IS_TENSORFLOW_PLUGIN" in getattr(inspect.unwrap(value), "__globals__", {})
    return isinstance(value, ModuleType) and "_IS_TENSORFLOW_PLUGIN" in vars(value)


def settings_of_tf_function(value: Any) -> dict[str, Any] | None:
    """None unless `tf.function` made it."""
    if type(value) is not polymorphic_function.Function:
        return None
    names = ("autograph", "jit_compile", "reduce_retracing")
    return {"input_signature": value.input_signature, **{n: getattr(value, f"_{n}") for n in names}}


def op_name_of(wrapper: object) -> str | None:
    """The op behind one of TensorFlow's generated functions, which has its name as a constant."""
    if not inspect.isfunction(wrapper):
        return None
    code = inspect.unwrap(wrapper).__code__
    texts = [constant for constant in code.co_consts if isinstance(constant, str)]
    alike = [text for text in texts if _letters(text) == _letters(code.co_name)]
    return next(filter(op_definition, alike), None)


def is_raw_op(wrapper: Any) -> bool:
    """Whether a generated function is the `tf.raw_ops` form, which takes only keywords."""
    name = str(op_name_of(wrapper)).replace(">", "_")
    return inspect.unwrap(wrapper).__globals__.get(name) is wrapper


def _letters(name: str) -> str:
    return re.sub(r"[_>]", "", name).lower()


def is_differentiating() -> bool:
    """Whether a gradient tape or a forward accumulator is active on this thread."""
    return bool(record.could_possibly_record())


def call_with_gradient(
    name: str, function: Callable[[], tuple[Any, Callable[[Any], Any]]], source: Any
) -> Any:
    """An eager `tf.custom_gradient` for one input and one output, at a fraction of its cost."""
    with record.stop_recording():
        result, backward = function()
    record.record_operation(name, [result], [source], lambda grad: [backward(grad)])
    return result


def needs_gradient(op: Any, input_index: int) -> bool:
    """In a gradient function: false if a tape does not watch that input. Graphs prune instead."""
    return input_index not in (getattr(op, "skip_input_indices", None) or ())


def forget_forward_mode_traces() -> None:
    """Forward mode traces each op's gradient once, and would go on using a replaced one."""
    if not isinstance(forwardprop, _Missing):
        forwardprop._jvp_function_cache.clear()


def run_op(name: str, inputs: Sequence[Any], attrs: Mapping[str, Any], outputs: int) -> list[Any]:
    """Eagerly, and seen by gradient tapes. `attrs` includes those that the inputs imply."""
    flat = tuple(item for pair in attrs.items() for item in pair)
    results = execute.execute(name.encode(), outputs, list(inputs), flat, context.context())
    if execute.must_record_gradient():
        execute.record_gradient(name, list(inputs), flat, results)
    return list(results)


def add_op_to_graph(name: str, arguments: Mapping[str, Any]) -> list[Any]:
    _, _, _, outputs = op_def_library._apply_op_helper(name, **arguments)
    return list(outputs)


def intercept_ops(wanted: Callable[[str], bool], around: Callable[..., Any]) -> None:
    """From now on, wanted eager ops run as `around(run, name, inputs, attrs, output count)`."""
    run_quickly, run_slowly = pywrap_tfe.TFE_Py_FastPathExecute, execute.execute

    # The fast path works out attributes in C++. Generated functions do so in Python if it declines.
    def decline(eager_context: Any, name: str, *arguments: Any) -> Any:
        if wanted(name):
            raise core._FallbackException
        return run_quickly(eager_context, name, *arguments)

    def run(
        op_name: Any, num_outputs: int, inputs: Any, attrs: Any, ctx: Any, name: Any = None
    ) -> Any:
        def proceed() -> Any:
            return run_slowly(op_name, num_outputs, inputs, attrs, ctx, name)

        text = op_name.decode() if isinstance(op_name, bytes) else op_name
        if not wanted(text):
            return proceed()
        by_name = dict(zip(attrs[::2], attrs[1::2])) if attrs else {}
        return around(proceed, text, inputs, by_name, num_outputs)

    pywrap_tfe.TFE_Py_FastPathExecute, execute.execute = decline, run


def address_of(tensor: Any) -> int:
    """Of the data of an eager tensor that is no scalar."""
    return int(tensor._numpy().ctypes.data)


def with_defaults(function: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """A `tf.function` knows its default arguments, but its concrete functions do not."""
    bound = function_type_utils.canonicalize_function_inputs(
        args, kwargs, function.function_type, function._default_values
    )
    return bound.args, bound.kwargs


def inputs_of_call(concrete: Any, args: Any, kwargs: Any) -> tuple[list[Any], list[Any]]:
    """The tensors that this call would pass, and those that the function has captured."""
    # Each kind of concrete function checks and converts its arguments, and ends in _call_flat.
    twin: Any = object.__new__(type(concrete))
    vars(twin).update(vars(concrete), _call_flat=lambda tensors, *_, **__: list(tensors))
    found = twin(*args, **kwargs), concrete.captured_inputs
    # A variable, or a distributed one, can stand for its handle.
    passed, captured = ([getattr(value, "handle", value) for value in each] for each in found)
    return passed, captured


def add_call_to_graph(concrete: Any, inputs: Sequence[Any]) -> Any:
    """Returns the operation. `inputs` ends with what replaces the captured tensors."""
    concrete._inference_function.call_flat(*inputs)  # Its result may have no tensor to ask.
    listed = reversed(ops.get_default_graph().get_operations())
    return next(op for op in listed if op.type.endswith("PartitionedCall"))


def pack_outputs(concrete: Any, tensors: Sequence[Any]) -> Any:
    return concrete.function_type.pack_output(tensors)


def seeding() -> object:
    """An object that each call of `tf.random.set_seed` replaces."""
    return getattr(context.context(), "_rng", None)


def record_call(concrete: Any, inputs: Any, outputs: Any, gradient: Callable[..., Any]) -> None:
    """Shows gradient tapes a call of the function that ran out of their sight."""
    if record.could_possibly_record():
        for variable in concrete.variables:
            resource_variable_ops.variable_accessed(variable)
        record.record_operation(concrete.name, list(outputs), list(inputs), gradient)


def prepare_run(session: Any, feeds: Sequence[Any], op: Any) -> Callable[..., list[Any]]:
    """`session.run` of one op and its outputs, without the Python that would be the same each time.

    The result takes an eager tensor for each feed, RunOptions, and RunMetadata or None.
    """
    session._extend_graph()
    inputs, outputs = ([t._as_tf_output() for t in each] for each in (feeds, op.outputs))

    def run(tensors: Sequence[Any], options: Any, metadata: Any) -> list[Any]:
        arrays = {
            feed: np.asarray(tensor._numpy(), tensor.dtype.as_numpy_dtype)  # Seldom a copy.
            for feed, tensor in zip(inputs, tensors)
        }
        sent = pywrap_tf_session.TF_NewBufferFromString(options.SerializeToString())
        received = None if metadata is None else pywrap_tf_session.TF_NewBuffer()
        try:
            results = pywrap_tf_session.TF_SessionRun_wrapper(
                session._session, sent, arrays, outputs, [op._c_op], received
            )
            if received is not None:
                metadata.ParseFromString(pywrap_tf_session.TF_GetBuffer(received))
            return list(results)
        finally:
            for buffer in filter(None, (sent, received)):
                pywrap_tf_session.TF_DeleteBuffer(buffer)

    return run
