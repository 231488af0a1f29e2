"""What the C's conversions and its self-test need from the passes and from the NumPy engine."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, TensorType
from xdsl.ir import Attribute, Block, Region
from xdsl.utils.exceptions import VerifyException

from quantdialect.backends.c.interface import Interface, Port
from quantdialect.builder.shapes import Shape, element_of, shape_of
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, StorageCastOp
from quantdialect.dialect.binding import Binding
from quantdialect.dialect.casts import storage_of
from quantdialect.dialect.state import without_state
from quantdialect.dialect.uniform import UniformType
from quantdialect.execution.arguments import from_engine
from quantdialect.execution.engines import Engine, lowered
from quantdialect.execution.entry import Entry
from quantdialect.execution.externals import Externals
from quantdialect.execution.options import Options
from quantdialect.execution.signature import bind
from quantdialect.execution.stream import Stream
from quantdialect.frontends.marks import CAST_MARK, custom_code
from quantdialect.interpreter.engine import Interpreter
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.elements import dtype_of, is_integer

TestInputs = Sequence[Any] | Mapping[str, Any] | Callable[..., Sequence[Any]]
"""Arrays in order or by name, or a function from the inputs' names and aliases to the former."""


def dropped_casts(entry: Entry) -> list[DictionaryAttr]:
    """For each input and then each output, the attributes of the cast that `integer-io` dropped."""
    function, casts = entry.function, list[DictionaryAttr]()
    for attributes, ports in (
        (function.arg_attrs, function.function_type.inputs),
        (function.res_attrs, function.function_type.outputs),
    ):
        marks = dict(enumerate(each.data.get(CAST_MARK) for each in attributes or ()))
        found = (marks.get(n) for n in range(len(without_state(ports.data, entry.state))))
        casts += [
            mark if isinstance(mark, DictionaryAttr) else DictionaryAttr({}) for mark in found
        ]
    return casts


def lowered_casts(
    interface: Interface,
    shapes: Sequence[Shape],
    attributes: Sequence[DictionaryAttr],
    runtime: str | None,
) -> dict[str, func.FuncOp]:
    """
    For each input of codes the function that quantizes it, and for each output the reverse. A type
    whose casts cannot be lowered, such as one that expresses f80, has none.
    """

    @cache
    def cast(
        is_input: bool, type: UniformType, shape: Shape, own: DictionaryAttr
    ) -> func.FuncOp | None:
        module = _cast_module(is_input, TensorType(type, shape), type.expressed_type, own)
        # A runtime takes codes of more types than it can make itself.
        for name in dict.fromkeys([runtime, None]):
            with suppress(QuantError, VerifyException):
                module.verify()
                return lowered(module, Options(runtime=name)).function
        return None

    ports = zip(interface.parameters.items(), shapes, attributes, strict=True)
    return {
        name: function
        for (name, port), shape, own in ports
        if port.quantized is not None and 0 not in shape
        if (function := cast(name.startswith("input"), port.quantized, tuple(shape), own))
    }


def runtime_of(entry: Entry) -> str | None:
    return entry.options.runtime or Binding.of(entry.module).runtime


def _cast_module(
    is_input: bool, codes: TensorType[Attribute], real: Attribute, attributes: DictionaryAttr
) -> ModuleOp:
    block = Block(arg_types=[TensorType(real, codes.shape) if is_input else storage_of(codes)])
    if is_input:
        cast = first = QuantizeCastOp(block.args[0], codes)
        last = StorageCastOp(first)
    else:
        first = StorageCastOp(block.args[0], codes)
        cast = last = DequantizeCastOp(first)
    cast.attributes.update(attributes.data)
    block.add_ops([first, last, func.ReturnOp(last)])
    function = func.FuncOp("main", (block.arg_types, last.result_types), Region(block))
    return ModuleOp([function])


def recorded_calls(
    entry: Entry,
    given: TestInputs,
    externals: Externals,
    interface: Interface,
    casts: Mapping[str, func.FuncOp],
) -> list[list[Array]]:
    """
    Runs a lowered function on the NumPy engine. Gives each call's inputs, then its outputs. Floats
    that are given for an input of codes go through its function in `casts`.
    """
    signature = entry.signature
    if callable(given):
        given = given(signature.input_names, signature.input_aliases)
    elif isinstance(given, Mapping):
        given = bind(signature.input_names, (), given, signature.input_aliases)
    elif isinstance(given, np.ndarray):
        given = [given]
    if len(given) == len(interface.inputs):
        given = [*map(_as_codes, given, interface.inputs, map(casts.get, interface.parameters))]
    ranks = [len(shape_of(type)) for type in signature.type.inputs]
    if ranks and [np.ndim(array) - 1 for array in given] == ranks:
        if len(counts := {len(array) for array in given}) > 1 or 0 in counts:
            listed = " and ".join(map(str, sorted(counts)))
            raise QuantError(f"the self-test needs samples, as many of each input, not {listed}")
        samples = [*zip(*given, strict=True)]
    else:
        # Only a second call reads what the first has left in the state.
        samples = [given] * (2 if entry.state else 1)
    for name, declaration in entry.declarations.items():
        if not {name, custom_code(declaration)} & {*externals}:
            raise QuantError(
                "the self-test's outputs come from the NumPy engine, which cannot call "
                f"{shorten(repr(name), 100)}; in Python, give compile_model its `externals`"
            )
    run = Engine("numpy", "cpu", None, False, externals).compiled(entry).run
    stream = Stream(signature.initial_state)
    return [[*arrays, *stream.call(run, arrays)] for arrays in map(signature.to_engine, samples)]


def _as_codes(given: Any, port: Port, cast: func.FuncOp | None) -> Any:
    """Quantizes one sample of floats, or several. Anything else is left for the signature."""
    reals = np.asarray(given)
    if cast is None or reals.dtype.kind != "f" or not is_integer(port.element):
        return given
    shape, real = shape_of(cast.args[0].type), dtype_of(element_of(cast.args[0].type))
    if shape not in (reals.shape, reals.shape[1:]) or not reals.size:
        return given
    samples = reals.astype(real).reshape(-1, *shape)
    codes = np.stack([Interpreter({}).call(cast.body, [np.asarray(x)])[0] for x in samples])
    return from_engine(codes, port.element, port.is_unsigned).reshape(reals.shape)
