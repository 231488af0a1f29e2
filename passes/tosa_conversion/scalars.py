"""The scalar ops of a formula, as terms."""

import operator
from collections.abc import Callable
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Operation

from quantdialect.analysis.walk import Unwritable
from quantdialect.builder.shapes import element_of
from quantdialect.passes.tosa_conversion.terms import Term, TermKind, apply, constant
from quantdialect.support.diagnostics import op_name
from quantdialect.support.elements import bit_width, is_integer

_Rule = Callable[..., Term]


def integer_bits(type: Attribute) -> int:
    if not is_integer(element := element_of(type)) and element != IndexType():
        raise Unwritable(f"it computes in {element}, which TOSA's integer profile lacks")
    return bit_width(element)


def held(term: Term, bits: int) -> Term:
    """The value of a type of this width: the low bits as signed, or for an i1 as 0 or 1."""
    return term.unsigned(1) if bits == 1 else term.wrapped(bits)


def _same(x: Term) -> Term:
    return x


def _remainder(quotient: Term, a: Term, b: Term) -> Term:
    limit = max(-b.low, b.high)
    return (a - quotient * b).within(-limit * (a.low < 0), limit)


def _floor_quotient(quotient: Term, a: Term, b: Term) -> Term:
    rest = _remainder(quotient, a, b)
    return quotient - (b < 0).select(rest > 0, rest < 0)


def _divided(name: str, a: Term, b: Term, bits: int) -> Term:
    if name.endswith("ui"):
        a, b = a.unsigned(bits), b.unsigned(bits)
        quotient = apply(TermKind.DIV, a, b)
    else:
        a, b, half = a.wrapped(bits), b.wrapped(bits), 1 << (bits - 1)
        # Dividing the lowest number by -1 is undefined.
        quotient = apply(TermKind.DIV, a, b).within(-half, half - 1)
    finish = _DIVISIONS[name]
    return quotient if finish is None else finish(quotient, a, b)


def _absolute(x: Term) -> Term:
    return apply(TermKind.MAX, x, -x)


def _negated(comparison: _Rule) -> _Rule:
    def negation(a: Term, b: Term) -> Term:
        return comparison(a, b).select(0, 1)

    return negation


_DIVISIONS: dict[str, _Rule | None] = {
    **dict.fromkeys(("arith.divsi", "arith.divui")),
    **dict.fromkeys(("arith.remsi", "arith.remui"), _remainder),
    "arith.floordivsi": _floor_quotient,
}
"""What each makes of the quotient toward zero, if anything."""
_ON_SIGNED: dict[str, _Rule] = {
    "arith.addi": partial(apply, TermKind.ADD),
    "arith.subi": partial(apply, TermKind.SUB),
    "arith.muli": partial(apply, TermKind.MUL),
    "arith.maxsi": partial(apply, TermKind.MAX),
    "arith.minsi": partial(apply, TermKind.MIN),
    "arith.shli": partial(apply, TermKind.LEFT),
    "arith.shrsi": partial(apply, TermKind.RIGHT),
    "arith.extsi": _same,
    "arith.index_cast": _same,
    "math.absi": _absolute,
    "slt": operator.lt,
    "sgt": operator.gt,
    "sle": _negated(operator.gt),
    "sge": _negated(operator.lt),
}
_ON_UNSIGNED: dict[str, _Rule] = {
    "arith.maxui": partial(apply, TermKind.MAX),
    "arith.minui": partial(apply, TermKind.MIN),
    "arith.shrui": partial(apply, TermKind.RIGHT),
    "arith.extui": _same,
    "arith.index_castui": _same,
    **{f"u{order}": _ON_SIGNED[f"s{order}"] for order in ("lt", "gt", "le", "ge")},
}
_ON_BITS: dict[str, _Rule] = {
    "arith.andi": partial(apply, TermKind.AND),
    "arith.ori": partial(apply, TermKind.OR),
    "arith.xori": partial(apply, TermKind.XOR),
    "arith.trunci": _same,
    "arith.select": Term.select,
    "eq": partial(apply, TermKind.EQUAL),
    "ne": _negated(partial(apply, TermKind.EQUAL)),
}


def scalar_term(op: Operation, term_of: Callable[..., Term]) -> Term:
    """Translates an op of `arith` or `math`. `term_of` gives the term of each operand."""
    *widths, result_bits = map(integer_bits, (*op.operand_types, *op.result_types))
    name, operands, bits = op_name(op), [*map(term_of, op.operands)], max(widths, default=0)
    if isinstance(op, arith.CmpiOp):
        name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    if name.startswith("arith.sh"):
        # A longer shift is poison.
        operands[1] = operands[1].clamp(0, bits - 1)
    if name in _ON_BITS:
        result = _ON_BITS[name](*operands)
    elif name in _ON_SIGNED:
        result = _ON_SIGNED[name](*(x.wrapped(bits) for x in operands))
    elif name in _ON_UNSIGNED:
        result = _ON_UNSIGNED[name](*(x.unsigned(bits) for x in operands))
    elif name in _DIVISIONS:
        result = _divided(name, operands[0], operands[1], bits)
    elif name == "math.ctlz":
        result = _leading_zeros(operands[0], bits)
    else:
        raise Unwritable(f"TOSA's integer profile has no form for {name}")
    if name == "arith.shli" and bits == 32 < result.bits:
        return apply(TermKind.WRAPPING_LEFT, *operands)
    return held(result, result_bits)


def _leading_zeros(x: Term, bits: int) -> Term:
    if bits <= 32:
        return apply(TermKind.CLZ, x.unsigned(bits) if bits < 32 else x) - (32 - bits)
    upper, lower = _leading_zeros(x >> 32, bits - 32), _leading_zeros(x.wrapped(32), 32)
    return upper + apply(TermKind.EQUAL, upper, bits - 32).select(lower, constant(0))
