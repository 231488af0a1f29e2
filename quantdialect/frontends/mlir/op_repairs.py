"""Ops that xDSL reads otherwise than MLIR means them."""

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType, i64
from xdsl.ir import Operation, Region
from xdsl.irdl import IRDLOperation

# MLIR prints these on more ops than xDSL declares them for. Only `cast` changes a defined result,
# and it does so through the op's body.
_UNDECLARED = ("overflowFlags", "fastmath", "no_inline", "isExact", "cast")


def repair(op: Operation) -> None:
    if not isinstance(op, IRDLOperation):
        return
    for name in _UNDECLARED:
        if name in op.properties and name not in op.get_irdl_definition().properties:
            op.attributes[name] = op.properties.pop(name)
    if op.name.startswith(("linalg.conv_2d", "linalg.pooling")):
        ones = DenseIntOrFPElementsAttr.from_list(TensorType(i64, [2]), [1, 1])
        op.properties = {"strides": ones, "dilations": ones} | op.properties
    if op.name.startswith("linalg."):
        # Imported here so that a module without linalg does not pay for the builders.
        from quantdialect.builder.implied import corrected_body

        if (body := corrected_body(op)) is not None:
            op.detach_region(0).erase()
            op.add_region(Region(body))
