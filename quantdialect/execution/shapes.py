"""Fixing the dynamic sizes of a function's inputs, and all the sizes that follow from them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
from xdsl.dialects import cf, func, tensor
from xdsl.dialects.builtin import (
    DenseArrayBase,
    FunctionType,
    IndexType,
    ModuleOp,
    TensorType,
    UnregisteredOp,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.builder.editing import erase_dead_ops, interpose
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import (
    DYNAMIC,
    Shape,
    element_of,
    format_shape,
    is_static,
    is_tensor,
    is_unranked,
    merge_shapes,
    shape_of,
)
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import constant_value, defining_op, same_shaped_source
from quantdialect.frontends.marks import Shapes, aliases_of, input_names, unaliased, with_shapes
from quantdialect.interpreter.engine import Interpreter, UnsupportedOpError
from quantdialect.rewriting.size_folding import fold_ops, ops_on_sizes
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, blame, op_error

_SLICE = ("static_offsets", "static_sizes", "static_strides")
# The ops whose `index` operands are sizes, and the lists in which those sizes leave gaps.
_SIZE_LISTS: dict[type[Operation], Sequence[str]] = {
    tensor.EmptyOp: (),
    tensor.SplatOp: (),
    tensor.CollapseShapeOp: (),
    tensor.ConcatOp: (),
    tensor.ExpandShapeOp: ("static_output_shape",),
    tensor.PadOp: ("static_low", "static_high"),
    tensor.ExtractSliceOp: _SLICE,
    tensor.InsertSliceOp: _SLICE,
}


def fix_shapes_in(module: ModuleOp, shapes: Shapes) -> None:
    """Fixes the input sizes of each function that has such inputs and that nothing calls."""
    called = _callees(module)
    functions = [op for op in module.walk() if isinstance(op, func.FuncOp) and op.body.blocks]
    roots = [function for function in functions if function.sym_name.data not in called]
    if not roots:
        raise QuantError("there is no function to give shapes to")
    fitting = [function for function in roots if shapes.keys() <= {*input_names(function)}]
    for function in fitting or roots:
        fix_shapes(function, shapes)


def _callees(root: Operation) -> set[str]:
    return {op.callee.string_value() for op in root.walk() if isinstance(op, func.CallOp)}


def fix_shapes(function: func.FuncOp, shapes: Shapes) -> None:
    declared = dict(zip(input_names(function), function.function_type.inputs, strict=True))
    shapes = unaliased(shapes, aliases_of(function.arg_attrs, [*declared]))
    fixed = with_shapes(declared, shapes).values()
    first = function.body.blocks[0].first_op
    assert first is not None
    for argument, type in zip(function.args, fixed, strict=True):
        _narrow(Emitter.before(first), argument, type)
    function.function_type = FunctionType.from_lists([*fixed], function.function_type.outputs.data)
    refine_shapes(function)


def refine_shapes(function: func.FuncOp) -> None:
    """Makes static whatever follows from tensors that are cast from static shapes."""
    if len(function.body.blocks) != 1 or not any(map(_forgets_sizes, function.body.ops)):
        return
    refiner, on_sizes = _Refiner(), ops_on_sizes(function.body.block)
    *ops, end = function.body.ops
    for op in ops:
        with blame(op, "cannot run"):
            refiner.visit(op)
    if function.sym_name.data not in _callees(function.parent_op() or function):
        end.operands = [*map(_most_known, end.operands)]
        inputs = function.function_type.inputs.data
        function.function_type = FunctionType.from_lists(inputs, end.operand_types)
    erase_dead_ops(function)
    fold_ops(function.body.block, on_sizes)
    erase_dead_ops(function)


class _Refiner:
    def __init__(self) -> None:
        self._interpreter = Interpreter(shapes_only=True)

    def visit(self, op: Operation) -> None:
        for inner in list(op.walk()):
            # Other dialects' ops, for all we know, take any shape that fits.
            is_foreign = isinstance(inner, UnregisteredOp) and Structured.of(inner) is None
            if is_foreign or isinstance(inner, tensor.DimOp | tensor.ExtractOp):
                inner.operands = [*map(_most_known, inner.operands)]
            if isinstance(inner, tensor.DimOp):
                self._fold_size(inner)
        operands = [*map(_most_known, op.operands)]
        if not all(map(_is_static, operands)):
            return
        is_open = operands != [*op.operands] or not all(map(_is_static, op.results))
        if op.name.startswith("arith.") and op.operands and not is_tensor(op.results[0].type):
            self._fold_scalar(op)
        elif isinstance(op, cf.AssertOp) and (holds := constant_value(op.arg)) is not None:
            self._interpreter.run_op(op, {op.arg: holds})
            op.detach()
            op.erase()
        elif isinstance(op, tensor.CastOp):
            self._interpreter.run_op(op, {op.source: _stand_in(operands[0])})
        elif is_open and (shapes := self._result_shapes(op)) is not None:
            self._make_static(op, shapes)

    def _fold_size(self, op: tensor.DimOp) -> None:
        axis = constant_value(op.index)
        if axis is not None and not is_unranked(op.source.type):
            shape = shape_of(op.source.type)
            if 0 <= axis < len(shape) and shape[axis] != DYNAMIC:
                op.result.replace_all_uses_with(Emitter.before(op).index(shape[axis]))

    def _fold_scalar(self, op: Operation) -> None:
        values = {operand: constant_value(operand) for operand in op.operands}
        if all(value is not None and value.dtype.kind in "iub" for value in values.values()):
            with suppress(UnsupportedOpError), np.errstate(all="ignore"):
                numbers = self._interpreter.run_op(op, cast(dict[SSAValue, Array], values))
                for result, number in zip(op.results, numbers, strict=True):
                    result.replace_all_uses_with(
                        Emitter.before(op).constant(number.item(), result.type)
                    )

    def _result_shapes(self, op: Operation) -> list[Shape] | None:
        """Infers the results' shapes, unless they depend on values or the op is unknown."""
        is_elementwise = op.name.startswith(("arith.", "math."))
        if type(op) not in _SIZE_LISTS and not (is_elementwise or Structured.of(op)):
            source = same_shaped_source(op.results[0]) if len(op.results) == 1 else None
            return None if source is None else [shape_of(_most_known(source).type)]
        values: dict[SSAValue, Array] = {}
        for operand in (operand for inner in op.walk() for operand in inner.operands):
            if _is_static(known := _most_known(operand)):
                values[operand] = _stand_in(known)
        if is_elementwise:
            shapes = sorted({values[operand].shape for operand in op.operands} - {()})
            if len(shapes) > 1:
                listed = " and ".join(map(format_shape, shapes))
                raise op_error(op, f"cannot run: its operands have shapes {listed}")
            return [shapes[0] for _ in op.results] if shapes else None
        for size in _size_operands(op):
            if (number := constant_value(size)) is None:
                return None
            values[size] = number
        if isinstance(op, tensor.EmptyOp):
            return [_filled_in(shape_of(op.tensor.type), iter(op.operands))]
        with suppress(UnsupportedOpError):
            return [result.shape for result in self._interpreter.run_op(op, values)]

    def _make_static(self, op: Operation, shapes: Sequence[Shape]) -> None:
        sizes = _size_operands(op)
        remaining = iter(sizes)
        for name in _SIZE_LISTS.get(type(op), ()):
            stated = cast(DenseArrayBase[Any], op.properties[name]).get_values()
            op.properties[name] = DenseArrayBase.from_list(i64, _filled_in(stated, remaining))
        op.operands = [*map(_most_known, op.operands[: len(op.operands) - len(sizes)])]
        if sizes and isinstance(
            segments := op.properties.get("operandSegmentSizes"), DenseArrayBase
        ):
            counts = [int(n < len(op.operands)) for n in range(len(cast(Any, segments)))]
            op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, counts)
        for result, shape in zip(op.results, shapes, strict=True):
            if not is_unranked(result.type) and merge_shapes(shape_of(result.type), shape) is None:
                raise op_error(op, f"gives a {result.type}, but here its shape is {list(shape)}")
            if is_tensor(result.type):
                _narrow(Emitter.after(op), result, TensorType(element_of(result.type), shape))


def _narrow(emit: Emitter, value: SSAValue, type: Attribute) -> None:
    """Gives a value a more exact type, while its users still see the old one."""
    if (old := value.type) != type:
        interpose(value, lambda narrowed: emit.as_type(narrowed, old), type)


def _size_operands(op: Operation) -> Sequence[SSAValue]:
    if type(op) not in _SIZE_LISTS:
        return ()
    operands = op.operands[1:] if isinstance(op, tensor.SplatOp) else op.operands
    return [operand for operand in operands if isinstance(operand.type, IndexType)]


def _filled_in(stated: Sequence[int], sizes: Iterator[SSAValue]) -> Shape:
    return tuple(
        int(cast(Array, constant_value(next(sizes)))) if n == DYNAMIC else n for n in stated
    )


def _stand_in(value: SSAValue) -> Array:
    return np.broadcast_to(np.int8(0), shape_of(value.type))


def _is_static(value: SSAValue) -> bool:
    return is_static(value.type)


def _forgets_sizes(op: Operation) -> bool:
    return isinstance(op, tensor.CastOp) and _is_static(op.source) and not _is_static(op.dest)


def _most_known(value: SSAValue) -> SSAValue:
    """The static tensor that a value is a cast of, if it is one."""
    source = value
    while isinstance(op := defining_op(source), tensor.CastOp):
        source = op.source
        if _is_static(source) and (not _is_static(value) or source.type == value.type):
            return source
    return value
