"""The mean of what each weight is multiplied by, which tells how to correct a bias."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import UnregisteredOp, f32
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow
from quantdialect.builder.emitter import Emitter, Indexed
from quantdialect.builder.shapes import shape_of
from quantdialect.builder.structured import plain_loop
from quantdialect.passes.calibration.layers import Layer
from quantdialect.support.arrays import Array

_Probe = UnregisteredOp.with_name("calibration.probe")


def has_means(layer: Layer) -> bool:
    loops = layer.loop.loops_of(layer.weights.number)
    shape = shape_of(layer.weights.value.type)
    used = [loop for loop, size in zip(loops, shape, strict=True) if size > 1]
    is_plain = None not in used and len({*used}) == len(used)
    return is_plain and layer.total_axis is not None and {*layer.loop.reductions} <= {*loops}


class InputMeans:
    """Sums a layer's input over all the places where each weight meets it, padding included."""

    def __init__(self, layer: Layer):
        loop, emit = layer.loop, Emitter.before(layer.loop.op)
        input_map, weights_map = loop.maps[layer.input.number], loop.maps[layer.weights.number]
        read = input_map.used_dims()
        loops = [plain_loop(index) for index in weights_map.results]
        shape = shape_of(layer.weights.value.type)
        self.total = np.zeros([n if i in read else 1 for i, n in zip(loops, shape, strict=True)])
        self.count = 0

        kept = {i: n for i, n in zip(loops, self.total.shape, strict=True) if i is not None}
        outputs = zip(loop.maps[-1].results, emit.sizes(loop.outputs[0]), strict=True)
        summed = {i: n for index, n in outputs if (i := plain_loop(index)) not in (None, *kept)}
        # Only the shape of this operand matters: it gives the other loops their ranges.
        places = emit.empty(list(summed.values()), f32)

        def add(emit: Emitter, x: SSAValue, _: SSAValue, total: SSAValue) -> SSAValue:
            return emit.add(total, emit.convert(x, f32))

        sums = emit.loop(
            [Indexed(layer.input.value, input_map.results), Indexed(places, list(summed))],
            Indexed(emit.filled(list(kept.values()), 0, f32), list(kept)),
            add,
            loop.loops,
        )
        self.probe = emit.insert(_Probe.create(operands=[sums, places]))

    def add(self, sums: Array, places: Array) -> None:
        self.total += sums.reshape(self.total.shape)
        self.count += math.prod(places.shape)

    @property
    def values(self) -> Array | None:
        """The means so far, in a shape that broadcasts against the weights."""
        return self.total / self.count if self.count and np.isfinite(self.total).all() else None


def last_layers(flow: Dataflow, layers: Sequence[Layer]) -> set[Operation]:
    """The loops of the layers that lead to no other layer."""
    loops = {layer.loop.op for layer in layers}
    leading: set[SSAValue] = set()
    for op in reversed(list(flow.ops())):
        if op in loops or not leading.isdisjoint(op.results):
            leading.update(flow.inputs(op))
    return {op for op in loops if op.results[0] not in leading}
