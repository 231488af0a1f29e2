"""What a lowered function takes and gives, and how a caller's arrays meet it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import FunctionType, IntegerType
from xdsl.ir import Attribute
from xdsl.parser import Parser

from quantdialect.builder.shapes import (
    Shape,
    element_of,
    is_static,
    is_unranked,
    merge_shapes,
    shape_of,
)
from quantdialect.execution.arguments import from_engine, to_engine, travels_as_f32
from quantdialect.frontends.marks import unaliased
from quantdialect.support.arrays import Array, DType
from quantdialect.support.diagnostics import QuantError, shorten
from quantdialect.support.elements import bit_width, dtype_of
from quantdialect.text.dense import dense_to_array

_T = TypeVar("_T")
_LATER_FIELDS = ("input_signs", "input_aliases", "result_aliases")


def bind(
    names: Sequence[str],
    positional: Sequence[_T],
    named: Mapping[str, _T],
    aliases: Mapping[str, str] | None = None,
) -> list[_T]:
    """The values in the order of `names`. Those without a name fill the places that are left."""
    named = unaliased(named, aliases or {})
    for name in named:
        if name not in names:
            raise QuantError(f"there is no input '{name}'; the inputs are {_listed(names)}")
    unnamed = [name for name in names if name not in named]
    if named and len(positional) < len(unnamed):
        raise QuantError(f"there is no value for {_listed(unnamed[len(positional) :])}")
    values = dict(zip(unnamed, positional, strict=False)) | dict(named)
    return [*(values[name] for name in names if name in values), *positional[len(unnamed) :]]


def _listed(names: Sequence[str]) -> str:
    return shorten(", ".join(f"'{name}'" for name in names)) or "none"


@dataclass(frozen=True)
class Signature:
    name: str
    type: FunctionType
    """Without the state."""
    input_names: Sequence[str]
    result_names: Sequence[str]
    """Empty if the producer gave none."""
    unsigned: Sequence[bool]
    """For each result."""
    input_signs: Sequence[bool | None] = ()
    """Whether each input is signed, where the model says."""
    input_aliases: Mapping[str, str] = field(default_factory=dict[str, str])
    """From the names in a TFLite signature to those in `input_names`."""
    result_aliases: Mapping[str, str] = field(default_factory=dict[str, str])
    state: Sequence[Attribute] = ()
    """The initial value of each variable. An engine takes and gives them after the others."""

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": str(self.type),
            "input_names": self.input_names,
            "result_names": self.result_names,
            "unsigned": self.unsigned,
            "input_signs": self.input_signs,
            "input_aliases": self.input_aliases,
            "result_aliases": self.result_aliases,
            "state": [str(initial) for initial in self.state],
        }

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "Signature":
        type = Parser(Context(), fields["type"]).parse_function_type()
        names = fields["input_names"], fields["result_names"]
        # Files from 0.1.0 lack these.
        later = {key: fields[key] for key in _LATER_FIELDS if key in fields}
        state = tuple(Parser(Context(), text).parse_attribute() for text in fields.get("state", ()))
        return Signature(fields["name"], type, *names, fields["unsigned"], **later, state=state)

    @cached_property
    def is_static(self) -> bool:
        return all(map(is_static, self.type.inputs))

    @cached_property
    def initial_state(self) -> list[Array]:
        return [array for array in map(dense_to_array, self.state) if array is not None]

    @property
    def argument_dtypes(self) -> list[DType]:
        """Of all that an engine takes."""
        return self._with_state(self.type.inputs.data)

    @property
    def result_dtypes(self) -> list[DType]:
        """Of all that an engine gives."""
        return self._with_state(self.type.outputs.data)

    def _with_state(self, types: Sequence[Attribute]) -> list[DType]:
        dtypes = [dtype_of(element_of(type)) for type in types]
        return dtypes + [array.dtype for array in self.initial_state]

    def to_engine(self, given: Sequence[Any]) -> list[Array]:
        if len(given) != (count := len(self.input_names)):
            plural = "" if count == 1 else "s"
            raise QuantError(f"@{self.name} takes {count} input{plural}, but got {len(given)}")
        arrays: list[Array] = []
        for number, value in enumerate(given):
            if (
                value.__class__ is not np.ndarray
                or (value.dtype, value.shape) != self._ready[number]
            ):
                value = value if self._fits(number, value) else self._converted(number, value)
            arrays.append(value)
        return arrays

    def _fits(self, number: int, value: Any) -> bool:
        """Whether it is ready but for the dynamic sizes of the input."""
        if value.__class__ is not np.ndarray or (ready := self._ready[number]) is None:
            return False
        return value.dtype == ready[0] and merge_shapes(ready[1], value.shape) is not None

    def _converted(self, number: int, value: Any) -> Array:
        type, is_signed = self.type.inputs.data[number], self._sign(number)
        try:
            return to_engine(value, type, is_signed)
        except ValueError as error:
            message = f"input {number} {error}, but @{self.name} needs {type}"
            if is_signed is not None:
                bits = dtype_of(element_of(type)).itemsize * 8
                message += f" as {'int' if is_signed else 'uint'}{bits}"
            raise QuantError(message) from None

    def _sign(self, number: int) -> bool | None:
        element = element_of(self.type.inputs.data[number])
        has_sign = isinstance(element, IntegerType) and element.bitwidth > 1
        return self.input_signs[number] if has_sign and self.input_signs else None

    def from_engine(self, results: Sequence[Array], arguments: Sequence[Array]) -> list[Array]:
        """An engine may return a constant, a broadcast, an argument, or one array twice."""
        arrays: list[Array] = []
        for number, array in enumerate(results):
            if self._needs_conversion[number]:
                element = element_of(self.type.outputs.data[number])
                array = from_engine(array, element, self.unsigned[number])
            is_shared = any(np.may_share_memory(array, other) for other in (*arguments, *arrays))
            arrays.append(np.array(array) if is_shared or not array.flags.writeable else array)
        return arrays

    @property
    def is_one_plain_array_to_another(self) -> bool:
        """Whether it has one input and one result, which callers hold as an engine does."""
        takes_one = len(self._ready) == 1 and self._ready[0] is not None
        return takes_one and self._needs_conversion == [False] and not self.state

    @cached_property
    def _ready(self) -> list[tuple[DType, Shape] | None]:
        """The dtype and the shape in which an array needs no further look, for each input."""
        ready: list[tuple[DType, Shape] | None] = []
        for number, type in enumerate(self.type.inputs):
            dtype = dtype_of(element := element_of(type))
            is_plain = bit_width(element) == dtype.itemsize * 8 and not is_unranked(type)
            is_ready = is_plain and self._sign(number) is not False
            ready.append((dtype, shape_of(type)) if is_ready else None)
        return ready

    @cached_property
    def _needs_conversion(self) -> list[bool]:
        return [
            is_unsigned or travels_as_f32(element_of(type))
            for type, is_unsigned in zip(self.type.outputs, self.unsigned, strict=True)
        ]
