"""Each `arith` and `math` op as one NumPy operation on arrays of its operands."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation

from quantdialect.builder.rewriting import attribute_value
from quantdialect.builder.shapes import element_of
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import (
    Array,
    DType,
    as_signed,
    as_unsigned,
    bit_width,
    dtype_of,
    wrap,
)

Kernel = Callable[..., Array]

_MACHINE_WIDTHS = (8, 16, 32, 64)


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.copysign((np.abs(x - whole) >= 0.5).astype(x.dtype), x)


def _divide_toward_zero(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _divide_up(a: Array, b: Array) -> Array:
    return a // b + (a % b != 0)


def _reciprocal_root(x: Array) -> Array:
    return np.reciprocal(np.sqrt(x))


def _erf(x: Array) -> Array:
    return np.vectorize(math.erf, [np.float64])(x.astype(np.float64)).astype(x.dtype)


_NAMED_AS_IN_NUMPY = (
    "ceil floor trunc copysign sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan tanh"
)
_FLOAT: dict[str, Kernel] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.negf": np.negative,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.select": np.where,
    "math.absf": np.abs,
    "math.roundeven": np.rint,
    "math.round": _round_away,
    "math.powf": np.power,
    "math.rsqrt": _reciprocal_root,
    "math.erf": _erf,
    **{f"math.{name}": getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
}
_SIGNED: dict[str, Kernel] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": _divide_toward_zero,
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": _divide_up,
    "arith.remsi": np.fmod,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "math.absi": np.abs,
    "arith.extsi": np.array,
    "arith.trunci": np.array,
    "arith.index_cast": np.array,
}
_UNSIGNED: dict[str, Kernel] = {
    "arith.divui": np.floor_divide,
    "arith.ceildivui": _divide_up,
    "arith.remui": np.remainder,
    "arith.maxui": np.maximum,
    "arith.minui": np.minimum,
    "arith.shrui": np.right_shift,
    "arith.extui": np.array,
}
_COMPARISONS: dict[str, Kernel] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def associative_ufunc(op: Operation) -> np.ufunc | None:
    """The ufunc of an op that can reduce a whole axis at once."""
    kernel = _FLOAT.get(op.name) or _SIGNED.get(op.name)
    fills_its_dtype = bit_width(op.results[0].type) in _MACHINE_WIDTHS
    is_associative = op.name.removeprefix("arith.").startswith(
        ("add", "mul", "max", "min", "and", "or", "xor")
    )
    return kernel if isinstance(kernel, np.ufunc) and is_associative and fills_its_dtype else None


def scalar_kernel(op: Operation) -> Kernel | None:
    """None if `op` is not an elementwise op that is known here."""
    name = op_name(op)
    if name == "arith.constant":
        if (value := attribute_value(op.properties["value"])) is None:
            raise ValueError("its data is missing, or of a type without arithmetic")
        return lambda: value
    if name in _FLOAT:
        return _FLOAT[name]
    if not name.startswith(("arith.", "math.")) or not op.operands or len(op.results) != 1:
        return None
    source, result = element_of(op.operands[0].type), element_of(op.results[0].type)
    bits = bit_width(source)

    def unsigned(values: Array) -> Array:
        return as_unsigned(values, bits)

    if kernel := _SIGNED.get(name) or _UNSIGNED.get(name):
        if name in _SIGNED and isinstance(kernel, np.ufunc) and bits in _MACHINE_WIDTHS:
            return kernel
        read = as_signed if name in _SIGNED else unsigned
        return lambda *operands: wrap(kernel(*map(read, operands)), result)
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        read = unsigned if predicate.startswith("u") else as_signed
        return lambda *operands: _COMPARISONS[predicate[-2:]](*map(read, operands))
    if isinstance(op, arith.CmpfOp):
        return _float_comparison(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data])
    return _conversion(name, source, result)


def _float_comparison(predicate: str) -> Kernel:
    def compare(a: Array, b: Array) -> Array:
        if predicate in ("oeq", "olt", "ole", "ogt", "oge", "une"):
            return _COMPARISONS[predicate[1:]](a, b)
        unordered = np.isnan(a) | np.isnan(b)
        if predicate[1:] in _COMPARISONS:
            holds = _COMPARISONS[predicate[1:]](a, b)
            return holds | unordered if predicate[0] == "u" else holds & ~unordered
        always = unordered | True
        return {"ord": ~unordered, "uno": unordered, "true": always, "false": ~always}[predicate]

    return compare


class Conversion(NamedTuple):
    """Reads bits as `source`, converts to `target`, and holds those bits as `result`."""

    source: DType
    target: DType
    result: DType

    def __call__(self, values: Array, out: Array | None = None) -> Array:
        values = values.view(self.source)
        out = np.empty(values.shape, self.result) if out is None else out
        np.copyto(out.view(self.target), values, casting="unsafe")
        return out


def _conversion(name: str, source: Attribute, result: Attribute) -> Kernel | None:
    before, after, bits = dtype_of(source), dtype_of(result), bit_width(source)
    kind = "u" if "ui" in name else "i"
    if name in ("arith.extf", "arith.truncf"):
        return Conversion(before, after, after)
    if name in ("arith.fptosi", "arith.fptoui"):
        whole = np.dtype(f"{kind}{after.itemsize}")
        if bit_width(result) in _MACHINE_WIDTHS:
            return Conversion(before, whole, after)
        return lambda *operands: wrap(operands[0].astype(whole), result)
    if name in ("arith.sitofp", "arith.uitofp"):
        # A direct conversion of many bits to a narrow float would round twice.
        via = after if after.itemsize >= 4 or bits <= 24 else np.dtype(np.float64)
        if bits in _MACHINE_WIDTHS and via == after:
            return Conversion(np.dtype(f"{kind}{before.itemsize}"), after, after)
        read = as_signed if kind == "i" else partial(as_unsigned, bits=bits)
        return lambda *operands: read(*operands).astype(via).astype(after)
    return partial(_bitcast, bits=bits, result=result) if name == "arith.bitcast" else None


def _bitcast(values: Array, bits: int, result: Attribute) -> Array:
    pattern, dtype = as_unsigned(values, bits), dtype_of(result)
    return wrap(pattern, result) if dtype.kind in "iub" else pattern.view(dtype)
