"""The layer that a quantizer belongs to, in words that its author will know."""

from xdsl.dialects import func
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow, readers_of
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.reductions import is_reduction
from quantdialect.builder.values import defining_op
from quantdialect.passes.calibration.kept import given_name
from quantdialect.support.diagnostics import describe_location, op_name


class LayerNames:
    def __init__(self, entry: func.FuncOp, input_names: list[str]):
        self._inputs = dict(zip(entry.args, input_names, strict=False))
        self._flows: dict[Block, Dataflow] = {}

    def of(self, op: Operation) -> str:
        """Names the layer that made the activation of `op`, or that uses its constant."""
        assert op.parent is not None
        if op.parent not in self._flows:
            self._flows[op.parent] = Dataflow(op.parent)
        flow, value = self._flows[op.parent], op.operands[0]
        value = _first_use(flow, op.results[0]) if value in flow.constant else _origin(flow, value)
        if isinstance(value, BlockArgument):
            return self._inputs.get(value) or f"%{value.name_hint or f'arg{value.index}'}"
        layer = defining_op(value) or op
        if name := given_name(layer):
            return name
        place = describe_location(layer.location)
        return f"{op_name(layer)} at {place}" if place else op_name(layer)


def _origin(flow: Dataflow, value: SSAValue) -> SSAValue:
    """Goes back through a bias, an activation function and reshapes, but not through a cast."""
    while (op := defining_op(value)) is not None:
        inputs = flow.inputs(op)
        is_local = kind_of(op) in (Kind.MOVE, Kind.ELEMENTWISE) and not is_reduction(op)
        if not is_local or len(inputs) != 1:
            break
        source = defining_op(inputs[0])
        if source is None or (
            source.name.startswith("quant.") and kind_of(source) is not Kind.MOVE
        ):
            break
        (value,) = inputs
    return value


def _first_use(flow: Dataflow, value: SSAValue) -> SSAValue:
    while value in flow.constant and (readers := [op for op in readers_of(value) if op.results]):
        value = readers[0].results[0]
    return value
