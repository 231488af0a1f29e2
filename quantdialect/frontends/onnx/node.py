"""One node of a graph, and its conversion to IR or, if its inputs are known, to constants."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from onnx import TensorProto
from onnx.helper import tensor_dtype_to_np_dtype
from xdsl.dialects import cf, func
from xdsl.dialects.builtin import TensorType, i1
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from quantdialect.analysis.constants import MAX_FOLDED_GROWTH, NotConstant, value_of
from quantdialect.builder.axes import axis_of
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import reshape
from quantdialect.builder.reductions import holds_of_all
from quantdialect.builder.scalars import Operand
from quantdialect.builder.shapes import DYNAMIC, Shape, element_of, shape_of
from quantdialect.frontends.onnx.tensors import Computed, Constant, SizeTensor, Tensor, is_unsigned
from quantdialect.interpreter.engine import Interpreter
from quantdialect.rewriting.size_table import SizeTable
from quantdialect.support.arrays import Array
from quantdialect.support.elements import dtype_of
from quantdialect.support.polynomials import Formula

_Default = TypeVar("_Default")

Result = SSAValue | Array | Tensor
"""A bare value has the data type of the first input with the same element type, if there is one."""

Converter = Callable[["Node"], Result | Sequence[Result]]


@dataclass
class Node:
    inputs: Sequence[Tensor | None]
    attributes: Mapping[str, Any]
    opset: int
    runtime: str | None
    emit: Emitter
    sizes: SizeTable
    output_count: int = 1
    declared_type: Attribute | None = None
    """What the model says of the first result. It may be stale."""
    _arguments: dict[Tensor, SSAValue] | None = field(default=None, repr=False)
    """While the node is being folded, the values that stand for its constants."""

    def has(self, number: int) -> bool:
        return number < len(self.inputs) and self.inputs[number] is not None

    def tensor(self, number: int) -> Tensor:
        if number >= len(self.inputs) or (tensor := self.inputs[number]) is None:
            raise ValueError(f"its input {number} is missing")
        return tensor

    def input(self, number: int) -> SSAValue:
        tensor = self.tensor(number)
        if self._arguments is None or not tensor.is_constant:
            return tensor.value(self.emit)
        if tensor not in self._arguments:
            block, type = self.emit.point.block, TensorType(tensor.element, tensor.shape)
            self._arguments[tensor] = block.insert_arg(type, len(block.args))
        return self._arguments[tensor]

    def all_inputs(self) -> list[SSAValue]:
        return [self.input(number) for number in range(len(self.inputs))]

    def constant(self, number: int) -> Array | None:
        return self.tensor(number).array()

    def raw(self, number: int) -> Array | None:
        """A constant's bytes as ONNX stores them, with narrow elements packed."""
        tensor = self.tensor(number)
        return tensor.raw() if isinstance(tensor, Constant) else None

    def known(self, number: int, what: str) -> Array:
        """Reads an input that decides a shape, and so must be a constant."""
        if 0 in self.shape(number):
            return np.zeros(self.shape(number), np.int64)
        if (values := self.constant(number)) is not None:
            return values
        try:
            values = value_of(self.input(number))
        except NotConstant:
            raise ValueError(f"its input '{what}' is only known at run time") from None
        return Constant.of_signless(values, self.data_type(number)).array()

    def integers(self, number: int, name: str) -> list[int] | None:
        """A list that older opsets give as an attribute, and newer ones as an input."""
        if self.has(number):
            return self.known(number, name).ravel().tolist()
        return self.attributes.get(name)

    def formulas(self, number: int, what: str) -> list[Formula]:
        """Reads an input that decides a shape, and may itself follow from dynamic sizes."""
        if not isinstance(tensor := self.tensor(number), SizeTensor):
            return [int(each) for each in self.known(number, what).flat]
        if tensor.data_type == TensorProto.FLOAT:
            self._require_within(tensor.formulas, 2**24, "a size is too large for a float")
        return [*map(self.sizes.simplified, tensor.formulas)]

    def lengths(self, number: int, name: str) -> list[Formula] | None:
        """As `integers`, for a list that may follow from dynamic sizes."""
        return self.formulas(number, name) if self.has(number) else self.attributes.get(name)

    def length(self, axis: int, number: int = 0) -> Formula:
        """The size of an input along an axis."""
        if (size := self.shape(number)[axis]) != DYNAMIC:
            return size
        return self.sizes.along(self.input(number), axis)

    def size_tensor(
        self, formulas: Sequence[Formula], shape: Sequence[int], data_type: int = TensorProto.INT64
    ) -> Tensor:
        """Makes a tensor of whole numbers, which is a constant if they are all known."""
        formulas = [*map(self.sizes.simplified, formulas)]
        if len(known := [n % 2**64 for n in formulas if isinstance(n, int)]) == len(formulas):
            values = np.array(known, np.uint64).astype(np.int64).reshape(shape)
            return Constant(values.astype(tensor_dtype_to_np_dtype(data_type)))
        if data_type == TensorProto.INT32:
            self._require_within(formulas, 2**31 - 1, "a size is too large for an int32")
        return SizeTensor(formulas, tuple(shape), data_type, self.sizes)

    def _require_within(self, formulas: Sequence[Formula], limit: int, complaint: str) -> None:
        for formula in formulas:
            self.sizes.require_at_most(formula, limit, complaint)
            self.sizes.require_at_most(-limit - 1, formula, complaint)

    def vector(self, number: int, length: int) -> SSAValue:
        if self.shape(number) not in ((length,), (DYNAMIC,)):
            raise ValueError(f"its input {number} must be a vector of {length}")
        return self.emit.as_shape(self.input(number), [length])

    def scalar(self, number: int) -> Operand:
        """An input of one element, as a number if it is known."""
        if math.prod(size for size in self.shape(number) if size != DYNAMIC) != 1:
            raise ValueError(f"its input {number} must have one element")
        if (values := self.constant(number)) is not None:
            return values.item()
        return self.emit.scalar(reshape(self.emit, self.input(number), []))

    def shape(self, number: int = 0) -> Shape:
        return self.tensor(number).shape

    def element(self, number: int = 0) -> Attribute:
        return self.tensor(number).element

    def data_type(self, number: int) -> int:
        return self.tensor(number).data_type

    @property
    def rank(self) -> int:
        return len(self.shape())

    @property
    def is_signed(self) -> bool:
        return not is_unsigned(self.data_type(0)) and self.element() != i1

    def attribute(self, name: str, default: _Default) -> _Default:
        return self.attributes.get(name, default)

    def choice(self, name: str, default: str, choices: Collection[str]) -> str:
        if (chosen := self.attribute(name, default)) not in choices:
            raise ValueError(f"{name} {chosen!r} is not supported")
        return chosen

    def axis(self, axis: int, rank: int | None = None) -> int:
        """Counts an axis from the front. `rank` defaults to that of the first input."""
        return axis_of(axis, self.rank if rank is None else rank)

    def axes(self, axes: Sequence[int], rank: int | None = None) -> list[int]:
        counted = [self.axis(axis, rank) for axis in axes]
        if len(set(counted)) != len(counted):
            raise ValueError(f"its axes {list(axes)} name one axis twice")
        return counted

    def on(self, *inputs: Tensor | None) -> "Node":
        """The same node with other inputs."""
        return replace(self, inputs=inputs)

    def convert(self, converter: Converter) -> list[Tensor]:
        """Emits the node as it is."""
        results = converter(self)
        several = results if isinstance(results, Sequence) else [results]
        return [self._as_tensor(result) for result in several]

    def evaluate(self, converter: Converter) -> list[Tensor]:
        """Emits the node's IR, or runs it on the NumPy engine if all inputs are constants."""
        given = [tensor for tensor in self.inputs if tensor is not None]
        if not all(tensor.is_constant for tensor in given):
            return self.convert(converter)
        block, arguments = Block(), dict[Tensor, SSAValue]()
        emit = Emitter(InsertPoint.at_end(block), self.emit.location)
        results = replace(self, emit=emit, _arguments=arguments).convert(converter)
        computed = [result for result in results if isinstance(result, Computed)]
        if _elements(computed) > _elements(given) + MAX_FOLDED_GROWTH:
            return self.convert(converter)
        emit.insert(func.ReturnOp(*(result.value(emit) for result in computed)))
        arrays = iter(
            Interpreter().call(Region(block), [tensor.signless_array() for tensor in arguments])
        )
        return [
            Constant.of_signless(next(arrays), result.data_type) if result in computed else result
            for result in results
        ]

    def require(
        self, number: int, holds: Callable[[Emitter, SSAValue], SSAValue], complaint: str
    ) -> None:
        """Refuses an input unless `holds` of each element: now if it is known, or at run time."""

        def is_met(node: Node) -> SSAValue:
            return holds_of_all(node.emit, node.input(0), holds)

        (verdict,) = self.on(self.tensor(number)).evaluate(is_met)
        if (known := verdict.array()) is None:
            flag = self.emit.scalar(verdict.value(self.emit))
            self.emit.insert(cf.AssertOp(self.emit.compare("ne", flag, 0), complaint))
        elif not known:
            raise ValueError(complaint)

    def _as_tensor(self, result: Result) -> Tensor:
        if isinstance(result, Tensor):
            return result
        if not isinstance(result, SSAValue):
            return Constant(np.asarray(result))
        element, shape = element_of(result.type), shape_of(result.type)
        alike = (t.data_type for t in self.inputs if t is not None and t.element == element)
        tensor = Computed(result, next(alike, None))
        if 0 in shape and DYNAMIC not in shape:
            return Constant.of_signless(np.zeros(shape, dtype_of(element)), tensor.data_type)
        return tensor


def _elements(tensors: Sequence[Tensor]) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors)
