"""Casts, moves and loops on permuted operands. A rule gives None where the op must stay."""

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import DenseArrayBase, IntegerType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.utils.hints import isa

from quantdialect.analysis.dataflow import operands_of
from quantdialect.analysis.moves import Move
from quantdialect.builder.emitter import Emitter, Indexed, reassociation_of
from quantdialect.builder.movement import reshape
from quantdialect.builder.shapes import DYNAMIC, element_of, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value
from quantdialect.dialect import DequantizeCastOp, QuantizeCastOp, UniformQuantizedSubChannelType
from quantdialect.dialect.base import integer_attr
from quantdialect.dialect.qnn.base import integer_array
from quantdialect.dialect.quantize import OperandGridOp
from quantdialect.passes.channels_last.orders import (
    AxisOrder,
    Layouts,
    Permuted,
    inverse,
    is_ascending,
    moves_only_unit_axes,
    permuted_type,
    rebuilt,
    reordered,
)
from quantdialect.passes.channels_last.qnn_ops import elementwise
from quantdialect.support.elements import integers_of

_EXACT_IN_ANY_ORDER = (
    arith.AddiOp,
    arith.MaxSIOp,
    arith.MaxUIOp,
    arith.MinSIOp,
    arith.MinUIOp,
    arith.MaximumfOp,
    arith.MinimumfOp,
)
_AMOUNTS = ("static_low", "static_high", "static_offsets", "static_sizes", "static_strides")


def quantize(emit: Emitter, op: QuantizeCastOp, layouts: Layouts) -> Permuted | None:
    has_blocks = isinstance(element_of(op.result.type), UniformQuantizedSubChannelType)
    return None if has_blocks and op.inverse_scale else elementwise(emit, op, layouts)


def dequantize(emit: Emitter, op: DequantizeCastOp, layouts: Layouts) -> Permuted | None:
    """Permutes a `dcast`, unless it is the last step: then the smaller codes are transposed."""
    is_last = all(isinstance(use.operation, func.ReturnOp) for use in op.result.uses)
    return None if is_last else elementwise(emit, op, layouts)


def cast_by_operands(emit: Emitter, op: OperandGridOp, layouts: Layouts) -> Permuted | None:
    if (known := layouts.permuted.get(op.input)) is None:
        return None
    axes = [known.order.index(axis) for axis in (integers_of(op.axes) if op.axes else ())]
    if not is_ascending(axes):
        return None
    properties = {"axes": integer_array(axes)} if axes else {}
    return rebuilt(emit, op, [known.value, *op.operands[1:]], known.order, **properties)


def concat(emit: Emitter, op: tensor.ConcatOp, layouts: Layouts) -> Permuted | None:
    if (order := layouts.order_of(op.operands, len(shape_of(op.result.type)))) is None:
        return None
    parts = [layouts.in_order(emit, part, order) for part in op.operands]
    return rebuilt(emit, op, parts, order, dim=integer_attr(order.index(op.dim.value.data)))


def pad_or_slice(emit: Emitter, op: Operation, layouts: Layouts) -> Permuted | None:
    """Permutes an op's lists of amounts, whose dynamic entries are its last operands."""
    count, rank = 1 + isinstance(op, tensor.InsertSliceOp), len(shape_of(op.results[0].type))
    tensors, dynamic = op.operands[:count], iter(op.operands[count:])
    order = layouts.order_of(tensors, rank)
    if order is None or not Move.of(op) or any(len(shape_of(x.type)) != rank for x in tensors):
        return None
    operands = [layouts.in_order(emit, value, order) for value in tensors]
    properties: dict[str, Attribute] = {}
    for name in _AMOUNTS:
        if isa(attr := op.properties.get(name), DenseArrayBase[IntegerType]):
            amounts = integers_of(attr)
            values = [next(dynamic) if amount == DYNAMIC else None for amount in amounts]
            operands += filter(None, reordered(values, order))
            properties[name] = integer_array(reordered(amounts, order))
    return rebuilt(emit, op, operands, order, **properties)


def expand(emit: Emitter, op: tensor.ExpandShapeOp, layouts: Layouts) -> Permuted | None:
    """Splits each axis where it now lies."""
    known = layouts.permuted.get(op.src)
    if known is None or element_of(known.value.type) != element_of(op.result.type):
        return None
    dynamic, groups = iter(op.dynamic_output_shape), reordered(reassociation_of(op), known.order)
    sizes = [next(dynamic) if n == DYNAMIC else n for n in integers_of(op.static_output_shape)]
    result = emit.expand(known.value, [[sizes[axis] for axis in group] for group in groups])
    return _as_result_of(emit, op, result, tuple(axis for group in groups for axis in group))


def collapse(emit: Emitter, op: tensor.CollapseShapeOp, layouts: Layouts) -> Permuted | None:
    """Merges each group of axes where its first one now lies."""
    known, groups = layouts.permuted.get(op.src), reassociation_of(op)
    if known is None or not groups or element_of(known.value.type) != element_of(op.result.type):
        return None
    order = tuple(sorted(range(len(groups)), key=lambda n: known.order.index(groups[n][0])))
    shape = shape_of(op.result.type)
    if is_ascending(order) or moves_only_unit_axes(shape, order):
        if DYNAMIC in shape[1:] or not moves_only_unit_axes(shape_of(op.src.type), known.order):
            return None
        sizes = [-1 if size == DYNAMIC else size for size in shape]
        return _as_result_of(emit, op, reshape(emit, known.value, sizes), tuple(sorted(order)))
    groups = reordered(groups, order)
    source = layouts.in_order(emit, op.src, tuple(axis for group in groups for axis in group))
    return _as_result_of(emit, op, emit.collapse(source, list(map(len, groups))), order)


def transpose(move: Move, layouts: Layouts) -> Permuted:
    """Reads a transpose as its source in another order, and emits nothing."""
    (source,), new_axes = move.sources, move.axis_map
    value, order = layouts.permuted.get(source) or (source, range(len(new_axes)))
    return Permuted(value, tuple(new_axes[axis] for axis in order))


def structured(emit: Emitter, loop: Structured, layouts: Layouts) -> Permuted | None:
    """Permutes a loop, unless an engine's order of summing could change its result."""
    combine, _ = loop.accumulation() or (None, None)
    if loop.reductions and not isinstance(combine, _EXACT_IN_ANY_ORDER):
        return None
    parallel = [number for number in loop.loops_of(-1) if number is not None]
    is_plain = len({*parallel}) == len(loop.loops_of(-1))
    has_regions = any(inner.regions for inner in loop.body.ops)
    if not is_plain or has_regions or (order := _result_order(loop, layouts)) is None:
        return None
    new_loops = inverse((*reordered(parallel, order), *loop.reductions))
    dims = [AffineDimExpr(number) for number in new_loops]

    def indexed(number: int) -> Indexed:
        value, rank = loop.op.operands[number], len(loop.maps[number].results)
        indices = [index.replace_dims_and_symbols(dims, []) for index in loop.maps[number].results]
        if rank == len(order):
            return Indexed(layouts.in_order(emit, value, order), reordered(indices, order))
        value, own = layouts.permuted.get(value) or (value, tuple(range(rank)))
        return Indexed(value, reordered(indices, own))

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        values: dict[SSAValue, SSAValue] = dict(zip(loop.body.args, scalars, strict=True))
        for inner in list(loop.body.ops)[:-1]:
            copy = emit.insert(inner.clone(values))
            if isinstance(copy, linalg.IndexOp):
                copy.dim = integer_attr(new_loops[copy.dim.value.data])
            elif isinstance(copy, tensor.ExtractOp) and copy.tensor in layouts.permuted:
                source, own = layouts.permuted[copy.tensor]
                copy.operands = [source, *reordered(copy.indices, own)]
        return values.get(loop.yielded[0], loop.yielded[0])

    *inputs, output = map(indexed, range(len(loop.maps)))
    result = emit.loop(inputs, output, body, loop.loops)
    marks = {k: v for k, v in loop.op.attributes.items() if "." in k and "linalg." not in k}
    assert isinstance(result.owner, Operation)
    result.owner.attributes.update(marks)
    return Permuted(result, order)


def measure_permuted(op: tensor.DimOp, known: Permuted) -> None:
    """Makes a `tensor.dim` of a constant axis read the permuted tensor."""
    if (axis := constant_value(op.index)) is not None and int(axis) in known.order:
        op.operands = [known.value, Emitter.before(op).index(known.order.index(int(axis)))]


def _result_order(loop: Structured, layouts: Layouts) -> AxisOrder | None:
    """The order in which a permuted operand has the axes of the result."""
    result = loop.loops_of(-1)
    if order := layouts.order_of(operands_of(loop.op), len(result)):
        return order
    for number, value in enumerate(loop.inputs):
        if value in layouts.permuted:
            loops = reordered(loop.loops_of(number), layouts.permuted[value].order)
            if {*result} <= {*loops}:
                return tuple(dict.fromkeys(result.index(n) for n in loops if n in result))
    return None


def _as_result_of(emit: Emitter, op: Operation, value: SSAValue, order: AxisOrder) -> Permuted:
    return Permuted(emit.as_type(value, permuted_type(op.results[0].type, order)), order)
