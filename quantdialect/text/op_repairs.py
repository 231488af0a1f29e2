"""Ops that xDSL reads otherwise than MLIR means them."""

from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, TensorType, i64
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

# MLIR prints these on more ops than xDSL declares them for. None of them changes a defined result.
_HINTS = ("overflowFlags", "fastmath", "no_inline", "isExact")


def repair(op: Operation) -> None:
    if not isinstance(op, IRDLOperation):
        return
    for name in _HINTS:
        if name in op.properties and name not in op.get_irdl_definition().properties:
            op.attributes[name] = op.properties.pop(name)
    if op.name.startswith(("linalg.conv_2d", "linalg.pooling")):
        ones = DenseIntOrFPElementsAttr.from_list(TensorType(i64, [2]), [1, 1])
        op.properties = {"strides": ones, "dilations": ones} | op.properties
    repair_implied_body(op)


def repair_implied_body(op: Operation) -> None:
    if op.name not in ("linalg.pooling_nchw_max", "linalg.matmul") or len(op.regions) != 1:
        return
    block = op.regions[0].first_block
    if block is None or len(block.args) != 3 or (first := block.first_op) is None:
        return
    *inputs, running = block.args
    if list(first.operands) != inputs:
        return
    if op.name == "linalg.pooling_nchw_max":
        # xDSL compares the input with the window, whose values mean nothing.
        first.operands = [running, inputs[0]]
    elif any(value.type != running.type for value in inputs):
        # xDSL multiplies without widening to the type of the sum.
        from xdsl.dialects import arith
        from xdsl.rewriter import Rewriter

        extend = arith.ExtFOp if isinstance(running.type, AnyFloat) else arith.ExtSIOp
        for number, value in enumerate(inputs):
            if value.type != running.type:
                wide = extend.create(operands=[value], result_types=[running.type])
                wide.location = first.location
                block.insert_op_before(wide, first)
                first.operands[number] = wide.results[0]
        for result in [result for inner in block.ops for result in inner.results]:
            Rewriter.replace_value_with_new_type(result, running.type)
