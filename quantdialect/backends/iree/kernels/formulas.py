"""What a kernel computes at each point of its loops."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.backends.iree.kernels.extents import Extent
from quantdialect.backends.iree.kernels.memory import DTYPES, View
from quantdialect.builder.values import constant_value, defining_op

EXTENSIONS = ("arith.extsi", "arith.extui")
_SCALARS = {*DTYPES, "index"}
_PROPERTIES = {"predicate", "fastmath", "overflowFlags", "value", "dim"}
# These need nothing from the engine's rewrites of the loops that IREE compiles.
_MATH = (
    "absf",
    "absi",
    "ceil",
    "copysign",
    "ctlz",
    "floor",
    "fma",
    "round",
    "roundeven",
    "sqrt",
    "trunc",
)
_F32_MATH = ("tanh",)


@dataclass(frozen=True, eq=False)
class Number:
    number: float
    element: str


@dataclass(frozen=True, eq=False)
class VectorLoad:
    view: View


@dataclass(frozen=True, eq=False)
class LoopIndex:
    """A `linalg.index`: the offset of a view that has no memory behind it."""

    view: View


@dataclass(frozen=True, eq=False)
class Lookup:
    """A `tensor.extract`. The view has the tensor's axes."""

    table: View
    indices: Sequence["Formula"]


@dataclass(frozen=True, eq=False)
class Apply:
    name: str
    operands: Sequence["Formula"]
    element: str
    properties: str = ""


@dataclass(frozen=True, eq=False)
class Total:
    """The result of the kernel's reduction."""

    element: str
    reach: int | None = None
    """No total is further from zero."""


Formula = Number | VectorLoad | LoopIndex | Lookup | Apply | Total


def element_in(formula: Formula) -> str:
    match formula:
        case VectorLoad(view) | LoopIndex(view) | Lookup(view):
            return view.buffer.element
        case _:
            return formula.element


def operation(name: str, *operands: Formula) -> Apply:
    """An op of `arith` on operands of one type."""
    return Apply(f"arith.{name}", operands, element_in(operands[0]))


def clamped(formula: Formula, least: float, most: float) -> Apply:
    """Clamps a signed integer."""
    low, high = (Number(int(bound), element_in(formula)) for bound in (least, most))
    return operation("minsi", operation("maxsi", formula, low), high)


def parts_in(*formulas: Formula, without: Container[Formula] = ()) -> Iterator[Formula]:
    """Yields each formula within these once, after its operands. It does not enter `without`."""
    seen: set[Formula] = set()
    pending = [(formula, False) for formula in reversed(formulas)]
    while pending:
        formula, is_ready = pending.pop()
        if is_ready:
            yield formula
        elif formula not in seen and formula not in without:
            seen.add(formula)
            pending.append((formula, True))
            pending += [(operand, False) for operand in reversed(_operands(formula))]


def _operands(formula: Formula) -> Sequence[Formula]:
    match formula:
        case Apply(operands=operands) | Lookup(indices=operands):
            return operands
        case _:
            return ()


def views_in(*formulas: Formula) -> list[View]:
    """Lists the formulas' views that have an axis for each loop."""
    return [part.view for part in parts_in(*formulas) if isinstance(part, VectorLoad | LoopIndex)]


def is_vectorizable(body: Block, size_of: Callable[[SSAValue], Extent | None]) -> bool:
    """`size_of` gives the formula of a value outside the body, if it is a size."""
    ops_fit = all(_is_vectorizable(op) for op in body.ops if op is not body.last_op)
    return ops_fit and all(
        operand.owner is body
        or _is_within(operand, body)
        or _is_table(op, operand)
        or size_of(operand) is not None
        for op in body.ops
        for operand in op.operands
    )


def tables_in(body: Block) -> list[SSAValue]:
    return [op.tensor for op in body.ops if isinstance(op, tensor.ExtractOp)]


def _is_within(value: SSAValue, body: Block) -> bool:
    op = defining_op(value)
    is_scalar_constant = isinstance(op, arith.ConstantOp) and str(value.type) in _SCALARS
    return is_scalar_constant or (op is not None and op.parent is body)


def _is_table(op: Operation, operand: SSAValue) -> bool:
    return isinstance(op, tensor.ExtractOp) and operand is op.tensor


def _is_vectorizable(op: Operation) -> bool:
    if len(op.results) != 1 or op.regions or not _PROPERTIES.issuperset(op.properties):
        return False
    element = str(op.results[0].type)
    dialect, _, name = op.name.partition(".")
    if dialect == "math":
        return element in _SCALARS and (name in _MATH or (name in _F32_MATH and element == "f32"))
    is_known = dialect == "arith" or isinstance(op, tensor.ExtractOp | linalg.IndexOp)
    return is_known and element in _SCALARS


def formula_of(
    body: Block,
    result: SSAValue,
    arguments: Sequence[Formula | None],
    position: Callable[[int], Formula],
    table: Callable[[SSAValue], View],
    size: Callable[[SSAValue], Formula],
) -> Formula:
    """A value in a loop's scalar body, in terms of the formulas for its arguments."""
    known: dict[SSAValue, Formula | None] = dict(zip(body.args, arguments, strict=True))

    def formula(value: SSAValue) -> Formula | None:
        if value not in known and (number := constant_value(value)) is not None:
            known[value] = Number(number.item(), str(value.type))
        return known[value] if value in known else size(value)

    for op in body.ops:
        if op is body.last_op or isinstance(op, arith.ConstantOp):
            continue
        scalars = op.indices if isinstance(op, tensor.ExtractOp) else op.operands
        operands = [operand for operand in map(formula, scalars) if operand is not None]
        if len(operands) < len(scalars):
            known[op.results[0]] = None
        elif isinstance(op, linalg.IndexOp):
            known[op.results[0]] = position(op.dim.value.data)
        elif isinstance(op, tensor.ExtractOp):
            known[op.result] = Lookup(table(op.tensor), operands)
        else:
            predicate = op.properties.get("predicate")
            properties = "" if predicate is None else f"<{{predicate = {predicate}}}>"
            known[op.results[0]] = Apply(op.name, operands, str(op.results[0].type), properties)
    found = formula(result)
    assert found is not None
    return found
