"""From a function of `qnn` ops, casts and loops to steps."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from xdsl.dialects import arith, func, tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.mismatch import Mismatch
from quantdialect.analysis.rearrangements import rearranged_by
from quantdialect.analysis.softmax import softmax_of
from quantdialect.analysis.walk import Unwritable, Walk
from quantdialect.builder.shapes import element_of
from quantdialect.builder.structured import Structured
from quantdialect.dialect import QuantizeOp, StorageCastOp, qnn
from quantdialect.dialect.types import StoredType
from quantdialect.exporters.loops import LoopReader, extracted, size_of
from quantdialect.exporters.scalars import is_scalar_op, with_sign
from quantdialect.exporters.steps import StepGraph, Wire
from quantdialect.exporters.values import Wiring, bits_of, wire_of_type
from quantdialect.frontends.marks import input_names, input_signs, result_names
from quantdialect.support.diagnostics import op_name


def read_steps(walk: Walk, unsigned: list[bool], composites: Collection[str]) -> StepGraph:
    """
    Reads a function. `unsigned` tells of each result whether its integers are, and `composites`
    are the float layers that the format has as one operator.
    """
    function, wiring = walk.function, Wiring(walk, composites)
    inputs: dict[str, Wire] = {}
    with walk.writing(function):
        if not walk.results:
            raise Unwritable("it has no results")
        signs = input_signs(function)
        for name, argument, sign in zip(input_names(function), function.args, signs, strict=True):
            inputs[name] = wiring.wires[argument] = _input(argument, sign)
    for op in walk.layers:
        wiring.op = op
        with walk.writing(op):
            for result, wire in zip(op.results, _read(wiring, op), strict=True):
                wiring.define(result, wire)
    wiring.op = function
    with walk.writing(function):
        results = [_output(wiring, *each) for each in zip(walk.results, unsigned, strict=True)]
    names = result_names(function) or _default_names(len(results), inputs)
    outputs = dict(zip(names, results, strict=True))
    return StepGraph(function.sym_name.data, inputs, outputs, wiring.steps)


def _default_names(count: int, taken: Collection[str]) -> list[str]:
    stem = "result"
    while any(f"{stem}{number}" in taken for number in range(count)):
        stem += "_"
    return [f"{stem}{number}" for number in range(count)]


def _input(argument: SSAValue, is_signed: bool | None) -> Wire:
    """Gives bare codes the quantized type that all their readers see."""
    users = [use.operation for use in argument.uses]
    types = {op.result.type if isinstance(op, StorageCastOp) else None for op in users}
    type = types.pop() if len(types) == 1 else None
    element = type and element_of(type)
    if type and isinstance(element, StoredType) and is_signed in (None, element.is_signed):
        return wire_of_type(type)
    return wire_of_type(argument.type, is_signed is not False)


def _output(build: Wiring, value: SSAValue, is_unsigned: bool) -> Wire:
    dtype = wire_of_type(value.type, not is_unsigned).dtype
    return with_sign(build, build.wire(value), dtype.kind == "i", bits_of(value))


def _read(build: Wiring, op: Operation) -> list[Wire]:
    if op.name.startswith(("qnn.", "quant.")) and len(op.results) == 1 and not op.regions:
        return [_quantized(build, op)]
    if loop := Structured.of(op):
        if softmax := _softmax(build, loop):
            return [softmax]
        # What no rearrangement expresses may still be a gather of single elements.
        with suppress(Unwritable):
            if move := rearranged_by(op):
                return [build.rearranged(*move)]
        return LoopReader(build, loop).results()
    if move := rearranged_by(op):
        return [build.rearranged(*move)]
    match op:
        case tensor.DimOp():
            return [size_of(build, op)]
        case tensor.ExtractOp():
            return [extracted(build, build.wire(op.tensor), [*map(build.wire, op.indices)])]
        case tensor.SplatOp():
            return [build.broadcast(build.wire(op.input), build.lengths_of(op.result))]
        case tensor.FromElementsOp():
            parts = [build.reshape(build.wire(operand), [1]) for operand in op.operands]
            joined = build.move("concat", parts, [len(parts)], axis=0)
            return [build.reshape(joined, build.lengths_of(op.result))]
        case _ if is_scalar_op(op) and op.operands and len(op.results) == 1:
            return [build.scalar_op(op, [*map(build.wire, op.operands)])]
        case func.CallOp():
            raise Unwritable(f"it calls @{op.callee.string_value()}, which the model does not hold")
        case _:
            raise Unwritable(f"the format has no '{op_name(op)}'")


def _quantized(build: Wiring, op: Operation) -> Wire:
    """A `qnn` op or a cast is one step, and so is a product with the `requantize` after it."""
    inputs = [*map(build.wire, op.operands)]
    is_signed = not isinstance(op, QuantizeOp) or op.storage.is_signed
    result = wire_of_type(op.results[0].type, is_signed)
    if isinstance(op, qnn.RequantizeOp):
        (sums,) = inputs
        source = cast.inputs[0] if (cast := sums.made_by("reinterpret")) else sums
        product = source.made_by(qnn.ConvOp.name, qnn.MatmulOp.name)
        if product and not product.options and isinstance(sums.quantized, qnn.AccumulatorType):
            build.op = product.op
            options = {"requantize": op, "sums": replace(sums, step=None)}
            return build.add(product.kind, product.inputs, result, **options)
    return build.add(op.name, inputs, result)


def _softmax(build: Wiring, loop: Structured) -> Wire | None:
    divides = any(isinstance(op, arith.DivfOp | arith.MulfOp) for op in loop.body.ops)
    if "softmax" in build.composites and divides and len(loop.outputs) == 1:
        with suppress(Mismatch):
            found = softmax_of(result := loop.op.results[0])
            x, y = build.wire(found.input), wire_of_type(result.type)
            if len(found.axes) == 1 and x.dtype == y.dtype:
                return build.add("softmax", [x], y, axis=found.axes[0])
    return None
