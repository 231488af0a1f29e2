"""The names of layers, which forming would replace by those of their quantizers."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.functions import clamp_of
from quantdialect.analysis.moves import Move
from quantdialect.builder.shapes import is_tensor
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.dialect import QuantizeCastOp, qnn
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.support.diagnostics import location_name


@contextmanager
def keeping_layer_names(root: Operation) -> Generator[None]:
    """Names each op that the block forms in a quantizer's place after its layer."""
    # A formed op inherits the very object that is its quantizer's location.
    layers = {
        id(op.location): (op.location, layer.location)
        for op in live_ops(root, QuantizeCastOp)
        if (layer := _layer_behind(op.input)) and location_name(layer.location)
    }
    given = set(live_ops(root, (RescalingOp, qnn.LookupOp)))
    yield
    for op in live_ops(root, (RescalingOp, qnn.LookupOp)):
        if op not in given and id(op.location) in layers:
            _, op.location = layers[id(op.location)]


def _layer_behind(value: SSAValue) -> Operation | None:
    """Goes back through clamps and moves."""
    while (op := defining_op(value)) and not op.name.startswith("quant."):
        move = Move.of(op)
        source = move.sources[0] if move and len(move.sources) == 1 else clamp_of(value).source
        if source is value or not is_tensor(source.type):
            return op
        value = source
    return None
