"""A table of importers as one rewrite pattern, and what the importers share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar, cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr, UnregisteredOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from quantdialect.builder.emitter import Emitter
from quantdialect.builder.movement import DynamicSizeError
from quantdialect.builder.shapes import element_of, is_tensor, is_unranked, merge_shapes, shape_of
from quantdialect.builder.structured import Structured
from quantdialect.builder.values import defining_op, live_ops
from quantdialect.dialect.uniform import UniformType
from quantdialect.frontends.mlir.attributes import unknown_attribute
from quantdialect.rewriting.casts import with_known_rank
from quantdialect.rewriting.patterns import rewrite_each
from quantdialect.support.diagnostics import blame, op_name, warn

Importer = Callable[[Emitter, Operation], SSAValue | list[SSAValue] | None]
"""Gives the value that replaces the op's first result, or one for each, or None to leave the op."""

Importers = Mapping[str, tuple[int | None, Importer]]
"""For each op: how many operands it has, if that is fixed, and its importer."""

_Plain = TypeVar("_Plain", int, float, bool, str)


class Unsupported(ValueError):
    """The op is valid, but has to be left as it is."""


def warn_that_left(op: Operation, reason: str) -> None:
    warn(op, f"is left in place, since {reason}")


@dataclass
class ImportPattern(RewritePattern):
    importers: Importers
    on_left: Callable[[Operation, str], None] = warn_that_left

    def apply(self, root: Operation) -> None:
        """Visits each op once, after those that define its operands, so that shapes flow on."""
        ops = live_ops(root, Operation)
        rewrite_each(self, (op for op in ops if op_name(op) in self.importers))

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (entry := self.importers.get(op_name(op))) is None:
            return
        previous = op.prev_op
        with blame(op, "cannot be imported"):
            try:
                results = _imported(op, *entry)
            except Unsupported as reason:
                results = self.on_left(op, str(reason))
            except DynamicSizeError as reason:
                results = self.on_left(op, f"{reason}; fix the inputs' sizes with --shape")
        if results is not None:
            rewriter.replace(op, [], [*results, *(None for _ in op.results[len(results) :])])
            return
        while op.prev_op is not previous:
            rewriter.erase(cast(Operation, op.prev_op))


def _imported(
    op: Operation, operand_count: int | None, importer: Importer
) -> list[SSAValue] | None:
    if not op.results:
        raise ValueError("it must have a result")
    if operand_count not in (None, len(op.operands)):
        raise ValueError(f"it must have {operand_count} operand{'s' * (operand_count != 1)}")
    check_scale_counts(op)
    if reason := unknown_attribute(op):
        raise Unsupported(reason)
    if (results := importer(emit := Emitter.before(op), op)) is None:
        return None
    if isinstance(results, SSAValue):
        if any(result.first_use for result in op.results[1:]):
            raise Unsupported("more than its first result is used")
        results = [results]
    elif len(results) != len(op.results):
        raise ValueError(f"it gives {len(results)} results, but {len(op.results)} are declared")
    return [_as_declared(emit, *pair) for pair in zip(results, op.result_types, strict=False)]


def _as_declared(emit: Emitter, result: SSAValue, declared: Attribute) -> SSAValue:
    if result.type != declared and not is_castable(result.type, declared):
        raise ValueError(f"it gives {result.type}, but its result is declared as {declared}")
    return emit.as_type(result, declared)


def check_scale_counts(op: Operation) -> None:
    """Compares the scales in another dialect's types with their shapes, as no verifier has."""
    for type in (*op.operand_types, *op.result_types):
        if isinstance(element := element_of(type), UniformType):
            element.verify_container(type)


def is_castable(a: Attribute, b: Attribute) -> bool:
    if not (is_tensor(a) and is_tensor(b)) or element_of(a) != element_of(b):
        return False
    return is_unranked(a) or is_unranked(b) or merge_shapes(shape_of(a), shape_of(b)) is not None


def most_shaped(emit: Emitter, value: SSAValue) -> SSAValue:
    """Takes `value` from before any cast that forgets part of its shape."""
    while isinstance(forgetting := defining_op(value), tensor.CastOp):
        source = forgetting.source
        if not is_unranked(value.type) and not _knows_as_much(source, value):
            break
        value = source
    return with_known_rank(emit, value)


def _knows_as_much(a: SSAValue, b: SSAValue) -> bool:
    if is_unranked(a.type):
        return False
    return merge_shapes(shape_of(a.type), shape_of(b.type)) == shape_of(a.type)


def ranked_operand(emit: Emitter, op: Operation, number: int) -> SSAValue:
    value = most_shaped(emit, op.operands[number])
    if not is_tensor(value.type):
        raise ValueError(f"its operand {number} must be a tensor, not {value.type}")
    if is_unranked(value.type):
        raise Unsupported(f"the rank of its operand {number} is unknown")
    return value


def attribute(op: Operation, name: str, default: _Plain) -> _Plain:
    attr = op.get_attr_or_prop(name)
    if attr is None:
        return default
    if isinstance(attr, StringAttr) and isinstance(default, str):
        return type(default)(attr.data)
    if isinstance(attr, FloatAttr) and isinstance(default, float):
        return type(default)(attr.value.data)
    if isinstance(attr, IntegerAttr) and isinstance(default, int):
        return type(default)(attr.value.data)
    raise ValueError(f"its '{name}' must be of type {type(default).__name__}, not {attr}")


def is_stablehlo(op: Operation) -> bool:
    return op_name(op).startswith(("stablehlo.", "chlo."))


def is_needed(op: Operation) -> bool:
    return not op.results or any(result.first_use for result in op.results)


def is_unknown(op: Operation) -> bool:
    return isinstance(op, UnregisteredOp) and Structured.of(op) is None
