"""Standard ops that MLIR allows on more types than xDSL does, as ops that both accept."""

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from quantdialect.builder.emitter import Emitter, whole
from quantdialect.builder.missing_ops import UnrankedReshapeOp
from quantdialect.builder.shapes import element_of, is_tensor, merge_shapes, shape_of
from quantdialect.support.diagnostics import blame


def as_loop(op: Operation) -> None:
    """An elementwise op on tensors becomes a `linalg.generic` of the same op on scalars."""
    with blame(op, "is malformed"):
        if len(op.results) != 1 or not all(is_tensor(type) for type in op.operand_types):
            raise ValueError("it needs tensors for all its operands, and one result")
        emit, declared = Emitter.before(op), op.results[0].type
        shape = shape_of(op.operands[0].type)
        # xDSL's parser gives every comparison a scalar result.
        is_unshaped = op.name.startswith("arith.cmp") and declared == i1
        for other in [*op.operand_types, *([] if is_unshaped else [declared])]:
            if not is_tensor(other) or merge_shapes(shape_of(other), shape) is None:
                raise ValueError(f"{op.operands[0].type} and {other} differ in shape")

    def body(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        scalar = type(op).create(
            operands=scalars,
            result_types=[element_of(declared)],
            properties=op.properties,
            attributes=op.attributes,
        )
        return emit.value(scalar)

    first, *others = op.operands
    result = emit.elementwise(first, element_of(declared), body, *map(whole, others))
    _replace(op, result if is_unshaped else emit.as_type(result, declared))


def as_unranked_reshape(op: Operation) -> None:
    reshape = UnrankedReshapeOp.create(operands=op.operands, result_types=op.result_types)
    _replace(op, Emitter.before(op).value(reshape))


def _replace(op: Operation, result: SSAValue) -> None:
    result.name_hint = op.results[0].name_hint
    op.results[0].replace_all_uses_with(result)
    op.detach()
    op.erase()
