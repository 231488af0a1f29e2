"""Nodes that compute with shapes, worked out as formulas in the inputs' dynamic sizes."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from onnx import TensorProto

from quantdialect.builder.shapes import DYNAMIC, broadcast_shape
from quantdialect.builder.size_arithmetic import SizeArithmetic
from quantdialect.frontends.onnx import elementwise
from quantdialect.frontends.onnx.layout import expanded
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.tensors import Constant, Repeated, SizeTensor, Tensor
from quantdialect.support.polynomials import Formula, product

MAX_SIZES = 64
"""A tensor with more elements is no shape, and is computed by loops."""

_INTEGERS = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)
_ELEMENTWISE = {*elementwise.CONVERTERS, "Cast"}
_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_MOVES = (*_RESHAPES, "Transpose", "Gather", "Slice", "Split", "Concat", "Expand", "Tile")


def _remainder(node: Node, a: Formula, b: Formula) -> Formula:
    rest = a - b * node.sizes.quotient(a, b)
    return rest if node.attribute("fmod", 0) else rest + b * node.sizes.is_less(rest * b, 0)


def _differs(sizes: SizeArithmetic, a: Formula, b: Formula) -> Formula:
    return sizes.is_less(a, b) + sizes.is_less(b, a)


def _plain(formula: Callable[..., Formula]) -> Callable[..., Formula]:
    def of_node(_: Node, *operands: Formula) -> Formula:
        return formula(*operands)

    return of_node


_Binary = Callable[[Node, Formula, Formula], Formula]
_COMPARISONS: dict[str, _Binary] = {
    "Equal": lambda node, a, b: 1 - _differs(node.sizes, a, b),
    "Less": lambda node, a, b: node.sizes.is_less(a, b),
    "LessOrEqual": lambda node, a, b: 1 - node.sizes.is_less(b, a),
    "Greater": lambda node, a, b: node.sizes.is_less(b, a),
    "GreaterOrEqual": lambda node, a, b: 1 - node.sizes.is_less(a, b),
}
_BINARY: dict[str, _Binary] = {
    **_COMPARISONS,
    "Add": _plain(operator.add),
    "Sub": _plain(operator.sub),
    "Mul": _plain(operator.mul),
    "Div": lambda node, a, b: node.sizes.quotient(a, b),
    "Mod": _remainder,
    "Min": lambda node, a, b: node.sizes.minimum(a, b),
    "Max": lambda node, a, b: node.sizes.maximum(a, b),
    "And": _plain(operator.mul),
    "Or": lambda _, a, b: a + b - a * b,
}
_UNARY: dict[str, Callable[[Node, Formula], Formula]] = {
    "Neg": lambda _, a: -a,
    "Not": lambda _, a: 1 - a,
    "Abs": lambda node, a: node.sizes.maximum(a, -a),
}


def on_sizes(kind: str, node: Node, converter: Converter) -> list[Tensor] | None:
    """Converts a node that needs no loop over dynamic sizes, or gives None."""
    given = [tensor for tensor in node.inputs if tensor is not None]
    if kind in _ELEMENTWISE and any(isinstance(tensor, Repeated) for tensor in given):
        return _before_repeating(node, converter)
    if not any(isinstance(tensor, SizeTensor) for tensor in given) or not all(
        map(_is_small, given)
    ):
        return None
    if kind == "Cast":
        return _cast(node)
    if any(tensor.data_type not in _INTEGERS for tensor in given):
        return None
    if kind in _MOVES:
        return _moved(node, converter, len(given) if kind == "Concat" else 1)
    if kind == "ReduceProd" and node.rank == 1 and not node.attribute("noop_with_empty_axes", 0):
        node.axes(node.integers(1, "axes") or [])
        shape = [1] if node.attribute("keepdims", 1) else []
        return [node.size_tensor([product(node.formulas(0, "data"))], shape, node.data_type(0))]
    return _elementwise(kind, node)


def _before_repeating(node: Node, converter: Converter) -> list[Tensor]:
    """Applies an elementwise node to constants as they are, and then repeats its result."""
    inputs = [each.once if isinstance(each, Repeated) else each for each in node.inputs]
    results = node.on(*inputs).evaluate(converter)
    for number, tensor in enumerate(node.inputs):
        if isinstance(tensor, Repeated):
            sizes = [node.length(axis, number) for axis in range(len(tensor.shape))]
            results = node.on(*results).convert(partial(expanded, sizes=sizes))
    return results


def _is_small(tensor: Tensor) -> bool:
    is_known = tensor.is_constant or isinstance(tensor, SizeTensor)
    return is_known and math.prod(tensor.shape) <= MAX_SIZES


def _cast(node: Node) -> list[Tensor] | None:
    """A size may also become a float, as the end of a Range does."""
    if (target := node.attributes["to"]) not in (*_INTEGERS, TensorProto.FLOAT):
        return None
    numbers = node.formulas(0, "input")
    if target == TensorProto.BOOL:
        numbers = [_differs(node.sizes, number, 0) for number in numbers]
    return [node.size_tensor(numbers, node.shape(), target)]


def _moved(node: Node, converter: Converter, count: int) -> list[Tensor] | None:
    """Folds the node on numbers that stand for the elements of its first `count` inputs."""
    if any(isinstance(tensor, SizeTensor) for tensor in node.inputs[count:]):
        return None
    elements, stand_ins = list[Formula](), list[Tensor]()
    for number in range(count):
        places = len(elements) + np.arange(math.prod(node.shape(number)))
        stand_ins.append(Constant(places.reshape(node.shape(number))))
        elements += node.formulas(number, "data")
    results = node.on(*stand_ins, *node.inputs[count:]).evaluate(converter)
    moved = [places for result in results if (places := result.array()) is not None]
    if len(moved) < len(results) or any(places.size > MAX_SIZES for places in moved):
        return None
    return [
        node.size_tensor(
            [elements[int(place)] for place in places.flat], places.shape, node.data_type(0)
        )
        for places in moved
    ]


def _elementwise(kind: str, node: Node) -> list[Tensor] | None:
    def element(*operands: Formula) -> Formula:
        if kind in _UNARY:
            return _UNARY[kind](node, *operands)
        if kind in _BINARY:
            return reduce(lambda a, b: _BINARY[kind](node, a, b), operands)
        is_set, a, b = operands
        return b + is_set * (a - b)

    if kind not in (*_UNARY, *_BINARY, "Where"):
        return None
    shape = broadcast_shape(*(node.shape(number) for number in range(len(node.inputs))))
    if DYNAMIC in shape or math.prod(shape) > MAX_SIZES:
        return None

    def spread(number: int) -> Sequence[Formula]:
        elements = node.formulas(number, "input")
        places = np.arange(len(elements)).reshape(node.shape(number))
        return [elements[place] for place in np.broadcast_to(places, shape).flat]

    data_type = TensorProto.BOOL if kind in _COMPARISONS else node.data_type(len(node.inputs) - 1)
    return [
        node.size_tensor([*map(element, *map(spread, range(len(node.inputs))))], shape, data_type)
    ]
