"""
The grid that a float argument or result is to have if codes are wanted in its place.

It is a dictionary of numbers, so that a module that has it needs no dialect once it is lowered.
"""

from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    f64,
    i64,
)
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import element_of
from quantdialect.dialect import UniformQuantizedType
from quantdialect.params import Storage
from quantdialect.support.diagnostics import op_error

ARGUMENTS, RESULTS = "arg_attrs", "res_attrs"
_MARK = "calibration.grid"


def offer_grid(function: func.FuncOp, side: str, number: int, type: UniformQuantizedType) -> None:
    integers = {"min": type.storage.min, "max": type.storage.max, "zero_point": type.zero_point}
    grid: dict[str, Attribute] = {name: IntegerAttr(n, i64) for name, n in integers.items()}
    marks = _marks(function, side)
    marks[number][_MARK] = DictionaryAttr(grid | {"scale": FloatAttr(type.scale, f64)})
    function.properties[side] = ArrayAttr(map(DictionaryAttr, marks))


def take_grids(function: func.FuncOp, side: str) -> dict[int, UniformQuantizedType]:
    """Removes the offers, and gives them by the number of the argument or result."""
    marks, types = _marks(function, side), _types(function, side)
    offers = {number: each.pop(_MARK) for number, each in enumerate(marks) if _MARK in each}
    if offers:
        function.properties[side] = ArrayAttr(map(DictionaryAttr, marks))
    try:
        return {number: _type(offer, element_of(types[number])) for number, offer in offers.items()}
    except (ValueError, VerifyException) as error:
        raise op_error(function, f"has a bad '{_MARK}': {error}") from None


def _type(offer: Attribute, expressed: Attribute) -> UniformQuantizedType:
    match dict(offer.data) if isinstance(offer, DictionaryAttr) else None:
        case {
            "min": IntegerAttr() as low,
            "max": IntegerAttr() as high,
            "zero_point": IntegerAttr() as zero_point,
            "scale": FloatAttr() as scale,
        }:
            bits = (high.value.data - low.value.data).bit_length()
            storage = Storage.integer(bits, is_signed=low.value.data < 0)
            return UniformQuantizedType(
                storage, cast(AnyFloat, expressed), scale.value.data, zero_point.value.data
            )
        case _:
            raise ValueError("it needs a min, a max, a scale and a zero_point")


def _types(function: func.FuncOp, side: str) -> tuple[Attribute, ...]:
    signature = function.function_type
    return (signature.inputs if side == ARGUMENTS else signature.outputs).data


def _marks(function: func.FuncOp, side: str) -> list[dict[str, Attribute]]:
    given = function.arg_attrs if side == ARGUMENTS else function.res_attrs
    return [dict(each.data) for each in given] if given else [{} for _ in _types(function, side)]
