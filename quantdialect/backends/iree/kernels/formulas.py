"""What a kernel computes at each point of its loops, and the vector code for it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects import arith, tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

from quantdialect.backends.iree.kernels.code import Code, Index, Value
from quantdialect.backends.iree.kernels.memory import DTYPES, Loops, View
from quantdialect.builder.rewriting import constant_value, defining_op

_SCALARS = {*DTYPES, "i1", "index"}
_PROPERTIES = {"predicate", "fastmath", "overflowFlags", "value", "dim"}
# These need nothing from the engine's rewrites of the loops that IREE compiles.
_MATH = ("absf", "absi", "ceil", "copysign", "ctlz", "floor", "fma", "round", "roundeven", "sqrt", "trunc")
_F32_MATH = ("erf", "exp", "tanh")


@dataclass(frozen=True)
class Place:
    """A point of a kernel's loops, and the lanes that follow it along the `vector` loops."""

    positions: tuple[tuple[Loops, Index], ...] = ()
    vector: Loops = ()
    lanes: int = 0

    def at(self, loops: Loops, position: Index) -> "Place":
        return replace(self, positions=(*self.positions, (loops, position)))

    def along(self, loops: Loops, start: Index, lanes: int) -> "Place":
        return replace(self.at(loops, start), vector=loops, lanes=lanes)

    def offset(self, code: Code, view: View) -> Index:
        offset = Index(view.offset)
        for loops, position in self.positions:
            runs = view.runs(loops)
            while runs:
                size, stride = runs.pop()
                if runs:
                    offset += code.remainder(position, size) * stride
                    position = code.quotient(position, size)
                else:
                    offset += position * stride
        return offset

    def lane_stride(self, view: View) -> int:
        return view.strides[self.vector[-1]] if self.vector else 0


@dataclass(frozen=True, eq=False)
class Constant:
    number: float
    element: str


@dataclass(frozen=True, eq=False)
class Load:
    view: View


@dataclass(frozen=True, eq=False)
class Position:
    """`linalg.index`: the offset of a view that has no memory behind it."""

    view: View


@dataclass(frozen=True, eq=False)
class Lookup:
    """`tensor.extract`. The view has the tensor's axes."""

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


Formula = Constant | Load | Position | Lookup | Apply | Total


def element_in(formula: Formula) -> str:
    match formula:
        case Load(view) | Position(view) | Lookup(view):
            return view.buffer.element
        case _:
            return formula.element


def parts_in(*formulas: Formula) -> Iterator[Formula]:
    """Each formula within these once, and after its operands."""
    seen: set[Formula] = set()
    pending = [(formula, False) for formula in reversed(formulas)]
    while pending:
        formula, is_ready = pending.pop()
        if is_ready:
            yield formula
        elif formula not in seen:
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
    """Those that have an axis for each loop."""
    return [part.view for part in parts_in(*formulas) if isinstance(part, Load | Position)]


def is_vectorizable(body: Block) -> bool:
    return all(_is_vectorizable(op) for op in body.ops if op is not body.last_op) and all(
        operand.owner is body or _is_within(operand, body) or _is_table(op, operand)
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
) -> Formula:
    """A value in a loop's scalar body, in terms of the formulas for its arguments."""
    known: dict[SSAValue, Formula | None] = dict(zip(body.args, arguments, strict=True))

    def formula(value: SSAValue) -> Formula | None:
        if value not in known and (number := constant_value(value)) is not None:
            known[value] = Constant(number.item(), str(value.type))
        return known[value]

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


@dataclass
class Evaluation:
    """Formulas at one place. What is the same in all lanes stays a scalar."""

    code: Code
    place: Place
    total: Value | None = None
    _values: dict[Formula, Value] = field(default_factory=dict[Formula, Value])

    def __call__(self, formula: Formula) -> Value:
        for part in parts_in(formula):
            if part not in self._values:
                self._values[part] = self._evaluate(part, self._values)
        return self._values[formula]

    def _evaluate(self, formula: Formula, values: Mapping[Formula, Value]) -> Value:
        code, place = self.code, self.place
        match formula:
            case Constant(number, element):
                return code.constant(number, element)
            case Apply(name, operands, element, properties):
                operands = [values[operand] for operand in operands]
                return code.apply(name, *operands, element=element, properties=properties)
            case Load(view):
                return self._load(view, place.offset(code, view), place.lane_stride(view))
            case Position(view):
                first = code.value_of(place.offset(code, view))
                if not (stride := place.lane_stride(view)):
                    return first
                steps = code.vector([lane * stride for lane in range(place.lanes)], "index")
                return code.apply("arith.addi", first, steps)
            case Lookup():
                return self._look_up(formula, values)
            case Total():
                assert self.total is not None
                return self.total

    def _load(self, view: View, offset: Index, stride: int) -> Value:
        if stride in (0, 1):
            return self.code.load(view.buffer, offset, self.place.lanes * stride)
        offsets = [offset + lane * stride for lane in range(self.place.lanes)]
        return self.code.gather(view.buffer, offsets)

    def _look_up(self, lookup: Lookup, values: Mapping[Formula, Value]) -> Value:
        code, place, table = self.code, self.place, lookup.table
        offset, lane_stride = Index(table.offset), 0
        scattered: list[tuple[Value, int]] = []
        for index, stride in zip(lookup.indices, table.strides, strict=True):
            if isinstance(index, Position):
                offset += place.offset(code, index.view) * stride
                lane_stride += place.lane_stride(index.view) * stride
            elif values[index].lanes:
                scattered.append((values[index], stride))
            else:
                offset += Index.of(values[index]) * stride
        if not scattered:
            return self._load(table, offset, lane_stride)
        offsets = [offset + lane * lane_stride for lane in range(place.lanes)]
        for indices, stride in scattered:
            offsets = [
                at + Index.of(code.lane(indices, n)) * stride for n, at in enumerate(offsets)
            ]
        return code.gather(table.buffer, offsets)
