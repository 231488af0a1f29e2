"""
Cheaper calls of a function that takes microseconds.

Wrapping an array for IREE, and a result for NumPy, takes far longer than copying them. So a second
entry writes into buffers that it is given, which the engine wraps once. Waking threads takes longer
still, so the caller's own thread runs the function.
"""

import json
import math

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnregisteredAttr,
)
from xdsl.ir import Block, Operation, Region

from quantdialect.backends.iree.engine import DESCRIPTION, ENTRY, SMALL_ENTRY
from quantdialect.backends.iree.kernels.dispatches import SMALL_KERNELS
from quantdialect.builder.shapes import element_of, is_static, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import dtype_of

_MAX_BYTES = 64 << 10
_MAX_ITERATIONS = 1 << 15
_MAX_DISPATCHES = 16
"""The function is compiled a second time, apart from its kernels."""
_BUFFER = UnregisteredAttr.with_name_and_type("hal.buffer", True)("hal.buffer", True, False, "")


def needs_no_threads(main: func.FuncOp) -> bool:
    """Whether it has generated kernels, and neither they nor its other ops are worth sharing."""
    ops = [op for block in main.body.blocks for op in block.ops]
    return any(SMALL_KERNELS in op.attributes for op in ops) and all(map(_is_small, ops))


def _is_small(op: Operation) -> bool:
    if op_name(op) == "flow.dispatch":
        return SMALL_KERNELS in op.attributes
    if isinstance(op, arith.ConstantOp):
        return True
    types = [*op.operand_types, *op.result_types]
    if op_name(op).startswith(("scf.", "func.call")) or not all(map(is_static, types)):
        return False
    shapes = [structured.sizes] if (structured := Structured.of(op)) else map(shape_of, types)
    return all(math.prod(shape) <= _MAX_ITERATIONS for shape in shapes)


def add_small_entry(module: ModuleOp, main: func.FuncOp) -> None:
    """Adds it if `main` is a few dispatches on small tensors, some of them generated kernels."""
    arguments, results = main.function_type.inputs.data, main.function_type.outputs.data
    types = [*arguments, *results]
    names = [op_name(op) for op in main.body.ops]
    kernels, loops = names.count("flow.dispatch"), sum(n.startswith("linalg.") for n in names)
    if not kernels or kernels + loops > _MAX_DISPATCHES or not all(map(is_static, types)):
        return
    if any(name.startswith(("scf.", "cf.", "func.call")) for name in names):
        return
    arrays = [(shape_of(type), dtype_of(element_of(type))) for type in types]
    sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in arrays]
    if 0 in sizes or sum(sizes) > _MAX_BYTES or any(d.kind not in "if" for _, d in arrays):
        return
    block = Block(arg_types=[*arguments, *[_BUFFER] * len(results)])
    call = func.CallOp(ENTRY, block.args[: len(arguments)], results)
    block.add_ops([call, func.ReturnOp(*call.results)])
    marks = [{"iree.abi.output": IntegerAttr(n, IndexType())} for n in range(len(results))]
    attributes = ArrayAttr(map(DictionaryAttr, [*({} for _ in arguments), *marks]))
    entry = func.FuncOp(
        SMALL_ENTRY, (block.arg_types, results), Region(block), arg_attrs=attributes
    )
    described = StringAttr(json.dumps([shape for shape, _ in arrays]))
    entry.attributes["iree.reflection"] = DictionaryAttr({DESCRIPTION: described})
    module.body.block.add_op(entry)
