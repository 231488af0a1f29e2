"""Each `arith` and `math` op as one NumPy operation on arrays of its operands."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation

from quantdialect.builder.scalars import DIVIDED_BY_ZERO, is_division
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import attribute_value
from quantdialect.interpreter import functions
from quantdialect.interpreter.functions import Conversion, SignedZeroExtremum
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import as_signed, as_unsigned, bit_width, dtype_of, wrap

ArrayFunction = Callable[..., Array]

_MACHINE_WIDTHS = (8, 16, 32, 64)


_NAMED_AS_IN_NUMPY = (
    "ceil floor trunc copysign sqrt cbrt exp exp2 expm1 log log2 log10 log1p isnan isinf isfinite "
    "sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh"
)
_FLOAT: dict[str, ArrayFunction] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": functions.MAXIMUM,
    "arith.minimumf": functions.MINIMUM,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.select": np.where,
    "math.absf": np.abs,
    "math.roundeven": np.rint,
    "math.round": functions.round_away,
    "math.powf": functions.power,
    "math.rsqrt": functions.reciprocal_root,
    "math.erf": functions.erf,
    "math.fma": functions.multiply_add,
    "math.fpowi": functions.float_power,
    **{f"math.{name}": getattr(np, name) for name in _NAMED_AS_IN_NUMPY.split()},
}
_SIGNED: dict[str, ArrayFunction] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": functions.divide_toward_zero,
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": functions.divide_up,
    "arith.remsi": np.fmod,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "math.absi": np.abs,
    "math.ipowi": functions.integer_power,
    "arith.extsi": np.array,
    "arith.trunci": np.array,
    "arith.index_cast": np.array,
}
_UNSIGNED: dict[str, ArrayFunction] = {
    "arith.divui": np.floor_divide,
    "arith.ceildivui": functions.divide_up,
    "arith.remui": np.remainder,
    "arith.maxui": np.maximum,
    "arith.minui": np.minimum,
    "arith.shrui": np.right_shift,
    "arith.extui": np.array,
    "arith.index_castui": np.array,
    "math.ctpop": lambda *operands: np.bitwise_count(*operands),
}
_ZERO_COUNTS = {"math.ctlz": functions.leading_zeros, "math.cttz": functions.trailing_zeros}
_COMPARISONS: dict[str, ArrayFunction] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def associative_kernel(op: Operation) -> np.ufunc | SignedZeroExtremum | None:
    """The kernel of an op that can reduce a whole axis at once."""
    kernel = _FLOAT.get(op.name) or _SIGNED.get(op.name)
    bits = bit_width(op.results[0].type)
    if op.name in ("arith.addf", "arith.mulf") and bits < 32:
        # NumPy would widen, and so hide the error that compiled code makes at each step.
        return None
    is_associative = op.name.removeprefix("arith.").startswith(
        ("add", "mul", "max", "min", "and", "or", "xor")
    )
    can_reduce = isinstance(kernel, np.ufunc | SignedZeroExtremum)
    return kernel if can_reduce and is_associative and bits in _MACHINE_WIDTHS else None


def scalar_kernel(op: Operation) -> ArrayFunction | None:
    """The function on arrays that an elementwise op is, if it is known here."""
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
        if is_division(op):
            kernel = partial(_checked_division, kernel)
        if name in _SIGNED and isinstance(kernel, np.ufunc) and bits in _MACHINE_WIDTHS:
            return kernel
        read = as_signed if name in _SIGNED else unsigned
        return lambda *operands: wrap(kernel(*map(read, operands)), result)
    if count := _ZERO_COUNTS.get(name):
        return lambda *operands: wrap(count(unsigned(*operands), bits), result)
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        read = unsigned if predicate.startswith("u") else as_signed
        return lambda *operands: _COMPARISONS[predicate[-2:]](*map(read, operands))
    if isinstance(op, arith.CmpfOp):
        return _float_comparison(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data])
    return _conversion(name, source, result)


def _checked_division(divide: ArrayFunction, dividend: Array, divisor: Array) -> Array:
    if not divisor.all():
        raise ValueError(DIVIDED_BY_ZERO)
    return divide(dividend, divisor)


def _float_comparison(predicate: str) -> ArrayFunction:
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


def _conversion(name: str, source: Attribute, result: Attribute) -> ArrayFunction | None:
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
