"""
MLIR's floats in C. f32 and f64 are C's own. A narrower float is held as its bits, in a signed
integer, and each operation on it runs in f32 and is rounded back.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from quantdialect.backends.c.expressions import (
    TRUTH,
    UNBOUNDED,
    Expr,
    Literal,
    c_type,
    formula,
    literal,
)
from quantdialect.backends.c.indices import index_of
from quantdialect.backends.c.integers import (
    bounds_of,
    container,
    lies_within,
    span,
    unsigned,
    wrapped,
)
from quantdialect.backends.c.memory import ConstantBuffer, Load, load
from quantdialect.support.arrays import Array, DType

FLOAT: DType = np.dtype(np.float32)
DOUBLE: DType = np.dtype(np.float64)

_NAMED_AS_IN_C = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1
    floor log log10 log1p log2 round sin sinh sqrt tan tanh trunc
"""
_EXACT = {"ceil", "copysign", "floor", "round", "sqrt", "trunc"}
_APPROXIMATED = {*_NAMED_AS_IN_C.split(), "pow"} - _EXACT
_ROUNDING = re.compile(r"} [-+*/] {|multiply_add")
# `@` stands for the suffix by which C tells the float function from the double one.
_TEMPLATES = {
    "arith.addf": "{0} + {1}",
    "arith.subf": "{0} - {1}",
    "arith.mulf": "{0} * {1}",
    "arith.divf": "{0} / {1}",
    "arith.remf": "fmod@({0}, {1})",
    "arith.negf": "-{0}",
    "arith.maximumf": "maximum@({0}, {1})",
    "arith.minimumf": "-maximum@(-{0}, -{1})",
    "arith.maxnumf": "max_number@({0}, {1})",
    "arith.minnumf": "min_number@({0}, {1})",
    "math.absf": "fabs@({0})",
    "math.roundeven": "round_to_even@({0})",
    "math.powf": "pow@({0}, {1})",
    "math.rsqrt": "1 / sqrt@({0})",
    "math.fma": "multiply_add@({0}, {1}, {2})",
    **{
        f"math.{name}": f"{name}@({'{0}, {1}' if name in ('atan2', 'copysign') else '{0}'})"
        for name in _NAMED_AS_IN_C.split()
    },
}
_TESTS = {
    "math.isnan": "{0} != {0}",
    "math.isinf": "isinf({0}) != 0",
    "math.isfinite": "isfinite({0}) != 0",
}
_COMPARISONS = {
    "oeq": "{0} == {1}",
    "ogt": "{0} > {1}",
    "oge": "{0} >= {1}",
    "olt": "{0} < {1}",
    "ole": "{0} <= {1}",
    "one": "{0} < {1} || {0} > {1}",
    "ord": "{0} == {0} && {1} == {1}",
    "ueq": "!({0} < {1} || {0} > {1})",
    "ugt": "!({0} <= {1})",
    "uge": "!({0} < {1})",
    "ult": "!({0} >= {1})",
    "ule": "!({0} > {1})",
    "une": "{0} != {1}",
    "uno": "{0} != {0} || {1} != {1}",
}


def is_native(dtype: DType) -> bool:
    return dtype in (FLOAT, DOUBLE)


def is_approximated(node: Expr) -> bool:
    """Whether it calls a function whose last bits differ between C libraries."""
    called = node.template.partition("(")[0]
    return not _APPROXIMATED.isdisjoint((called, called.removesuffix("f")))


def rounds(node: Expr) -> bool:
    """Whether it is float arithmetic whose order matters, as that of a maximum does not."""
    return node.dtype.kind == "f" and _ROUNDING.search(node.template) is not None


def float_op(name: str, operands: Sequence[Expr], dtype: DType) -> Expr | None:
    """Applies the float op of that name, or gives None if there is none."""
    if name in _TESTS:
        return formula(_TESTS[name], [decoded(operands[0], dtype)], TRUTH)
    if name == "math.fpowi":
        base = encoded(decoded(operands[0], dtype), DOUBLE)
        return encoded(formula("pow({0}, (double){1})", [base, operands[1]], DOUBLE), dtype)
    if name not in _TEMPLATES:
        return None
    operands = [decoded(x, dtype) for x in operands]
    if name == "math.fma" and not is_native(dtype):
        # The product is exact as a double, and the sum leaves a trace of what it drops.
        return encoded(formula("sum_to_odd((double){0} * {1}, {2})", operands, DOUBLE), dtype)
    wide = operands[0].dtype
    if wide == FLOAT and name in ("arith.addf", "arith.mulf", "arith.divf"):
        name, operands = _with_powers_of_two_hidden(name, *operands)
    template = _TEMPLATES[name].replace("@", "f" if wide == FLOAT else "")
    return encoded(formula(template, operands, wide, _bounds(name, operands)), dtype)


def _with_powers_of_two_hidden(name: str, a: Expr, b: Expr) -> tuple[str, list[Expr]]:
    """The same operation, with no factor that Clang can fold into a conversion for Helium."""
    if name == "arith.addf":
        if a is not b:
            return name, [a, b]
        name, b = "arith.mulf", literal(2, FLOAT)
    if name == "arith.divf" and isinstance(b, Literal) and _is_foldable(divisor := _value(b)):
        name, b = "arith.mulf", literal(1 / divisor.item(), FLOAT)

    def hidden(x: Expr, other: Expr) -> Expr:
        # A table's entries become constants where a loop is unrolled.
        if isinstance(x, Load) and isinstance(x.memory, ConstantBuffer):
            is_foldable = _is_converted_integer(other) and _is_foldable(x.memory.values)
        else:
            is_foldable = isinstance(x, Literal) and _is_foldable(_value(x))
        return formula("power_of_two({0})", [x], FLOAT) if is_foldable else x

    return name, [hidden(a, b), hidden(b, a)]


def _is_converted_integer(x: Expr) -> bool:
    """Also less a zero point, which a compiler may subtract before it converts."""
    x = x.operands[0] if x.template in ("{0} - {1}", "{0} + {1}") else x
    return x.template == "(float){0}" and x.operands[0].dtype.kind in "iu"


def _value(x: Literal) -> Array:
    return np.array(float(x.template.removesuffix("f")), FLOAT)


def _is_foldable(factors: Array) -> bool:
    """Whether one of them moves the binary point by 1 to 32 places."""
    fraction, exponent = np.frexp(np.abs(factors))
    return bool(((fraction == 0.5) & (exponent != 1) & (np.abs(exponent - 1) <= 32)).any())


def _bounds(name: str, operands: Sequence[Expr]) -> tuple[int, int] | None:
    """Finds the bounds of a clamp, which show that the conversion after it is safe."""
    lows, highs = [x.low for x in operands], [x.high for x in operands]
    if name == "arith.maxnumf":
        return max(lows), max(highs)
    if name == "arith.minnumf" and min(lows) > -UNBOUNDED:
        return min(lows), min(highs)
    return (lows[0], highs[0]) if name == "math.roundeven" else None


def compare(predicate: str, operands: Sequence[Expr], dtype: DType) -> Expr:
    if predicate in ("true", "false"):
        return literal(predicate == "true", TRUTH)
    return formula(_COMPARISONS[predicate], [decoded(x, dtype) for x in operands], TRUTH)


def encoded(x: Expr, dtype: DType) -> Expr:
    """Rounds any C number to a float type."""
    if is_native(dtype):
        return x if x.dtype == dtype else formula(f"({c_type(dtype)}){{0}}", [x], dtype)
    bits = dtype.itemsize * 8
    template = f"narrow_float({{0}}, {', '.join(map(str, _format(dtype)))})"
    return wrapped(formula(template, [encoded(x, DOUBLE)], container(32), (0, 0xFFFF)), bits)


def _info(dtype: DType) -> "np.finfo[Any]":
    return import_module("ml_dtypes").finfo(dtype)


@cache
def _format(dtype: DType) -> list[int]:
    """The arguments of `narrow_float`."""
    info = _info(dtype)
    if info.min > 0:
        raise ValueError(f"rounding to {dtype.name} is not defined")
    with np.errstate(all="ignore"):
        special = np.array([float(info.max), np.inf, np.nan, -0.0]).astype(dtype)
    sign = 1 << info.bits - 1
    return [info.nmant, info.minexp, sign, *special.view(f"u{dtype.itemsize}").tolist()]


def decoded(x: Expr, dtype: DType) -> Expr:
    """A float of any type as a C float or double."""
    if is_native(dtype):
        return x
    bits = unsigned(x, _info(dtype).bits)
    if isinstance(bits, Literal):
        return literal(float(np.array(bits.low, f"u{dtype.itemsize}").view(dtype)), FLOAT)
    if dtype.itemsize == 1:
        return load(_every_value(dtype), index_of(bits))
    template = "float_of_half({0})" if dtype == np.float16 else "of_bitsf((uint32_t){0} << 16)"
    return formula(template, [bits], FLOAT)


@cache
def _every_value(dtype: DType) -> ConstantBuffer:
    codes = np.arange(1 << _info(dtype).bits, dtype=np.uint8)
    return ConstantBuffer.of(codes.view(dtype).astype(FLOAT))


def to_integer(x: Expr, bits: int, is_signed: bool) -> Expr:
    """A value that does not fit is poison in MLIR and undefined in C, so it becomes 0."""
    low, high = bounds_of(bits) if is_signed else (0, (1 << bits) - 1)
    word = container(
        32 if high < 1 << 31 else max(bits, 32), "i" if high < 1 << 31 or is_signed else "u"
    )
    conversion = f"({c_type(word)}){{0}}"
    if lies_within(span(x), (low, high)):
        return wrapped(formula(conversion, [x], word, span(x)), bits)
    is_gap_after_low = float(x.dtype.type(low - 1)) != low - 1
    ends = [
        literal(float(end), x.dtype) for end in (low if is_gap_after_low else low - 1, high + 1)
    ]
    template = (
        f"{{0}} {'>=' if is_gap_after_low else '>'} {{1}} && {{0}} < {{2}} ? {conversion} : 0"
    )
    return wrapped(formula(template, [x, *ends], word, (low, high)), bits)


def reinterpreted(x: Expr, dtype: DType) -> Expr:
    """The same bits as another C type of the same size, of which one is a float."""
    suffix, bits = "f" if dtype.itemsize == 4 else "", dtype.itemsize * 8
    if dtype.kind == "f":
        return formula(f"of_bits{suffix}({{0}})", [unsigned(x, bits)], dtype)
    return wrapped(formula(f"bits_of{suffix}({{0}})", [x], container(bits, "u")), bits)
