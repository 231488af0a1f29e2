"""What the ops share: flags, type checks and the attributes that tune rounding."""

import operator
from abc import ABC
from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects.builtin import (
    I64,
    AnyFloat,
    BoolAttr,
    IntegerAttr,
    IntegerType,
    Signedness,
    StringAttr,
    bf16,
    f16,
    f32,
    f64,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation, opt_attr_def
from xdsl.utils.exceptions import VerifyException

from quantdialect.builder.shapes import (
    element_of,
    have_same_shape,
    is_tensor,
    is_unranked,
    merge_shapes,
    shape_of,
)
from quantdialect.params.rounding import Rounding
from quantdialect.support.elements import is_integer

ARITHMETIC_TYPES = (f16, bf16, f32, f64)


def flag(value: bool) -> BoolAttr | None:
    """A flag is left out when it is false."""
    return BoolAttr.from_bool(True) if value else None


def integer_attr(value: int) -> IntegerAttr[I64]:
    """Makes an i64 attribute of a Python or NumPy integer."""
    return IntegerAttr(operator.index(value), i64)


def is_set(attr: BoolAttr | None) -> bool:
    return attr is not None and attr.value.data != 0


@contextmanager
def invalid_because(problem: str) -> Generator[None]:
    try:
        yield
    except ValueError as error:
        raise VerifyException(f"{problem}: {error}") from None


def float_element(
    type: Attribute, role: str, allowed: tuple[AnyFloat, ...] = ARITHMETIC_TYPES
) -> AnyFloat:
    element = element_of(type)
    if not isinstance(element, AnyFloat) or element not in allowed:
        *others, last = map(str, allowed)
        raise VerifyException(f"needs {role} of {', '.join(others)} or {last}, not {element}")
    return element


def integer_element(type: Attribute, role: str) -> IntegerType:
    element = element_of(type)
    if not is_integer(element) or element.signedness.data != Signedness.SIGNLESS:
        raise VerifyException(f"needs {role} of signless integers, not {element}")
    return element


def verify_same_shape(input: Attribute, result: Attribute) -> None:
    if not have_same_shape(input, result):
        raise VerifyException(f"must keep the shape, but takes {input} and gives {result}")


def verify_result(declared: Attribute, inferred: Attribute) -> None:
    """The declared type may know more or less about the shape, but must not conflict."""
    is_ranked = not (is_unranked(declared) or is_unranked(inferred))
    if (
        is_tensor(declared) != is_tensor(inferred)
        or element_of(declared) != element_of(inferred)
        or (is_ranked and merge_shapes(shape_of(declared), shape_of(inferred)) is None)
    ):
        raise VerifyException(f"gives {inferred}, but its result is declared as {declared}")


class RoundingOp(IRDLOperation, ABC):
    """An op that rounds. These are attributes, not properties, so that mlir-opt keeps them."""

    rounding = opt_attr_def(StringAttr)
    precision = opt_attr_def(AnyFloat)
    """The type of the division alone."""

    def rounding_mode(self, default: Rounding = Rounding.NEAREST_EVEN) -> Rounding:
        return default if self.rounding is None else Rounding(self.rounding.data)

    def verify_rounding(self) -> None:
        with invalid_because("has a bad 'rounding'"):
            self.rounding_mode()
        if self.precision is not None:
            float_element(self.precision, "a 'precision'")


def rounding_attributes(
    rounding: Rounding | str | None, precision: AnyFloat | None
) -> dict[str, Attribute | None]:
    name = None if rounding is None else StringAttr(Rounding(rounding).value)
    return {"rounding": name, "precision": precision}
