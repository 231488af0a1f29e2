"""Weights that come already quantized."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from quantdialect.accuracy.unrounded import TapOp
from quantdialect.analysis.constants import value_of
from quantdialect.analysis.dataflow import Dataflow, data_of
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.builder.values import defining_op
from quantdialect.dialect import DequantizeCastOp, StorageCastOp
from quantdialect.dialect.uniform import UniformType
from quantdialect.passes.calibration.layers import OperandUse, layers_of
from quantdialect.passes.quant_lowering.casts import uniform_element
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of


@dataclass(frozen=True)
class StoredWeights:
    """One layer's quantized weights, with arrays in the layout in which they are used."""

    dcast: DequantizeCastOp
    tap: Operation
    bias_tap: Operation | None
    type: UniformType
    distinct_codes: int
    ends: tuple[Array, Array]
    """The real values of the lowest and the highest code, in either order."""

    @property
    def steps(self) -> Array:
        storage = self.type.storage
        if storage.float_format:
            # The widest gap, which is that below the largest number.
            return np.abs(self.ends[1]) / 3
        return np.abs(self.ends[1] - self.ends[0]) / (storage.max - storage.min)


def tap_weights(function: func.FuncOp) -> list[StoredWeights]:
    """Puts a `TapOp` after each dequantized constant, where it meets a value that varies."""
    flow = Dataflow(function.body.blocks[0])
    origins = _origins(flow)
    biases: dict[SSAValue, Operation] = {}
    for layer in layers_of(flow):
        if layer.bias and layer.weights.value in origins and layer.weights.value not in biases:
            biases[layer.weights.value] = _tap([layer.bias])
    # A bias now comes from its tap, so it gets no row of its own.
    flow = Dataflow(flow.block)
    origins, uses = _origins(flow), dict[SSAValue, list[OperandUse]]()
    for op in flow.block.ops:
        if not op.results or op.results[0] not in flow.constant:
            for value in filter(origins.__contains__, data_of(op)):
                inner = [use for use in value.uses if op.is_ancestor(use.operation)]
                uses.setdefault(value, []).extend(OperandUse(u.operation, u.index) for u in inner)
    return [_described(origins[v], v, _tap(uses[v]), biases.get(v)) for v in uses]


def _origins(flow: Dataflow) -> dict[SSAValue, DequantizeCastOp]:
    """Maps each constant that comes from one `dcast` of stored codes to that cast."""
    origins: dict[SSAValue, DequantizeCastOp] = {}
    spoiled: set[SSAValue] = set()
    for op in flow.block.ops:
        if len(op.results) != 1 or (result := op.results[0]) not in flow.constant:
            continue
        inputs = data_of(op)
        sources = {origins[value] for value in inputs if value in origins}
        if isinstance(op, DequantizeCastOp) and isinstance(typed := op.input.owner, StorageCastOp):
            sources, inputs = {op}, [typed.input]
        elif isinstance(op, TapOp) or op.name.startswith("quant.") or len(sources) > 1:
            spoiled.add(result)
        if result in spoiled or not spoiled.isdisjoint(inputs):
            spoiled.add(result)
        elif sources and is_tensor(result.type) and is_float_type(element_of(result.type)):
            origins[result] = sources.pop()
    return origins


def _tap(uses: list[OperandUse]) -> Operation:
    value = uses[0].value
    producer = defining_op(value)
    assert producer is not None
    tap = Emitter.after(producer).insert(TapOp.create(operands=[value], result_types=[value.type]))
    for use in uses:
        use.set(tap.results[0])
    return tap


def _described(
    dcast: DequantizeCastOp, used: SSAValue, tap: Operation, bias_tap: Operation | None
) -> StoredWeights:
    type = uniform_element(dcast.input)
    codes = value_of(cast(StorageCastOp, dcast.input.owner).input)

    def everywhere(code: int) -> Array:
        values = (code - type.zero_point_array) * type.scale_array
        blocks = type.blocks()
        values = values.reshape([blocks.get(axis, (1,))[0] for axis in range(codes.ndim)])
        for axis, (_, size) in blocks.items():
            values = np.repeat(values, size, axis)
        values = np.broadcast_to(values.astype(dtype_of(type.expressed_type)), codes.shape)
        return value_of(used, {dcast.result: values})

    ends = everywhere(type.storage.min), everywhere(type.storage.max)
    distinct = np.unique(codes if codes.dtype.kind in "iub" else codes.astype(np.float32)).size
    return StoredWeights(dcast, tap, bias_tap, type, distinct, ends)
