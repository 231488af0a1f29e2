"""What a frontend says about a function's arguments and results, beyond their types."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute

from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, merge_shapes, shape_of
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.limits import MAX_SPLAT_ELEMENTS

UNSIGNED_MARK = "onnx.unsigned"
"""Says how to read a signless integer."""

_NAME_MARKS = ("onnx.name", "tflite.name", "tf._user_specified_name")

Shapes = Mapping[str, Sequence[int]]
"""The sizes of some inputs, by name."""


class NeedsStaticShapes(QuantError):
    """The graph computes with a size that is not known until the inputs' shapes are."""

    def __init__(self, cause: str, inputs: Mapping[str, Attribute], unsigned: Sequence[str] = ()):
        """`inputs` has the type of every input, in order, and `unsigned` names those that are."""
        super().__init__(f"{cause}; fix the inputs' sizes with --shape NAME=1x128")
        self.inputs = inputs
        self.unsigned = unsigned


def marks(producer: str, name: str, is_unsigned: bool = False) -> DictionaryAttr:
    """The attributes of an argument or a result."""
    entries: dict[str, Attribute] = {f"{producer}.name": StringAttr(name)}
    if is_unsigned:
        entries[UNSIGNED_MARK] = UnitAttr()
    return DictionaryAttr(entries)


def marked_name(attributes: DictionaryAttr) -> str | None:
    names = (attributes.data.get(mark) for mark in _NAME_MARKS)
    return next((name.data for name in names if isinstance(name, StringAttr)), None)


def input_names(function: func.FuncOp) -> list[str]:
    """The producer's names, or else those in the text, or else `arg0`, `arg1` and so on."""
    marked = [marked_name(attributes) for attributes in function.arg_attrs or ()]
    written = [argument.name_hint for argument in function.args]
    for candidates in (marked, written):
        if len(names := dict.fromkeys(filter(None, candidates))) == len(function.args):
            return list(names)
    return [f"arg{number}" for number in range(len(function.args))]


def result_names(function: func.FuncOp) -> list[str]:
    """The producer's names, if each result has one of its own."""
    names = dict.fromkeys(filter(None, map(marked_name, function.res_attrs or ())))
    return list(names) if len(names) == len(function.function_type.outputs) else []


def with_shapes(inputs: Mapping[str, Attribute], shapes: Shapes | None) -> dict[str, Attribute]:
    """The types of `inputs`, with the sizes that a user asked for."""
    types = dict(inputs)
    for name, sizes in (shapes or {}).items():
        if name not in types:
            known = f"the inputs are {shorten(', '.join(types))}" if types else "there are none"
            raise QuantError(f"there is no input '{name}' to give a shape to; {known}")
        if not all(isinstance(n, Integral) and 0 <= n <= MAX_SPLAT_ELEMENTS for n in sizes):
            raise QuantError(f"the shape of '{name}' must be sizes from 0 to 2^59, not {sizes}")
        type, shape = types[name], [int(size) for size in sizes]
        if not is_unranked(type) and merge_shapes(shape_of(type), shape) is None:
            raise QuantError(f"input '{name}' is a {type}, so it cannot have the shape {shape}")
        if is_tensor(type):
            types[name] = TensorType(element_of(type), shape)
    return types
