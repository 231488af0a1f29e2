"""Between real values and the codes of a grid with a zero point."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import AnyFloat, f32, f64, i64
from xdsl.ir import Attribute, SSAValue

from quantdialect.builder.scalars import ScalarEmitter
from quantdialect.dialect.types import container_type
from quantdialect.params.promotion import subtracts_as_integers
from quantdialect.params.rounding import Kernel, Rounding
from quantdialect.params.storage import Storage
from quantdialect.semantics import tensorflow
from quantdialect.semantics.rounding import round_to_whole
from quantdialect.support.elements import bit_width


@dataclass(frozen=True)
class Grid:
    storage: Storage
    compute: AnyFloat
    """The promoted type, which holds every code and its distance from the zero point."""
    scale: SSAValue
    """In the type of the division, which is `compute` unless the op sets a precision."""
    zero_point: SSAValue | None
    """In `zero_point_type`, or None for zero."""
    kernel: Kernel | None = None
    """Whose steps to follow. They run in the type of `scale`, which is then the expressed type."""
    inverse_scale: SSAValue | None = None
    is_left_over: SSAValue | None = None
    """Whether the element lies after the last whole vector, for a kernel that minds."""


def zero_point_type(storage: Storage, compute: AnyFloat, dequantizing: bool) -> Attribute:
    return i64 if dequantizing and subtracts_as_integers(storage) else compute


def unclamped_code(
    emit: ScalarEmitter, x: SSAValue, grid: Grid, rounding: Rounding, add_first: bool
) -> SSAValue:
    """round(x / scale) + zero_point, as a float."""
    if grid.kernel is not None:
        return _code_of_kernel(emit, x, grid, rounding)

    def shifted(value: SSAValue) -> SSAValue:
        value = emit.convert(value, _common_type(value.type, grid.compute))
        if grid.zero_point is None:
            return value
        return emit.add(value, emit.convert(grid.zero_point, value.type))

    steps = emit.div(emit.convert(x, grid.scale.type), grid.scale)
    if grid.storage.float_format:
        # The conversion to storage is the rounding.
        return shifted(steps)
    if add_first:
        return round_to_whole(emit, shifted(steps), rounding)
    return shifted(round_to_whole(emit, steps, rounding))


def _code_of_kernel(emit: ScalarEmitter, x: SSAValue, grid: Grid, rounding: Rounding) -> SSAValue:
    zero_point = grid.zero_point or emit.constant(0, grid.compute)
    scales = grid.scale, grid.inverse_scale
    if grid.kernel in (Kernel.STABLEHLO, Kernel.QONNX):
        code = emit.add(emit.div(x, grid.scale), emit.convert(zero_point, x.type))
        return emit.convert(round_to_whole(emit, code, rounding), grid.compute)
    if grid.kernel == Kernel.TF_FAKE_QUANT:
        lowest_steps = emit.sub(emit.constant(grid.storage.min, grid.compute), zero_point)
        lowest_steps = emit.convert(lowest_steps, x.type)
        steps = tensorflow.fake_quant_steps(emit, x, lowest_steps, *scales, rounding)
    elif grid.kernel == Kernel.TF_QUANTIZE_AND_DEQUANTIZE:
        steps = tensorflow.quantize_and_dequantize_steps(emit, x, *scales, rounding)
    else:
        assert grid.inverse_scale is not None
        steps = round_to_whole(emit, emit.mul(x, grid.inverse_scale), rounding)
        if grid.is_left_over is not None:
            exact = emit.div(emit.convert(x, f64), emit.convert(grid.scale, f64))
            rounded = emit.convert(round_to_whole(emit, exact, Rounding.NEAREST_AWAY), x.type)
            steps = emit.select(grid.is_left_over, rounded, steps)
    return emit.add(emit.convert(steps, grid.compute), zero_point)


def quantize(
    emit: ScalarEmitter, x: SSAValue, grid: Grid, rounding: Rounding, add_first: bool
) -> SSAValue:
    """clamp(round(x / scale) + zero_point), in the storage type."""
    code = unclamped_code(emit, x, grid, rounding, add_first)
    if grid.kernel == Kernel.STABLEHLO:
        code = emit.select(emit.compare("uno", code, code), 0, code)
    return saturate(emit, code, grid.storage, [x.type, grid.scale.type])


def saturate(
    emit: ScalarEmitter, code: SSAValue, storage: Storage, origins: Sequence[Attribute] = ()
) -> SSAValue:
    """A float as the nearest code in the storage type. `origins` are as for `clamp`."""
    # Clamp while still a float: an out-of-range fptosi is poison.
    if storage.float_format and storage.bits == 8:
        # Of all storage, only the 8-bit floats can keep a NaN.
        code = emit.min(emit.max(code, storage.min), storage.max)
    else:
        code = emit.clamp(code, storage.min, storage.max, origins)
    return emit.convert(code, container_type(storage), storage.is_signed)


def is_clipped(
    emit: ScalarEmitter, x: SSAValue, grid: Grid, rounding: Rounding, add_first: bool
) -> SSAValue:
    """Whether `quantize` has to clamp, as it does for NaN."""
    code = unclamped_code(emit, x, grid, rounding, add_first)
    return emit.compare("une", code, emit.clamp(code, grid.storage.min, grid.storage.max))


def dequantize(emit: ScalarEmitter, code: SSAValue, grid: Grid, expressed: AnyFloat) -> SSAValue:
    """(code - zero_point) * scale."""
    is_signed = grid.storage.is_signed
    if grid.zero_point is not None:
        code = emit.sub(emit.convert(code, grid.zero_point.type, is_signed), grid.zero_point)
        is_signed = True
    steps = emit.convert(code, grid.compute, is_signed)
    return emit.convert(emit.mul(steps, grid.scale), expressed)


def _common_type(a: Attribute, b: Attribute) -> Attribute:
    """A float type that holds every value of both."""
    if a != b and bit_width(a) == bit_width(b):
        return f32
    return max(a, b, key=bit_width)
