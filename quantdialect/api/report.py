"""What each quantize in a program costs, measured on real inputs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp, f64, i1
from xdsl.ir import Operation, SSAValue

from quantdialect import dialect
from quantdialect.api.entry import Entry
from quantdialect.api.loading import Path
from quantdialect.backends.numpy.interpreter import Interpreter
from quantdialect.builder.emitter import Emitter
from quantdialect.dialect.types import container_type
from quantdialect.params import Rounding, Storage
from quantdialect.passes import ConvertFakeQuantPass
from quantdialect.passes._common import live_ops
from quantdialect.passes.lowering import casts, operands
from quantdialect.passes.lowering.ranks import ranked
from quantdialect.semantics.affine import is_clipped
from quantdialect.support.diagnostics import blame, describe_location, location_name, shorten
from quantdialect.support.elements import Array, dtype_of
from quantdialect.support.limits import room_to_recurse

__all__ = ["QuantizationCost", "report"]

_QUANTIZING = (dialect.QuantizeCastOp, dialect.QuantizeOp, dialect.QuantizeAndDequantizeOp)
_Probe = UnregisteredOp.with_name("report.probe")


@dataclass(frozen=True)
class QuantizationCost:
    name: str
    """The name that the producer gave the op, or else its position."""
    location: str | None
    type: str
    values: int
    """How many values the op saw."""
    clipped: float
    """The share of them whose code had to be clamped."""
    levels_used: float
    """The share of the type's codes that came out."""
    snr_db: float
    """The power of the finite inputs over that of their error, in decibels."""
    relu_snr_db: float | None
    """If the op sent every negative input to zero: the ratio when that is taken as intended."""


def report(
    source: ModuleOp | Path, calls: Iterable[Sequence[Any]], function: str | None = None
) -> list[QuantizationCost]:
    """Runs the unfused function on each list of arguments in `calls`. The worst cost is first."""
    with room_to_recurse():
        entry = Entry(source, function)
        ConvertFakeQuantPass().apply(entry.ctx, entry.module)
        tallies: dict[Operation, _Tally] = {}
        for op in live_ops(entry.module, _QUANTIZING):
            with blame(op, "cannot be measured"):
                tally, values = _probed(emit := Emitter.after(op), op)
            tallies[emit.insert(_Probe.create(operands=[op.input, *values]))] = tally
        entry.lower()
        observers = {probe: tally.add for probe, tally in tallies.items()}
        interpreter = Interpreter(entry.functions, observers=observers)
        for arguments in calls:
            interpreter.call(entry.function.body, entry.checked_arguments(arguments))
    costs = [tally.cost() for tally in tallies.values() if tally.count]
    return sorted(costs, key=lambda cost: cost.snr_db)


@dataclass
class _Tally:
    op: Operation
    type: str
    levels: int
    count: int = 0
    clipped: int = 0
    signal: float = 0
    noise: float = 0
    negative_signal: float = 0
    negative_noise: float = 0
    keeps_negatives: bool = False
    codes: Array = field(default_factory=lambda: np.empty(0))

    def add(self, inputs: Array, restored: Array, codes: Array, clipped: Array) -> None:
        self.count += inputs.size
        self.clipped += int(np.count_nonzero(clipped))
        distinct = np.unique(codes if codes.dtype.kind in "iub" else codes.astype(np.float64))
        self.codes = np.union1d(self.codes, distinct[np.isfinite(distinct)])
        is_finite = np.isfinite(inputs)
        x, y = inputs[is_finite].astype(np.float64), restored[is_finite].astype(np.float64)
        error, is_negative = x - y, x < 0
        self.signal += _power(x[~is_negative])
        self.noise += _power(error[~is_negative])
        self.negative_signal += _power(x[is_negative])
        self.negative_noise += _power(error[is_negative])
        self.keeps_negatives |= bool(y[is_negative].any())

    def cost(self) -> QuantizationCost:
        place = describe_location(self.op.location)
        is_relu = self.clipped and self.negative_signal and not self.keeps_negatives
        return QuantizationCost(
            name=location_name(self.op.location) or place or self.op.name,
            location=place,
            type=self.type,
            values=self.count,
            clipped=self.clipped / self.count,
            levels_used=self.codes.size / self.levels,
            snr_db=_decibels(self.signal + self.negative_signal, self.noise + self.negative_noise),
            relu_snr_db=_decibels(self.signal, self.noise) if is_relu else None,
        )


def _power(values: Array) -> float:
    return float(values @ values)


def _decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal / noise > 0 else -math.inf


def _probed(
    emit: Emitter, op: dialect.QuantizeCastOp | dialect.QuantizeOp | dialect.QuantizeAndDequantizeOp
) -> tuple[_Tally, list[SSAValue]]:
    """An empty tally, and the op's restored values, its codes, and where it clips."""
    mode = Rounding.NEAREST_EVEN
    match op:
        case dialect.QuantizeCastOp():
            type = casts.uniform_element(op.result)
            restored = emit.value(dialect.DequantizeCastOp(op))
            codes = emit.value(dialect.StorageCastOp(op))
            step = casts.quantizer(op, mode, is_clipped)
            clipped = casts.apply_steps(emit, op.input, type, i1, step)
            return _Tally(op, shorten(str(type)), _levels(type.storage)), [restored, codes, clipped]
        case dialect.QuantizeOp():
            storage = op.storage
            parameters = op.scale, op.zero_point, op.sorted_axes
            restored = emit.value(
                dialect.DequantizeOp(op, *parameters, is_signed=storage.is_signed)
            )
            clipped = operands.lower_quantize(emit, op, mode, is_clipped, i1)
            type = f"{storage}:{op.expressed_type}, parameters as operands"
            return _Tally(op, type, _levels(storage)), [restored, op.result, clipped]
        case dialect.QuantizeAndDequantizeOp():
            low, high, scale = (attr.value.data for attr in (op.min, op.max, op.scale))

            def is_outside(emit: Emitter, x: SSAValue) -> SSAValue:
                x = emit.convert(x, f64)
                excess = emit.apply(math_ops.AbsFOp, emit.sub(x, emit.clamp(x, low, high)))
                return emit.compare("ogt", excess, scale / 2)

            clipped = emit.elementwise(ranked(emit, op.input), i1, is_outside)
            type = f"[{low:g}, {high:g}] in steps of {scale:g}"
            return _Tally(op, type, round((high - low) / scale) + 1), [
                op.result,
                op.result,
                clipped,
            ]


def _levels(storage: Storage) -> int:
    if not storage.float_format:
        return storage.max - storage.min + 1
    patterns = np.arange(1 << storage.bits, dtype=np.uint8)
    values = patterns.view(dtype_of(container_type(storage))).astype(np.float64)
    return np.unique(values[(storage.min <= values) & (values <= storage.max)]).size
