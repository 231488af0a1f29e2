"""
Constants that are held in fewer bytes than xDSL's layout takes: splats, and 4-bit codes.

To any other pass they are ordinary. They equal and hash as xDSL's own attribute for the same text,
and their bytes are made when someone asks for them.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute

from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError
from quantdialect.support.elements import is_integer, wrap
from quantdialect.support.limits import MAX_ELEMENTS
from quantdialect.support.nibbles import unpack_nibbles


class _Subclass:
    """
    Passes a subclass off as its base, since xDSL forbids subclasses of its attributes and its
    constraints look a class up exactly.
    """

    def __init_subclass__(cls) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        fields = vars(self).items()
        copied = {name: x.tobytes() if isinstance(x, memoryview) else x for name, x in fields}
        return _restored, (type(self), copied)


def _restored(kind: Any, fields: dict[str, Any]) -> Any:
    attr = kind.__new__(kind)
    attr.__dict__.update(fields)
    return attr


class CompactBytes(_Subclass, BytesAttr):
    held: bytes | memoryview
    count: int
    """Of elements."""

    def __init__(self, held: bytes | memoryview, count: int):
        vars(self).update(held=held, count=count)

    @abstractmethod
    def expanded(self) -> bytes: ...

    @property
    def data(self) -> bytes:  # pyright: ignore[reportIncompatibleVariableOverride]
        if self.count > MAX_ELEMENTS:
            raise QuantError(f"a splat of {self.count} elements is too large to write out")
        return self.expanded()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type(self)):
            return (self.held, self.count) == (other.held, other.count)
        return (
            isinstance(other, BytesAttr) and self.count <= MAX_ELEMENTS and self.data == other.data
        )

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(BytesAttr(self.data if self.count <= MAX_ELEMENTS else bytes(self.held)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.count} elements)"


class Splat(CompactBytes):
    def expanded(self) -> bytes:
        return bytes(self.held) * self.count


class Nibbles(CompactBytes):
    """Two elements to a byte, the first in the low bits."""

    element: Attribute

    def __init__(self, held: bytes | memoryview, count: int, element: Attribute):
        super().__init__(held, count)
        vars(self).update(element=element)

    def values(self, start: int, stop: int) -> Array:
        """A run of elements, each in a byte as xDSL holds it."""
        codes = unpack_nibbles(np.frombuffer(self.held, np.uint8), start, min(stop, self.count))
        return wrap(codes, self.element) if is_integer(self.element) else codes

    def expanded(self) -> bytes:
        return self.values(0, self.count).tobytes()

    def __eq__(self, other: object) -> bool:
        is_alike = not isinstance(other, Nibbles) or self.element == other.element
        return is_alike and super().__eq__(other)

    __hash__ = CompactBytes.__hash__


class CompactDense(_Subclass, DenseIntOrFPElementsAttr[Any]):
    """Answers what it can without expanding its bytes."""

    @property
    def __class__(self) -> type:  # pyright: ignore[reportIncompatibleMethodOverride]
        return DenseIntOrFPElementsAttr

    def __len__(self) -> int:
        return math.prod(self.get_shape())

    def is_splat(self) -> bool:
        return isinstance(self.data, Splat) or super().is_splat()

    def iter_values(self) -> Iterator[Any]:
        if not isinstance(self.data, Splat):
            return super().iter_values()
        value = self.get_element_type().unpack(bytes(self.data.held), 1)
        return chain.from_iterable(repeat(value, len(self)))
