"""Unsigned integers, such as the pixels of an image before they are cast to floats."""

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation

from quantdialect.builder.values import all_ops
from quantdialect.frontends.mlir.importers import Unsupported
from quantdialect.frontends.stablehlo.plain_types import is_unsigned
from quantdialect.frontends.stablehlo.signedness import is_signless, make_signless
from quantdialect.support.diagnostics import op_name

_TAKE_UNSIGNED = {
    f"tf.{name}"
    for names in (
        "Cast ResizeBilinear ResizeNearestNeighbor Identity Shape Reshape Transpose Squeeze",
        "ExpandDims ConcatV2 Pack Unpack StridedSlice Slice Split SplitV Tile GatherV2",
    )
    for name in names.split()
} | {"func.call", "func.return"}


def note_signs(module: ModuleOp) -> None:
    """Makes integers signless, if their ops only move them or convert them by `is_signed`."""
    ops = [op for op in all_ops(module) if not is_signless(op)]
    if not ops or not _TAKE_UNSIGNED.issuperset(map(op_name, ops)):
        return
    for op in ops:
        for port, types in ("input", op.operand_types), ("result", op.result_types):
            if op_name(op).startswith("tf.") and is_unsigned(types[0]):
                op.attributes[f"_unsigned_{port}"] = UnitAttr()
    make_signless(module)


def is_signed(op: Operation, port: str) -> bool:
    """Tells it of the op's first "input" or its "result"."""
    if not is_signless(op):
        raise Unsupported("other ops compute with its unsigned integers")
    return f"_unsigned_{port}" not in op.attributes
