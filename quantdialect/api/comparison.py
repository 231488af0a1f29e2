"""Where two arithmetics part on the same inputs, layer by layer."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue

from quantdialect.accuracy.sampled import Sample, as_arguments, entry_for, peeked
from quantdialect.analysis.dataflow import operands_of
from quantdialect.api.loading import load
from quantdialect.api.program import Program
from quantdialect.builder.shapes import element_of
from quantdialect.builder.values import defining_op
from quantdialect.dialect import QuantizeCastOp
from quantdialect.dialect.binding import Binding
from quantdialect.dialect.qnn import AccumulatorType, LookupOp, RequantizeOp
from quantdialect.dialect.qnn.base import RescalingOp
from quantdialect.dialect.state import without_state
from quantdialect.execution.entry import Entry
from quantdialect.execution.options import Options
from quantdialect.execution.reading import Path
from quantdialect.frontends.formats import model_format
from quantdialect.frontends.marks import Shapes, result_names
from quantdialect.support.arrays import Array
from quantdialect.support.diagnostics import QuantError, describe_location, location_name, op_error
from quantdialect.support.elements import is_float
from quantdialect.support.limits import room_to_recurse

__all__ = ["LayerDifference", "compare_runtimes"]

_Key = tuple[Attribute | None, Attribute | None, int]
"""A layer's location, its type, and how many such came before it. A result has only its number."""


@dataclass(frozen=True)
class LayerDifference:
    name: str
    op: str
    count: int = 0
    """How many elements it had, over all samples."""
    differing: int = 0
    largest: float = 0
    """The largest difference: in codes, or for a result of floats in real numbers."""
    parts_here: bool = False
    """Whether it differs, although every layer that it reads is the same."""


def compare_runtimes(
    source: ModuleOp | Path,
    samples: Iterable[Sample],
    against: str,
    function: str | None = None,
    *,
    runtime: str | None = None,
    approximate: bool = False,
    fuse: bool = False,
    rounding: str | None = None,
    shapes: Shapes | None = None,
    **engine: Any,
) -> list[LayerDifference]:
    """
    The layers that both arithmetics have, in order, and then the results. The first is what
    `Program` runs with these options, and the second is the runtime `against`. To a model with
    state, the samples are one stream.
    """
    if not isinstance(source, ModuleOp) and model_format(os.fspath(source)) is None:
        source = load(source)
    with room_to_recurse():
        options = Options(function, shapes, runtime, approximate, rounding, fuse)
        first, samples = peeked(samples)
        sides = options, replace(options, runtime=against)
        entries = [entry_for(source, side, first) for side in sides]
        for entry in entries:
            entry.form()
    ours, theirs = (_layers(entry) for entry in entries)
    keys = [key for key in ours if key in theirs]
    values = [ours[key] for key in keys]
    names = _names(entries[0].function, keys, values)
    rows = [LayerDifference(name, _kind(value)) for name, value in zip(names, values, strict=True)]
    name = entries[0].function.sym_name.data
    programs = [
        Program(_returning(entry, [layers[key] for key in keys]), name, rounding=rounding, **engine)
        for entry, layers in zip(entries, (ours, theirs), strict=True)
    ]
    origins = _Origins(entries[0], values)
    for sample in samples:
        arguments = as_arguments(entries[0], sample)
        rows = list(map(_with_sample, rows, *(program.run(arguments) for program in programs)))
        if entries[0].state:
            origins.follow(rows)
    if not any(row.count for row in rows):
        raise QuantError("there are no values to compare")
    if not entries[0].state:
        origins.follow(rows)
    return origins.marked(rows)


def _layers(entry: Entry) -> dict[_Key, SSAValue]:
    """What is rounded to codes and depends on an argument, and any other result."""
    function = entry.function
    if len(function.body.blocks) != 1 or (end := function.get_return_op()) is None:
        raise op_error(function, "has branches, so its layers cannot be compared")
    layers: dict[_Key, SSAValue] = {}
    seen = Counter[tuple[Attribute, Attribute]]()
    varying: set[SSAValue] = {*function.args}
    for op in function.body.ops:
        if varying.isdisjoint(operands_of(op)):
            continue
        varying.update(op.results)
        for result in op.results if _rounds(op) else ():
            kind = op.location, result.type
            layers[*kind, seen[kind]] = result
            seen[kind] += 1
    results = without_state([*end.operands], entry.state)
    return layers | {(None, None, number): value for number, value in enumerate(results)}


def _rounds(op: Operation) -> bool:
    """Whether an op is a layer. A loop of such ops, as an LSTM is, counts as one."""
    if isinstance(op, scf.ForOp):
        return any(map(_rounds, op.body.ops))
    return isinstance(op, RescalingOp | LookupOp | QuantizeCastOp) and not _is_sum(op.result)


def _is_sum(value: SSAValue) -> bool:
    return isinstance(element_of(value.type), AccumulatorType)


def _names(function: func.FuncOp, keys: Sequence[_Key], values: Sequence[SSAValue]) -> list[str]:
    outputs = dict(enumerate(result_names(function)))

    def name(place: int, key: _Key, value: SSAValue) -> str:
        if key[0] is None or (op := defining_op(value)) is None:
            return f"result {outputs.get(key[2], key[2])}"
        layer = location_name(op.location) or describe_location(op.location) or f"layer {place}"
        return layer if len(op.results) == 1 else f"{layer} #{op.results.index(value)}"

    return list(map(name, range(len(keys)), keys, values))


def _kind(value: SSAValue) -> str:
    """The name of a layer's op, which is its sum of products if it has one."""
    op = defining_op(value)
    if isinstance(op, RequantizeOp) and _is_sum(op.input):
        op = defining_op(op.input)
    return "" if op is None else op.name


def _returning(entry: Entry, values: Sequence[SSAValue]) -> ModuleOp:
    """The entry's module, whose function now gives `values`, of which its own results are last."""
    function = entry.function
    end = function.get_return_op()
    assert end is not None
    end.operands = [*values, *end.operands[len(entry.unsigned) :]]
    if function.res_attrs is not None:
        layers = len(values) - len(entry.unsigned)
        marks = (*[DictionaryAttr({})] * layers, *function.res_attrs)
        function.res_attrs = ArrayAttr(marks)
    function.update_function_type()
    # It is formed already, and must not be formed again with its layers as results.
    Binding().store(entry.module)
    return entry.module


def _with_sample(row: LayerDifference, a: Array, b: Array) -> LayerDifference:
    wide = np.float64 if is_float(a.dtype) else np.int64
    a, b = a.astype(wide), b.astype(wide)
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    largest = np.abs(a[differs] - b[differs]).max(initial=row.largest).item()
    differing = row.differing + int(differs.sum())
    return replace(row, count=row.count + a.size, differing=differing, largest=largest)


class _Origins:
    """
    Finds the layers that differ although nothing that they read does. Through state, a layer may
    read its own results, so such a function is followed call by call.
    """

    def __init__(self, entry: Entry, values: Sequence[SSAValue]):
        self._values, (*self._ops, end) = values, entry.function.body.ops
        count = len(entry.state)
        self._state = [*zip(entry.function.args[::-1][:count], end.operands[::-1], strict=False)]
        self._carried: dict[SSAValue, bool] = {}
        self._found: set[SSAValue] = set()

    def follow(self, rows: Sequence[LayerDifference]) -> None:
        """Takes in the differences so far."""
        differs = {value: row.differing > 0 for value, row in zip(self._values, rows, strict=True)}
        differs |= self._carried
        for op in self._ops:
            reads_difference = any(differs.get(value) for value in operands_of(op))
            for result in op.results:
                if differs.setdefault(result, reads_difference) and not reads_difference:
                    self._found.add(result)
        self._carried = {argument: bool(differs.get(final)) for argument, final in self._state}

    def marked(self, rows: Sequence[LayerDifference]) -> list[LayerDifference]:
        # A result that is also a layer is listed twice, and marked once.
        first = {value: place for place, value in reversed([*enumerate(self._values)])}
        places = {first[value] for value in self._found}
        return [replace(row, parts_here=place in places) for place, row in enumerate(rows)]
