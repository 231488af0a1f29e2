"""Expressions on four 32-bit lanes, in Helium's intrinsics."""

from collections.abc import Mapping, Sequence

from quantdialect.backends.c.expressions import (
    INT32,
    TRUTH,
    Counter,
    Expr,
    Literal,
    Variable,
    limits,
    literal,
    nodes,
    shared,
    substitute,
)
from quantdialect.backends.c.indices import LinearExpr, terms_of
from quantdialect.backends.c.integers import MAXIMUM, MINIMUM, cast, is_cast, lies_within, span
from quantdialect.backends.c.memory import Load
from quantdialect.backends.c.rescaling import HIGH_PRODUCTS
from quantdialect.support.arrays import DType

VECTOR = "int32x4_t"
FOUR_LANES = "four_lanes({0}, {1}, {2}, {3})"

_WITH_SCALARS = {"{0} + {1}": "vaddq", "{0} - {1}": "vsubq", "{0} * {1}": "vmulq"}
_INTRINSICS = {
    **{template: f"{name}_s32({{0}}, {{1}})" for template, name in _WITH_SCALARS.items()},
    "{0} & {1}": "vandq_s32({0}, {1})",
    "{0} | {1}": "vorrq_s32({0}, {1})",
    "{0} ^ {1}": "veorq_s32({0}, {1})",
    "{0} << {1}": "vshlq_s32({0}, {1})",
}
"""These give the same low bits for signed and unsigned lanes."""
_SIGNED_INTRINSICS = {
    "{0} >> {1}": "vshlq_s32({0}, vnegq_s32({1}))",
    MAXIMUM: "vmaxq_s32({0}, {1})",
    MINIMUM: "vminq_s32({0}, {1})",
    **{
        template: f"vaddq_s32({'vqrdmulhq' if rounds else 'vqdmulhq'}_s32({{0}}, {{1}}), {{2}})"
        for (rounds, _), template in HIGH_PRODUCTS.items()
    },
}
_PREDICATES = {
    f"{{0}} {symbol} {{1}}": f"vcmp{name}q_s32({{0}}, {{1}})"
    for symbol, name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq"}.items()
}
_SIZES = {1: "b", 2: "h", 4: "w"}


class Vector(Expr):
    """Four lanes."""


class VectorLoad(Load):
    """Four lanes, from the element at the address on, or from those at four addresses."""


class VectorVariable(Variable):
    """A register of four lanes."""


def is_vector(node: Expr) -> bool:
    return isinstance(node, Vector | VectorLoad | VectorVariable)


def vector(template: str, *operands: Expr) -> Expr:
    return shared(Vector(template, operands, INT32, *limits(INT32)))


def broadcast(node: Expr) -> Expr:
    return node if is_vector(node) else vector("vdupq_n_s32({0})", cast(node, INT32))


def store_of(dtype: DType, element: str, value: str) -> str:
    """The statement that stores the low bits of each lane."""
    pointer = f"(int{dtype.itemsize * 8}_t *)" * (dtype.kind == "u")
    return f"vstr{_SIZES[dtype.itemsize]}q_s32({pointer}&{element}, {value});"


def is_contiguous(address: Expr, lane: Counter) -> bool:
    factors = terms_of(address)[0]
    return factors.get(lane) == 1 and not any(lane in x.free for x in factors if x is not lane)


def vectorized(root: Expr, lane: Counter, known: Mapping[Expr, Expr]) -> Expr | None:
    """`root` at each step of `lane`, if there are instructions for all that varies with it."""
    made: dict[Expr, Expr | None] = dict(known)
    for node in nodes([root], known):
        if node is not lane and all(made[operand] is operand for operand in node.operands):
            made[node] = node
        elif node.dtype.kind == "f" or node.dtype.itemsize > 4:
            made[node] = None
        elif isinstance(node, Load):
            made[node] = _loaded(node, lane, made[node.address])
        else:
            operands = [x for operand in node.operands if (x := made[operand]) is not None]
            is_whole = node is not lane and len(operands) == len(node.operands)
            made[node] = _applied(node, operands) if is_whole else None
    return None if root.dtype == TRUTH or (result := made[root]) is None else broadcast(result)


def _loaded(node: Load, lane: Counter, addresses: Expr | None) -> Expr | None:
    name = f"vldr{_SIZES[node.dtype.itemsize]}q"
    if node.condition is not None and (
        lane in node.condition.free or lane in node.operands[2].free
    ):
        return None
    if is_contiguous(node.address, lane):
        template = f"{name}_{{kind}}32(&{{memory}}[{{0}}])"
        address = substitute(node.address, {lane: literal(0)})
    elif addresses is not None:
        gather = "gather_offset" if node.dtype.itemsize == 1 else "gather_shifted_offset"
        template = f"{name}_{gather}_{{kind}}32({{memory}}, vreinterpretq_u32_s32({{0}}))"
        address = addresses
    else:
        return None
    template = template.replace("{kind}", "u" if node.dtype.kind == "u" else "s")
    if node.dtype.kind == "u":
        template = f"vreinterpretq_s32_u32({template})"
    operands = (address, *node.operands[1:])
    if node.condition is not None:
        template = f"{{1}} ? {template} : vdupq_n_s32({{2}})"
    return shared(VectorLoad(template, operands, INT32, *limits(INT32), node.memory))


def _applied(node: Expr, operands: Sequence[Expr]) -> Expr | None:
    template, first = node.template, operands[0]
    is_signed = all(lies_within(span(x), limits(INT32)) for x in node.operands)
    if template == "{0} ? {1} : {2}":
        sides = map(broadcast, operands[1:])
        return vector("vpselq_s32({1}, {2}, {0})", first, *sides) if _is_predicate(first) else None
    if any(map(_is_predicate, operands)):
        return None
    if template in _PREDICATES and is_signed:
        # The type holds a predicate's 16 bits.
        sides = tuple(map(broadcast, operands))
        return shared(_Predicate(_PREDICATES[template], sides, INT32, 0, 0xFFFF))
    if is_cast(node) or template == "{0}":
        return _converted(node, first)
    if isinstance(node, LinearExpr):
        total: Expr = literal(node.offset)
        for part, factor in zip(operands, node.factors, strict=True):
            term = broadcast(part)
            term = term if factor == 1 else vector(f"vmulq_n_s32({{0}}, {factor})", term)
            total = term if span(total) == (0, 0) else _added(term, total)
        return total
    if template == "{0} >> {1}" and is_signed and isinstance(count := operands[1], Literal):
        return vector(f"vshrq_n_s32({{0}}, {count.low})", first) if count.low else first
    if template in _WITH_SCALARS and not is_vector(operands[1]):
        name = _WITH_SCALARS[template]
        return vector(f"{name}_n_s32({{0}}, {{1}})", first, cast(operands[1], INT32))
    intrinsic = _INTRINSICS.get(template) or (is_signed and _SIGNED_INTRINSICS.get(template))
    return vector(intrinsic, *map(broadcast, operands)) if intrinsic else None


class _Predicate(Expr):
    """The lanes in which a comparison holds."""


def _is_predicate(node: Expr) -> bool:
    return isinstance(node, _Predicate)


def _added(a: Expr, b: Expr) -> Expr:
    return vector("vaddq_s32({0}, {1})", a, broadcast(b))


def _converted(node: Expr, lanes: Expr) -> Expr:
    spare = 32 - node.dtype.itemsize * 8
    if not spare or lies_within(span(node.operands[0]), limits(node.dtype)):
        return lanes
    if node.dtype.kind == "u":
        return vector("vandq_s32({0}, {1})", lanes, broadcast(literal(limits(node.dtype)[1])))
    return vector(f"vshrq_n_s32(vshlq_n_s32({{0}}, {spare}), {spare})", lanes)
