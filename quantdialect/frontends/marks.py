"""What a frontend says about a function's arguments and results, beyond their types."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from numbers import Integral
from typing import Any, TypeVar

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    Signedness,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from quantdialect.builder.shapes import (
    DYNAMIC,
    element_of,
    is_static,
    is_tensor,
    is_unranked,
    merge_shapes,
    shape_of,
)
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.elements import is_integer
from quantdialect.support.limits import MAX_SPLAT_ELEMENTS

UNSIGNED_MARK, SIGNED_MARK = "onnx.unsigned", "onnx.signed"
"""Say how to read a signless integer. An input with neither takes both kinds of array."""

CUSTOM_CODE_MARK = "tflite.custom_code"
"""On a declared function: the name of the TFLite custom op that it stands for."""

CAST_MARK = "numerics.cast"
"""On an argument or a result: the attributes of the cast that `integer-io` dropped there."""

_ALIASES_MARK = "tflite.signature_names"

_NAME_MARKS = ("onnx.name", "tflite.name", "tf._user_specified_name")

_T = TypeVar("_T")

Shapes = Mapping[str, Sequence[int]]
"""The sizes of some inputs, by name."""


class NeedsStaticShapes(QuantError):
    """The graph computes with a size that is not known until the inputs' shapes are."""

    def __init__(self, cause: str, inputs: Mapping[str, Attribute], unsigned: Sequence[str] = ()):
        """
        Notes the cause. `inputs` has the type of every input, in order, and `unsigned` names those
        that are.
        """
        super().__init__(f"{cause}; fix the inputs' sizes with {shape_flags(inputs)}")
        self.inputs = inputs
        self.unsigned = unsigned


def marks(
    producer: str,
    name: str,
    is_unsigned: bool = False,
    input_type: Attribute | None = None,
    aliases: Sequence[str] = (),
) -> DictionaryAttr:
    """The attributes of a result, or of an argument of `input_type`."""
    entries: dict[str, Attribute] = {f"{producer}.name": StringAttr(name)}
    if is_unsigned:
        entries[UNSIGNED_MARK] = UnitAttr()
    elif input_type is not None and _has_sign_bit(element_of(input_type)):
        entries[SIGNED_MARK] = UnitAttr()
    if aliases:
        entries[_ALIASES_MARK] = ArrayAttr(map(StringAttr, aliases))
    return DictionaryAttr(entries)


def _has_sign_bit(element: Attribute) -> bool:
    return is_integer(element) and element.bitwidth > 1


def input_signs(function: func.FuncOp) -> list[bool | None]:
    """Whether each input is signed, or None where neither its type nor a mark says."""
    return _signs(function.function_type.inputs, function.arg_attrs)


def result_signs(function: func.FuncOp) -> list[bool | None]:
    return _signs(function.function_type.outputs, function.res_attrs)


def _signs(
    types: Iterable[Attribute], attributes: Iterable[DictionaryAttr] | None
) -> list[bool | None]:
    # Imported here, so that running a compiled module does not pay for the dialect.
    from quantdialect.dialect.types import StoredType

    marked = dict(enumerate(attributes or ()))

    def sign(number: int, type: Attribute) -> bool | None:
        element = element_of(type)
        if isinstance(element, StoredType):
            return element.is_signed
        if is_integer(element) and element.signedness.data != Signedness.SIGNLESS:
            return element.signedness.data == Signedness.SIGNED
        keys = marked[number].data if number in marked else ()
        return False if UNSIGNED_MARK in keys else True if SIGNED_MARK in keys else None

    return [sign(number, type) for number, type in enumerate(types)]


def custom_code(function: func.FuncOp) -> str | None:
    code = function.attributes.get(CUSTOM_CODE_MARK)
    return code.data if isinstance(code, StringAttr) else None


def aliases_of(attributes: Iterable[DictionaryAttr] | None, names: Sequence[str]) -> dict[str, str]:
    """Maps each other name that an input or a result goes by to its name in `names`."""
    return {
        alias.data: name
        for entries, name in zip(attributes or (), names, strict=False)
        if isa(aliases := entries.data.get(_ALIASES_MARK), ArrayAttr[StringAttr])
        for alias in aliases
        if alias.data not in names
    }


def unaliased(named: Mapping[str, _T], aliases: Mapping[str, str]) -> dict[str, _T]:
    """The same values, each under its input's or its result's own name."""
    keys: dict[str, str] = {}
    for key in named:
        if (other := keys.setdefault(aliases.get(key, key), key)) != key:
            raise QuantError(f"'{other}' and '{key}' name the same tensor, so give only one")
    return {name: named[key] for name, key in keys.items()}


def marked_name(attributes: DictionaryAttr) -> str | None:
    names = (attributes.data.get(mark) for mark in _NAME_MARKS)
    return next((name.data for name in names if isinstance(name, StringAttr)), None)


CALIBRATED_MARK = "numerics.calibrated"
"""On a function from ONNX whose casts are ours or QONNX's, and so not ONNX Runtime's nodes."""


def comes_from_onnx(function: func.FuncOp) -> bool:
    return any("onnx.name" in attributes.data for attributes in function.res_attrs or ())


def input_names(function: func.FuncOp) -> list[str]:
    """Names each input as its producer does, or else as the text does, or else `arg0` and so on."""
    marked = dict(enumerate(map(marked_name, function.arg_attrs or ())))
    given = [marked.get(argument.index) or argument.name_hint for argument in function.args]
    places, counts = _by_place(given), Counter(given)
    names = [
        name if name and counts[name] == 1 else place
        for name, place in zip(given, places, strict=True)
    ]
    return names if len({*names}) == len(names) else places


def _by_place(inputs: Sized) -> list[str]:
    return [f"arg{number}" for number in range(len(inputs))]


def result_names(function: func.FuncOp) -> list[str]:
    """The producer's names, if each result has one of its own. State needs none."""
    from quantdialect.dialect.state import state_of, without_state

    names = dict.fromkeys(filter(None, map(marked_name, function.res_attrs or ())))
    results = without_state(function.function_type.outputs.data, state_of(function))
    return list(names) if len(names) == len(results) else []


def checked_shapes(shapes: Mapping[str, Any] | None) -> dict[str, list[int]]:
    checked: dict[str, list[int]] = {}
    for name, given in (shapes or {}).items():
        sizes: list[Any] = [*given] if hasattr(given, "__iter__") else [None]
        if not all(isinstance(n, Integral) and 0 <= int(n) <= MAX_SPLAT_ELEMENTS for n in sizes):
            raise QuantError(f"the shape of '{name}' must list sizes from 0 to 2^59, not {given!r}")
        checked[name] = [int(size) for size in sizes]
    return checked


def named_input(names: Collection[str], alias: str) -> str:
    """The input that a shape is meant for. `arg0` and so on go by place."""
    aliases = dict(zip(_by_place(names), names, strict=True)) | {name: name for name in names}
    if alias not in aliases:
        known = f"the inputs are {shorten(', '.join(names))}" if names else "there are none"
        raise QuantError(f"there is no input '{alias}' to give a shape to; {known}")
    return aliases[alias]


def shape_flags(inputs: Mapping[str, Attribute]) -> str:
    """Options for a shell that fix every dynamic input, with 1 for each open size."""
    flags: list[str] = []
    for place, (name, type) in zip(_by_place(inputs), inputs.items(), strict=True):
        if not is_static(type):
            sizes = [DYNAMIC] if is_unranked(type) else shape_of(type)
            example = "x".join(str(1 if size == DYNAMIC else size) for size in sizes)
            is_usable = name.isprintable() and not name.startswith("-")
            flags.append(f"--shape {shlex.quote(f'{name if is_usable else place}={example}')}")
    return shorten(" ".join(flags))


def with_shapes(inputs: Mapping[str, Attribute], shapes: Shapes | None) -> dict[str, Attribute]:
    """The types of `inputs`, with the sizes that a user asked for."""
    types = dict(inputs)
    for alias, shape in checked_shapes(shapes).items():
        name = named_input(inputs, alias)
        type = types[name]
        if not is_unranked(type) and merge_shapes(shape_of(type), shape) is None:
            raise QuantError(f"input '{name}' is a {type}, so it cannot have the shape {shape}")
        if is_tensor(type):
            types[name] = TensorType(element_of(type), shape)
    return types
