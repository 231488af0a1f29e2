"""Tensor ops and loops, written as calls."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.irdl import IRDLOperation

from quantdialect.builder.scalars import Operand, ScalarEmitter
from quantdialect.builder.shapes import DYNAMIC, element_of, is_tensor, is_unranked, shape_of
from quantdialect.builder.values import defining_op, same_shaped_source
from quantdialect.support.arrays import Array
from quantdialect.text.dense import dense_from_array

Size = int | SSAValue
"""A static size, or the value that holds a dynamic one."""

Body = Callable[..., SSAValue]
"""Takes an emitter and one scalar for each input, and gives the scalar result."""


class Indexed(NamedTuple):
    """A loop's input, and the loop, or expression of loops, that indexes each of its axes."""

    value: SSAValue
    indices: Sequence[int | AffineExpr]


class Table(NamedTuple):
    """Constants with an axis for each loop, of size 1 where they do not vary."""

    values: Array
    element: Attribute


LoopOperand = Indexed | Table | None
"""A table of equal values becomes a scalar constant, and None reaches the body as None."""


def _is_same(a: LoopOperand, b: LoopOperand) -> bool:
    if a is b or not (isinstance(a, Table) and isinstance(b, Table)):
        return a is b
    is_alike = (a.element, a.values.shape) == (b.element, b.values.shape)
    return is_alike and a.values.tobytes() == b.values.tobytes()


def whole(value: SSAValue) -> Indexed:
    return Indexed(value, range(len(shape_of(value.type))))


def static_shape(sizes: Sequence[Size]) -> list[int]:
    return [size if isinstance(size, int) else DYNAMIC for size in sizes]


def dynamic_sizes(sizes: Sequence[Size]) -> list[SSAValue]:
    return [size for size in sizes if not isinstance(size, int)]


@lru_cache(maxsize=1024)
def _plain_tensor(element: Attribute, shape: tuple[int, ...]) -> TensorType[Attribute]:
    return TensorType(element, shape)


@cache
def _loop_properties(loops: int, *indices: tuple[int | AffineExpr, ...]) -> Mapping[str, Attribute]:
    """Loops that share these very attributes are verified once. The output's indices are last."""
    maps = [_map(loops, operand) for operand in indices]
    parallel = maps[-1].data.used_dims()
    kinds = [_PARALLEL if loop in parallel else _REDUCTION for loop in range(loops)]
    return {
        "indexing_maps": ArrayAttr(maps),
        "iterator_types": ArrayAttr(kinds),
        "operandSegmentSizes": DenseArrayBase.from_list(i32, [len(indices) - 1, 1]),
    }


@cache
def _map(loops: int, indices: tuple[int | AffineExpr, ...]) -> AffineMapAttr:
    results = tuple(AffineDimExpr(i) if isinstance(i, int) else i for i in indices)
    return AffineMapAttr(AffineMap(loops, 0, results))


class Emitter(ScalarEmitter):
    def tensor_constant(self, values: Array, element: Attribute) -> SSAValue:
        return self.value(arith.ConstantOp(dense_from_array(values, element)))

    def size(self, value: SSAValue, axis: int) -> Size:
        """A dynamic size is taken from as far up as possible, so as not to keep a tensor alive."""
        if (size := shape_of(value.type)[axis]) != DYNAMIC:
            return size
        while (source := same_shaped_source(value)) and not is_unranked(source.type):
            value = source
        op, shape = defining_op(value), shape_of(value.type)
        place = shape[:axis].count(DYNAMIC)
        match op:
            case _ if shape[axis] != DYNAMIC:
                return self.index(shape[axis])
            case tensor.EmptyOp():
                return op.dynamic_sizes[place]
            case tensor.ExpandShapeOp() if op.static_output_shape.get_values() == shape:
                return op.dynamic_output_shape[place]
            case tensor.CollapseShapeOp():
                group = reassociation_of(op)[axis]
                return self.index(self.size_product([self.size(op.src, part) for part in group]))
            case tensor.PadOp() if not op.low and not op.high:
                added = op.static_low.get_values()[axis] + op.static_high.get_values()[axis]
                inner = self.index(self.size(op.source, axis))
                return self.add(inner, added) if added else inner
            case tensor.ExtractSliceOp() if op.static_sizes.get_values() == shape:
                return op.sizes[place]
            case tensor.InsertSliceOp():
                return self.index(self.size(op.dest, axis))
            case tensor.ConcatOp() if op.dim.value.data != axis:
                return self.index(self.size(op.inputs[0], axis))
            case _:
                return self.value(tensor.DimOp(value, self.index(axis)))

    def sizes(self, value: SSAValue) -> list[Size]:
        return [self.size(value, axis) for axis in range(len(shape_of(value.type)))]

    def size_product(self, sizes: Sequence[Size]) -> Size:
        product: Size = math.prod(size for size in sizes if isinstance(size, int))
        for size in dynamic_sizes(sizes):
            product = size if product == 1 else self.mul(size, product)
        return product

    def empty(self, sizes: Sequence[Size], element: Attribute) -> SSAValue:
        type = _plain_tensor(element, tuple(static_shape(sizes)))
        return self.value(tensor.EmptyOp.create(operands=dynamic_sizes(sizes), result_types=[type]))

    def filled(self, sizes: Sequence[Size], number: Operand, element: Attribute) -> SSAValue:
        return self._copy(linalg.FillOp, self.operand(number, element), self.empty(sizes, element))

    def _copy(
        self, kind: type[IRDLOperation], source: SSAValue, output: SSAValue, **properties: Attribute
    ) -> SSAValue:
        """A named op that moves elements. xDSL's own constructors are not safe across threads."""
        block = Block(arg_types=[element_of(source.type), element_of(output.type)])
        self.inside(block).insert(linalg.YieldOp.create(operands=block.args[:1]))
        op = kind.build(
            operands=[[source], [output]],
            result_types=[[output.type]],
            properties=properties,
            regions=[Region(block)],
        )
        return self.value(op)

    def loop(
        self, inputs: Sequence[Indexed], output: Indexed, body: Body, loops: int | None = None
    ) -> SSAValue:
        """
        One `linalg.generic`. If `loops` is given, those that do not index the output are
        reductions, and `body` also takes the running result.
        """
        operands = [*inputs, output]
        block = Block(arg_types=[element_of(operand.value.type) for operand in operands])
        inner = self.inside(block)
        arguments = block.args[:-1] if loops is None else block.args
        inner.insert(linalg.YieldOp.create(operands=[body(inner, *arguments)]))
        loops = len(output.indices) if loops is None else loops
        op = linalg.GenericOp.create(
            operands=[operand.value for operand in operands],
            result_types=[output.value.type],
            properties=_loop_properties(loops, *(tuple(operand.indices) for operand in operands)),
            regions=[Region(block)],
        )
        return self.value(op)

    def map(
        self, sizes: Sequence[Size], element: Attribute, body: Body, *operands: LoopOperand
    ) -> SSAValue:
        """A tensor of `body(operands)` at each index."""
        inputs, with_constants = self._with_constants(body, operands)
        output = Indexed(self.empty(sizes, element), range(len(sizes)))
        return self.loop(inputs, output, with_constants)

    def elementwise(
        self, value: SSAValue, element: Attribute, body: Body, *others: LoopOperand
    ) -> SSAValue:
        """
        Applies `body` to a scalar, or to each element. `others` are indexed by `value`'s axes.
        """
        if is_tensor(value.type):
            return self.map(self.sizes(value), element, body, whole(value), *others)
        inputs, with_constants = self._with_constants(body, (whole(value), *others))
        return with_constants(self, *(self.scalar(operand.value) for operand in inputs))

    def _with_constants(
        self, body: Body, operands: Sequence[LoopOperand]
    ) -> tuple[list[Indexed], Body]:
        """The distinct operands that vary, and `body` as a function of those alone."""
        firsts = [next(i for i, b in enumerate(operands) if _is_same(a, b)) for a in operands]
        distinct = {first: self._as_input(operands[first]) for first in sorted({*firsts})}

        def of_inputs(emit: Emitter, *scalars: SSAValue) -> SSAValue:
            inputs = iter(scalars)
            values = {first: emit._argument(operand, inputs) for first, operand in distinct.items()}
            return body(emit, *(values[first] for first in firsts))

        return [operand for operand in distinct.values() if isinstance(operand, Indexed)], of_inputs

    def _as_input(self, operand: LoopOperand) -> LoopOperand:
        if not isinstance(operand, Table) or operand.values.size == 1:
            return operand
        if (operand.values == operand.values.flat[0]).all():
            return operand
        axes = [axis for axis, size in enumerate(operand.values.shape) if size != 1]
        return Indexed(self.tensor_constant(np.squeeze(operand.values), operand.element), axes)

    def _argument(self, operand: LoopOperand, inputs: Iterator[SSAValue]) -> SSAValue | None:
        if isinstance(operand, Table):
            return self.constant(operand.values.flat[0].item(), operand.element)
        return operand and next(inputs)

    def scalar(self, value: SSAValue, *indices: SSAValue) -> SSAValue:
        """An element of a tensor. A scalar is left as it is."""
        if not is_tensor(value.type):
            return value
        return self.value(tensor.ExtractOp(value, indices, element_of(value.type)))

    def loop_index(self, loop: int) -> SSAValue:
        return self.value(linalg.IndexOp(loop))

    def transpose(self, value: SSAValue, order: Sequence[int]) -> SSAValue:
        if list(order) == sorted(order):
            return value
        output = self.empty([self.size(value, axis) for axis in order], element_of(value.type))
        permutation = DenseArrayBase.from_list(i64, order)
        return self._copy(linalg.TransposeOp, value, output, permutation=permutation)

    def as_type(self, value: SSAValue, type: Attribute) -> SSAValue:
        """The same tensor with more or less known about its shape."""
        return value if value.type == type else self.cast(tensor.CastOp, value, type)

    def as_shape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        if not is_unranked(value.type) and tuple(shape) == shape_of(value.type):
            return value
        return self.as_type(value, TensorType(element_of(value.type), shape))

    def expand(self, value: SSAValue, groups: Sequence[Sequence[Size]]) -> SSAValue:
        """Splits each axis into the sizes of its group. A rank-0 tensor takes one group of ones."""
        sizes = [size for group in groups for size in group]
        rank = len(shape_of(value.type))
        if len(sizes) == rank:
            return value
        shape = static_shape(sizes)
        reassociation = _reassociation([len(group) for group in groups] if rank else [])
        type = TensorType(element_of(value.type), shape)
        return self.value(
            tensor.ExpandShapeOp(value, dynamic_sizes(sizes), reassociation, shape, type)
        )

    def collapse(self, value: SSAValue, group_lengths: Sequence[int]) -> SSAValue:
        """Merges each run of axes into one."""
        old = list(shape_of(value.type))
        if len(old) == len(group_lengths):
            return value
        groups = [[old.pop(0) for _ in range(length)] for length in group_lengths]
        shape = [DYNAMIC if DYNAMIC in group else math.prod(group) for group in groups]
        op = tensor.CollapseShapeOp.create(
            operands=[value],
            result_types=[TensorType(element_of(value.type), shape)],
            properties={"reassociation": _reassociation(group_lengths)},
        )
        return self.value(op)

    def pad(
        self, value: SSAValue, before: Sequence[Size], after: Sequence[Size], number: Operand
    ) -> SSAValue:
        if all(size == 0 for size in (*before, *after)):
            return value
        element = element_of(value.type)
        low, high = static_shape(before), static_shape(after)
        parts = zip(shape_of(value.type), low, high, strict=True)
        shape = [DYNAMIC if DYNAMIC in sizes else sum(sizes) for sizes in parts]
        block = Block(arg_types=[IndexType()] * len(shape))
        self.inside(block).insert(tensor.YieldOp(self.operand(number, element)))
        dynamic = dynamic_sizes(before), dynamic_sizes(after)
        type = TensorType(element, shape)
        return self.value(tensor.PadOp(value, *dynamic, Region(block), low, high, type))

    def corner(self, value: SSAValue, sizes: Sequence[Size]) -> SSAValue:
        """The slice of the given sizes that starts at the first element."""
        type = TensorType(element_of(value.type), static_shape(sizes))
        rank = len(sizes)
        return self.value(tensor.ExtractSliceOp(value, [0] * rank, sizes, [1] * rank, type))


_PARALLEL, _REDUCTION = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()


def _reassociation(lengths: Sequence[int]) -> ArrayAttr[ArrayAttr[IntegerAttr]]:
    axes = (IntegerAttr(axis, i64) for axis in range(sum(lengths)))
    groups = ArrayAttr([ArrayAttr([next(axes) for _ in range(length)]) for length in lengths])
    return cast(ArrayAttr[ArrayAttr[IntegerAttr]], groups)


def reassociation_of(op: tensor.CollapseShapeOp | tensor.ExpandShapeOp) -> list[list[int]]:
    return [[axis.value.data for axis in group] for group in op.reassociation]
