"""The layers that the user names to stay in floats."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum, auto
from fnmatch import fnmatchcase, translate

from xdsl.dialects import func, tensor
from xdsl.ir import Operation, SSAValue

from quantdialect.analysis.dataflow import Dataflow, readers_of
from quantdialect.analysis.kinds import Kind, kind_of
from quantdialect.analysis.moves import Move, Movement
from quantdialect.analysis.reductions import is_reduction
from quantdialect.builder.editing import replace
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.scalars import is_float_type
from quantdialect.builder.shapes import element_of, is_tensor
from quantdialect.dialect import DequantizeCastOp, StatisticsOp
from quantdialect.dialect.base import flag
from quantdialect.support.diagnostics import QuantError, location_name, op_name, shorten

_SUGGESTIONS = 5


def given_name(op: Operation) -> str | None:
    """The name that the model's producer gave to an op, or else that of its result."""
    hint = op.results[0].name_hint if op.results else None
    return location_name(op.location) or (hint and f"{op_name(op)} %{hint}")


def kept_ops(flow: Dataflow, patterns: Sequence[str]) -> dict[Operation, str]:
    """The ops that the patterns name, with their names. Raises for one that names none."""
    if not patterns:
        return {}
    named = _named_ops(flow)
    wanted = {name for pattern in patterns for name in _required_matches(pattern, named)}
    return {op: name for op, name in named.items() if name in wanted}


def patterns_by_function(
    functions: Sequence[func.FuncOp], patterns: Sequence[str]
) -> dict[func.FuncOp, tuple[str, ...]]:
    """The patterns that match in each function. Raises for one that matches in none."""
    named = {each: _named_ops(Dataflow(each.body.block)) if patterns else {} for each in functions}
    every = {op: name for ops in named.values() for op, name in ops.items()}
    found = {pattern: {*_required_matches(pattern, every)} for pattern in patterns}
    return {
        each: tuple(pattern for pattern in patterns if not found[pattern].isdisjoint(ops.values()))
        for each, ops in named.items()
    }


def _named_ops(flow: Dataflow) -> dict[Operation, str]:
    return {op: name for op in flow.block.ops if _computes(flow, op) and (name := given_name(op))}


def _required_matches(pattern: str, named: Mapping[Operation, str]) -> list[str]:
    names = list(dict.fromkeys(named.values()))
    if not (found := _matches(pattern, names)):
        layers = [name for op, name in named.items() if kind_of(op) is Kind.PRODUCTS]
        raise QuantError(_no_match(pattern, names, layers or names))
    return found


def kept_layers(function: func.FuncOp, patterns: Sequence[str]) -> list[str]:
    """For each pattern, the names of its products and gathers, or else those of all its ops."""
    flow, names = Dataflow(function.body.block), list[str]()
    for kept in (kept_ops(flow, [pattern]) for pattern in patterns):
        layers = [name for op, name in kept.items() if _may_have_weights(op)]
        names += layers or kept.values()
    return names


def _may_have_weights(op: Operation) -> bool:
    move = Move.of(op)
    return move.kind is Movement.GATHER if move else kind_of(op) is Kind.PRODUCTS


def _computes(flow: Dataflow, op: Operation) -> bool:
    floats = (r for r in op.results if is_tensor(r.type) and is_float_type(element_of(r.type)))
    is_own = op.name.startswith("quant.") or isinstance(op, tensor.EmptyOp)
    return not is_own and any(r not in flow.constant for r in floats)


def _matches(pattern: str, names: Sequence[str]) -> list[str]:
    """The names that match whole, or else those in which a run of whole words does."""
    whole = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
    if whole or not pattern:
        return whole
    start = "(?<![A-Za-z0-9])" * pattern[0].isalnum()
    end = "(?![A-Za-z0-9])" * pattern[-1].isalnum()
    # `translate` anchors the end.
    words = re.compile(start + translate(pattern)[:-2] + end)
    return list(filter(words.search, names))


def _no_match(pattern: str, names: Sequence[str], layers: Sequence[str]) -> str:
    message = f"no layer matches {shorten(repr(pattern), 100)} of --keep-float (keep_float)"
    if not names:
        return f'{message}, since the model names none; give its ops locations, as in loc("head")'
    if re.search(r"\.[*+]|[\\|^$]", pattern):
        message += ", whose wildcards are a shell's (* ? [0-9]), not a regular expression's"
    word = max(re.findall(r"\w+", pattern.lower()), key=len, default=None)
    close = [name for name in dict.fromkeys([*layers, *names]) if word and word in name.lower()]
    close = close[:_SUGGESTIONS] or get_close_matches(pattern[:200], names, _SUGGESTIONS)
    listed = ", ".join(shorten(repr(name), 100) for name in close or layers[-_SUGGESTIONS:])
    return f"{message}; the {'nearest names' if close else 'last layers'} are {listed}"


class _Form(Enum):
    """What forming could make of a float tensor."""

    CODES = auto()
    SUMS = auto()
    """Those of an integer layer, which only its rescaling can follow."""
    FLOATS = auto()


def spare_kept(flow: Dataflow, kept: Collection[Operation]) -> set[StatisticsOp]:
    """
    Removes the rounding that only kept ops would see. Gives the `quant.stats` whose casts must ask
    for floats, since forming could else fuse a kept op.
    """
    floats = _with_moves(flow, {*kept})
    floats_and_end = _with_moves(flow, {*kept, *list(flow.block.ops)[-1:]})
    forms: dict[SSAValue, _Form] = {}
    from_kept: set[SSAValue] = set()
    guards: set[StatisticsOp] = set()
    for op in list(flow.ops()):
        inputs = [value for value in flow.inputs(op) if is_float_type(element_of(value.type))]
        given = {forms.get(value, _Form.FLOATS) for value in inputs}
        is_after_kept = not from_kept.isdisjoint(inputs)
        if not isinstance(op, StatisticsOp):
            forms.update(dict.fromkeys(op.results, _form(op, given, len(inputs), op in kept)))
            is_local = len(inputs) == 1 or kind_of(op) is Kind.JOIN
            from_kept.update(op.results if op in kept or (is_after_kept and is_local) else ())
            continue
        forms[op.result] = _Form.CODES
        if is_after_kept or given == {_Form.FLOATS}:
            spared = floats_and_end if is_after_kept else floats
            _redirect(op.result, op.input, spared.intersection(readers_of(op.result)))
        if not readers_of(op.result):
            replace(op, op.input)
        elif is_after_kept and given != {_Form.FLOATS}:
            guards.add(op)
    return guards


def _form(op: Operation, given: set[_Form], count: int, is_kept: bool) -> _Form:
    if given == {_Form.CODES}:
        return _Form.SUMS if is_reduction(op) and not is_kept else _Form.CODES
    return _Form.SUMS if given == {_Form.SUMS} and count == 1 else _Form.FLOATS


def give_floats_to_kept(flow: Dataflow, kept: Collection[Operation]) -> None:
    """Gives the kept ops that read codes a `dcast` that asks for floats."""
    floats = _with_moves(flow, {*kept})
    for op in list(flow.ops()):
        if isinstance(op, DequantizeCastOp) and (readers := floats & {*readers_of(op.result)}):
            own = Emitter.after(op).insert(op.clone())
            own.keeps_floats = flag(True)
            _redirect(op.result, own.result, readers)
            if not readers_of(op.result):
                replace(op, own.result)


def _redirect(old: SSAValue, new: SSAValue, readers: Collection[Operation]) -> None:
    for inner in (inner for reader in readers for inner in reader.walk()):
        inner.operands = [new if value is old else value for value in inner.operands]


def _with_moves(flow: Dataflow, ops: set[Operation]) -> set[Operation]:
    """Adds the moves and joins that lead to `ops` alone, and the quantizers of joined results."""
    for op in reversed(list(flow.ops())):
        is_move = kind_of(op) in (Kind.MOVE, Kind.JOIN) and not is_reduction(op)
        if isinstance(op, StatisticsOp):
            is_move = isinstance(join := op.input.owner, Operation) and kind_of(join) is Kind.JOIN
        if is_move and ops.issuperset(readers_of(op.results[0])):
            ops.add(op)
    return ops
