"""The ops of `arith` and `math` as elementwise steps."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.scalars import is_division
from quantdialect.builder.shapes import element_of
from quantdialect.exporters.steps import BOOL, StepBuilder, Wire, constant
from quantdialect.support.arrays import DType
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import as_unsigned, bit_width, dtype_of

_NAMES = "exp log sqrt erf floor ceil sin cos tan tanh asin acos atan sinh cosh"
FUNCTIONS = _NAMES.split()
"""The steps that have the name of their op in `math`."""
KINDS = {
    **{f"math.{name}": name for name in FUNCTIONS},
    **{f"arith.{name}{type}": name for name in ("add", "sub", "mul") for type in "fi"},
    **{f"arith.{name}{type}": name for name in ("max", "min") for type in ("imumf", "si", "ui")},
    **{f"arith.div{type}": "div" for type in ("f", "si", "ui")},
    **{f"arith.{name}i": name for name in ("and", "or", "xor")},
    **{"math.absf": "abs", "math.absi": "abs", "math.powf": "pow", "math.roundeven": "round_even"},
    **{"arith.negf": "neg", "arith.remf": "rem", "arith.select": "select"},
}
"""The ops that are one step."""

_CONVERSIONS = ("ext", "trunc", "sitofp", "uitofp", "fptosi", "fptoui", "index_cast")
_KEEP_THEIR_RANGE = ("arith.fpto", "arith.select", "arith.max", "arith.min")


def is_scalar_op(op: Operation) -> bool:
    return op_name(op).startswith(("arith.", "math."))


def with_sign(build: StepBuilder, x: Wire, is_signed: bool, bits: int) -> Wire:
    """Reads integers of some width as signed or as unsigned."""
    if x.dtype.kind not in "iu" or (x.dtype.kind == "i") == is_signed:
        return x
    dtype = np.dtype(f"{'i' if is_signed else 'u'}{x.dtype.itemsize}")
    if bits == 8 * dtype.itemsize:
        return build.reinterpret(x, dtype)
    if x.values is None or is_signed:
        raise Unwritable(f"it changes the sign of {bits}-bit integers")
    return constant(as_unsigned(x.values, bits))


def alike(build: StepBuilder, wires: Sequence[Wire], bits: int) -> list[Wire]:
    """Gives integers the sign and the quantized type of the first that is no constant."""
    first = next((wire for wire in wires if wire.values is None), wires[0])
    signed = (with_sign(build, wire, first.dtype.kind == "i", bits) for wire in wires)
    return [build.reinterpret(wire, first.dtype, first.quantized) for wire in signed]


def read_scalar_op(build: StepBuilder, op: Operation, operands: Sequence[Wire]) -> Wire:
    """Adds the steps of an op, on operands that broadcast as NumPy's do."""
    name, element = op_name(op), element_of(op.results[0].type)
    dtype, bits = dtype_of(element), bit_width(element_of(op.operands[-1].type))
    is_odd = bit_width(element) not in (1, 8 * dtype.itemsize)
    if is_odd and not name.startswith(_KEEP_THEIR_RANGE):
        raise Unwritable(f"it computes in {element}")
    if (is_signed := _sign_of(op)) is not None:
        if is_signed and bits == 1:
            raise Unwritable(f"its '{name}' reads a boolean as signed")
        operands = [with_sign(build, operand, is_signed, bits) for operand in operands]
    elif operands[-1].dtype.kind in "iu" and name != "math.fpowi":
        operands = [*operands[:-2], *alike(build, operands[-2:], bits)]

    if name.removeprefix("arith.").startswith(_CONVERSIONS):
        to = np.dtype(f"u{dtype.itemsize}") if name == "arith.fptoui" and dtype != BOOL else dtype
        return _converted(build, operands[0], to)
    if isinstance(op, arith.CmpiOp | arith.CmpfOp):
        return _compared(build, _predicate(op), *operands)
    if kind := KINDS.get(name):
        return build.each(kind, *operands)
    if formula := _FORMULAS.get(name):
        return formula(build, *operands)
    raise Unwritable(f"the format has no '{name}'")


def _predicate(op: arith.CmpiOp | arith.CmpfOp) -> str:
    if isinstance(op, arith.CmpfOp):
        return arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    relation = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data][-2:]
    return "une" if relation == "ne" else f"o{relation}"


def _sign_of(op: Operation) -> bool | None:
    """Whether the op reads integers as signed. None if that makes no difference."""
    name = op_name(op)
    if isinstance(op, arith.CmpiOp):
        return {"s": True, "u": False}.get(
            arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data][0]
        )
    if is_division(op) and isinstance(op.results[0].type, IndexType):
        # Sizes are not negative, and formats have few operators for 64 unsigned bits.
        return True
    if name.endswith(("ui", "uitofp")):
        return False
    return True if name.endswith(("si", "sitofp", "index_cast")) else None


def _converted(build: StepBuilder, x: Wire, dtype: DType) -> Wire:
    is_truncated = dtype == BOOL and x.dtype.kind in "iu"
    return build.cast(build.each("and", x, 1) if is_truncated else x, dtype)


_OPPOSITES = {"une": "oeq", "ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt"}
_RELATIONS = {"oeq": "equal", "olt": "less", "ole": "less_equal"}


def _compared(build: StepBuilder, predicate: str, a: Wire, b: Wire | float) -> Wire:
    b = b if isinstance(b, Wire) else constant(b, a.dtype)
    match predicate:
        case "oeq" | "olt" | "ole":
            return build.each(_RELATIONS[predicate], a, b, dtype=BOOL)
        case "ogt" | "oge":
            return _compared(build, predicate.replace("g", "l"), b, a)
        case "one":
            return build.each("or", _compared(build, "olt", a, b), _compared(build, "olt", b, a))
        case "ord":
            return build.each("and", _compared(build, "oeq", a, a), _compared(build, "oeq", b, b))
        case "true" | "false":
            return constant(predicate == "true")
        case _:
            return build.each("not", _compared(build, _OPPOSITES.get(predicate, "ord"), a, b))


def _ignoring_nan(predicate: str) -> Callable[..., Wire]:
    def formula(build: StepBuilder, a: Wire, b: Wire) -> Wire:
        wins = _compared(build, predicate, a, b)
        if b.values is None or np.isnan(b.values).any():
            wins = build.each("or", wins, _compared(build, "une", b, b))
        return build.each("select", wins, a, b)

    return formula


def _truncated(build: StepBuilder, x: Wire) -> Wire:
    is_negative = _compared(build, "olt", x, 0)
    return build.each("select", is_negative, build.each("ceil", x), build.each("floor", x))


def _rounded_away(build: StepBuilder, x: Wire) -> Wire:
    below_half = float(np.nextafter(x.dtype.type(0.5), x.dtype.type(0)))
    half = build.each(
        "select", _compared(build, "olt", x, 0), -below_half, constant(below_half, x.dtype)
    )
    return _truncated(build, build.each("add", x, half))


def _remainder(build: StepBuilder, a: Wire, b: Wire) -> Wire:
    return build.each("sub", a, build.each("mul", build.each("div", a, b), b))


def _floor_quotient(build: StepBuilder, a: Wire, b: Wire) -> Wire:
    rest = _remainder(build, a, b)
    signs = _compared(build, "olt", rest, 0), _compared(build, "olt", b, 0)
    is_above = build.each("and", _compared(build, "une", rest, 0), build.each("xor", *signs))
    return build.each("sub", build.each("div", a, b), build.cast(is_above, a.dtype))


def _shift(build: StepBuilder, x: Wire, amount: Wire, scale: Callable[..., Wire]) -> Wire:
    """Has `scale(x, factor)` multiply or divide by a power of two."""
    if amount.values is None:
        raise Unwritable("it shifts by an amount that is only known at run time")
    # The highest power of two is no signed number, so it takes two steps.
    first = np.minimum(amount.values, 8 * amount.dtype.itemsize - 2)
    x, rest = scale(x, constant(1 << first, amount.dtype)), amount.values - first
    return scale(x, constant(1 << rest, amount.dtype)) if rest.any() else x


def _fused_multiply_add(build: StepBuilder, a: Wire, b: Wire, c: Wire) -> Wire:
    x, y, z = (build.cast(each, np.dtype(np.float64)) for each in (a, b, c))
    return build.cast(build.each("add", build.each("mul", x, y), z), a.dtype)


_UNARY: dict[str, Callable[[StepBuilder, Wire], Wire]] = {
    "math.trunc": _truncated,
    "math.round": _rounded_away,
    "math.rsqrt": lambda build, x: build.each("div", 1, build.each("sqrt", x)),
    "math.log1p": lambda build, x: build.each("log", build.each("add", x, 1)),
    "math.expm1": lambda build, x: build.each("sub", build.each("exp", x), 1),
    "math.isnan": lambda build, x: _compared(build, "une", x, x),
    "math.isinf": lambda build, x: _compared(build, "oeq", build.each("abs", x), math.inf),
    "math.isfinite": lambda build, x: _compared(build, "olt", build.each("abs", x), math.inf),
}
_BINARY: dict[str, Callable[[StepBuilder, Wire, Wire], Wire]] = {
    "arith.maxnumf": _ignoring_nan("ogt"),
    "arith.minnumf": _ignoring_nan("olt"),
    "arith.remsi": _remainder,
    "arith.remui": _remainder,
    "arith.floordivsi": _floor_quotient,
    "arith.shli": lambda build, x, bits: _shift(build, x, bits, partial(build.each, "mul")),
    "arith.shrui": lambda build, x, bits: _shift(build, x, bits, partial(build.each, "div")),
    "arith.shrsi": lambda build, x, bits: _shift(build, x, bits, partial(_floor_quotient, build)),
    "math.fpowi": lambda build, x, n: build.each("pow", x, build.cast(n, x.dtype)),
}
_FORMULAS: dict[str, Callable[..., Wire]] = {**_UNARY, **_BINARY, "math.fma": _fused_multiply_add}
"""The ops that are several steps."""
