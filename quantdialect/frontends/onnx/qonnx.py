"""The fake-quant ops of QONNX, which Brevitas and QKeras export."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import TensorProto
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerType, f32
from xdsl.ir import SSAValue

from quantdialect import dialect
from quantdialect.builder.broadcasting import broadcasting, converted
from quantdialect.builder.emitter import Body, Emitter
from quantdialect.builder.shapes import DYNAMIC, broadcast_shape
from quantdialect.dialect.uniform import UniformType, uniform_type
from quantdialect.frontends.onnx.contrib import QONNX_DOMAINS
from quantdialect.frontends.onnx.node import Converter, Node
from quantdialect.frontends.onnx.tensors import Constant
from quantdialect.params import Rounding, Storage
from quantdialect.params.floats import F32, are_powers_of_two
from quantdialect.params.promotion import compute_type
from quantdialect.params.rounding import Kernel
from quantdialect.params.storage import FLOAT_FORMATS, MAX_BITS
from quantdialect.semantics.rounding import round_to_whole
from quantdialect.support.arrays import Array
from quantdialect.support.elements import compact

# QONNX's UP and DOWN are of the magnitude. ROUND_TO_ZERO is Brevitas's name for DOWN.
_ROUNDINGS = {
    "ROUND": Rounding.NEAREST_EVEN,
    "HALF_EVEN": Rounding.NEAREST_EVEN,
    "HALF_UP": Rounding.NEAREST_AWAY,
    "HALF_DOWN": Rounding.NEAREST_TOWARD_ZERO,
    "UP": Rounding.AWAY,
    "DOWN": Rounding.TOWARD_ZERO,
    "ROUND_TO_ZERO": Rounding.TOWARD_ZERO,
    "CEIL": Rounding.UP,
    "FLOOR": Rounding.DOWN,
}
_SIGNS = Storage(2, True, -1, 1)
# By the bits of the exponent and of the mantissa, and the exponent's bias.
_FLOAT_LAYOUTS: dict[tuple[float, ...], str] = {
    (4, 3, 7): "f8E4M3FN",
    (5, 2, 15): "f8E5M2",
    (2, 1, 1): "f4E2M1FN",
}


def _rounding(node: Node, default: str) -> Rounding:
    if (name := node.attribute("rounding_mode", default)).upper() not in _ROUNDINGS:
        raise ValueError(f"its rounding_mode {name!r} is none of {', '.join(_ROUNDINGS)}")
    return _ROUNDINGS[name.upper()]


@dataclass(frozen=True)
class _CodeRange:
    """The codes that a node may give, for a number of bits."""

    is_signed: bool
    is_narrow: bool

    @staticmethod
    def of(node: Node) -> "_CodeRange":
        return _CodeRange(bool(node.attribute("signed", 1)), bool(node.attribute("narrow", 0)))

    def storage(self, bits: int | None) -> Storage | None:
        """None if no type has these codes."""
        if bits is None or bits > MAX_BITS or (bits == 1 and self.is_narrow):
            return None
        full = Storage.integer(bits, self.is_signed)
        if self.is_signed:
            return full.narrowed(full.min + self.is_narrow, full.max)
        return full.narrowed(0, full.max - self.is_narrow)

    def clamp(self, emit: Emitter, steps: SSAValue, bits: SSAValue) -> SSAValue:
        count = _power_of_two(emit, emit.sub(bits, int(self.is_signed)))
        if not self.is_signed:
            return emit.min(emit.max(steps, 0), emit.sub(count, 1 + self.is_narrow))
        lowest = emit.sub(emit.constant(int(self.is_narrow), f32), count)
        return emit.min(emit.max(steps, lowest), emit.sub(count, 1))


def _power_of_two(emit: Emitter, exponent: SSAValue) -> SSAValue:
    """Is exact for a whole exponent in f32's range, which `exp2` need not be on every engine."""
    wide = IntegerType(32)
    biased = emit.convert(emit.clamp(emit.add(exponent, 127), 0, 255), wide)
    return emit.cast(arith.BitcastOp, emit.mul(biased, 1 << 23), f32)


def _check_inputs(node: Node, widths: tuple[int, ...] = ()) -> None:
    """`widths` are the inputs that count bits."""
    if node.data_type(0) != TensorProto.FLOAT:
        raise ValueError(f"its input must be f32, not {node.element()}")
    broadcast_shape(*map(node.shape, range(len(node.inputs))))

    def is_width(emit: Emitter, bits: SSAValue) -> SSAValue:
        bits = emit.convert(bits, f32)
        return emit.compare("oeq", emit.max(emit.apply(math.FloorOp, bits), 1), bits)

    for number in widths:
        node.require(number, is_width, "its bit width must be a positive whole number")


def _known(node: Node, number: int) -> Array | None:
    """A constant that leaves the input's shape as it is, as f32 in the input's rank."""
    values, shape = node.constant(number), node.shape()
    if values is None or not values.size or values.ndim > len(shape):
        return None
    values = values.astype(F32).reshape((1,) * (len(shape) - values.ndim) + values.shape)
    sizes = zip(values.shape, shape, strict=True)
    return values if all(own == 1 or size in (own, DYNAMIC) for own, size in sizes) else None


def _known_bits(node: Node, number: int) -> int | None:
    bits = _known(node, number)
    return int(bits.flat[0]) if bits is not None and compact(bits).size == 1 else None


def _grid(storage: Storage | None, scales: Array | None, zeros: Array | None) -> UniformType | None:
    """The type with these parameters, if there is one."""
    if storage is None or scales is None or zeros is None:
        return None
    is_whole = (np.abs(zeros) <= 2**24).all() and not (zeros % 1).any()
    if not is_whole or not ((scales > 0) & np.isfinite(scales)).all():
        return None
    scales, zeros = np.broadcast_arrays(scales, zeros.astype(np.int64))
    axes = [axis for axis, size in enumerate(scales.shape) if size > 1]
    if len(axes) < 2:
        return uniform_type(storage, f32, scales.ravel(), zeros.ravel(), axes[0] if axes else None)
    blocks = dict.fromkeys(axes, 1)
    return dialect.UniformQuantizedSubChannelType(storage, f32, scales, zeros, blocks)


def _in_floats(node: Node, body: Body) -> SSAValue:
    """Applies `body` to one element of each input."""
    values = [converted(node.emit, value, f32) for value in node.all_inputs()]
    return broadcasting(node.emit, body, *values)


def _dequantized(node: Node, code: Body, grid: UniformType) -> SSAValue:
    """The real values of the codes that `code` gives as floats. Those of weights are constants."""
    emit, (result,) = node.emit, node.evaluate(partial(_in_floats, body=code))
    if (known := result.array()) is None:
        codes = converted(emit, result.value(emit), grid.storage_type, grid.is_signed)
    else:
        codes = emit.tensor_constant(known.astype(np.int64), grid.storage_type)
    return emit.value(dialect.DequantizeCastOp(emit.insert(dialect.StorageCastOp(codes, grid))))


def _sign(emit: Emitter, x: SSAValue) -> SSAValue:
    return emit.select(emit.compare("oge", x, 0), 1, emit.constant(-1, f32))


def _steps(emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue) -> SSAValue:
    return emit.add(emit.div(x, scale), zero)


def _int_quant(node: Node) -> SSAValue:
    codes, rounding = _CodeRange.of(node), _rounding(node, "ROUND")
    _check_inputs(node, widths=(3,))
    bits, parameters = _known_bits(node, 3), (_known(node, 1), _known(node, 2))

    def code(
        emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue, bits: SSAValue
    ) -> SSAValue:
        steps = _steps(emit, x, scale, zero)
        whole = round_to_whole(emit, codes.clamp(emit, steps, bits), rounding)
        # One signed bit stands for -1 and 1.
        is_bipolar = emit.compare("oeq", bits, 1)
        return emit.select(is_bipolar, _sign(emit, steps), whole) if codes.is_signed else whole

    def real(
        emit: Emitter, x: SSAValue, scale: SSAValue, zero: SSAValue, bits: SSAValue
    ) -> SSAValue:
        return emit.mul(emit.sub(code(emit, x, scale, zero, bits), zero), scale)

    is_bipolar = codes.is_signed and bits == 1
    if (grid := _grid(_SIGNS if is_bipolar else codes.storage(bits), *parameters)) is None:
        return _in_floats(node, real)
    if is_bipolar:
        return _dequantized(node, code, grid)
    return _cast_pair(node.emit, node.input(0), grid, rounding)


def _cast_pair(emit: Emitter, x: SSAValue, grid: UniformType, rounding: Rounding) -> SSAValue:
    # A plain cast rounds before it adds the zero point, and may divide in f64.
    kernel = Kernel.QONNX if grid.zero_point_array.any() else None
    compute = compute_type(F32, grid.storage, grid.scale_array, grid.zero_point_array)
    precision = None if kernel or compute == F32 else f32
    cast = dialect.QuantizeCastOp(x, grid, rounding=rounding, precision=precision, kernel=kernel)
    return emit.value(dialect.DequantizeCastOp(emit.insert(cast)))


def _bipolar_quant(node: Node) -> SSAValue:
    _check_inputs(node)

    def real(emit: Emitter, x: SSAValue, scale: SSAValue) -> SSAValue:
        return emit.mul(_sign(emit, x), scale)

    if (grid := _grid(_SIGNS, _known(node, 1), np.zeros((), F32))) is None:
        return _in_floats(node, real)
    return _dequantized(node.on(node.tensor(0)), _sign, grid)


def _float_quant(node: Node) -> SSAValue:
    _check_inputs(node)
    given = [_known(node, number) for number in range(2, 6)]
    *layout, limit = (np.nan if v is None or compact(v).size > 1 else v.flat[0] for v in given)
    name = _FLOAT_LAYOUTS.get(tuple(layout))
    if name is None or limit != (storage := Storage.floating(name)).max:
        raise ValueError(f"its format must be constant, and one of {', '.join(FLOAT_FORMATS)}")
    if _rounding(node, "ROUND") != Rounding.NEAREST_EVEN or not node.attribute("saturation", 1):
        raise ValueError("it must saturate, and round to the nearest even")
    if (grid := _grid(storage, _known(node, 1), np.zeros((), F32))) is None:
        raise ValueError("its scales must be positive constants that fit its input")
    cast = node.emit.insert(
        dialect.QuantizeCastOp(node.input(0), grid, rounding=Rounding.NEAREST_EVEN)
    )
    return node.emit.value(dialect.DequantizeCastOp(cast))


def _trunc(node: Node) -> SSAValue:
    """Drops the low bits of codes. Version 2 has six inputs, among them the result's scale."""
    rounding = _rounding(node, "FLOOR")
    if len(node.inputs) == 6:
        return _trunc_to_scale(node, rounding)
    _check_inputs(node, widths=(3, 4))

    def real(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        x, scale, zero, bits_before, bits_after = scalars
        before = round_to_whole(emit, _steps(emit, x, scale, zero), Rounding.NEAREST_EVEN)
        after = emit.div(before, _power_of_two(emit, emit.sub(bits_before, bits_after)))
        return emit.mul(emit.sub(round_to_whole(emit, after, rounding), zero), scale)

    return _in_floats(node, real)


def _trunc_to_scale(node: Node, rounding: Rounding) -> SSAValue:
    codes = _CodeRange.of(node)
    _check_inputs(node, widths=(5,))
    scales, zeros, new_scales = (_known(node, number) for number in (1, 2, 4))
    if scales is None or new_scales is None or not ((scales > 0) & (new_scales > 0)).all():
        raise ValueError("its scales must be positive constants that fit its input")
    divisors = np.exp2(np.rint(np.log2(new_scales / scales)))
    # The width of the input's codes changes nothing, so the divisor takes its place.
    node = node.on(*node.inputs[:3], Constant(np.asarray(divisors)), *node.inputs[4:])

    def code(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        x, scale, zero, divisor, _, bits = scalars
        before = round_to_whole(emit, _steps(emit, x, scale, zero), Rounding.NEAREST_EVEN)
        return round_to_whole(emit, codes.clamp(emit, emit.div(before, divisor), bits), rounding)

    def real(emit: Emitter, *scalars: SSAValue) -> SSAValue:
        _, _, zero, divisor, new_scale, _ = scalars
        return emit.mul(emit.sub(code(emit, *scalars), emit.div(zero, divisor)), new_scale)

    new_zeros = None if zeros is None else zeros / divisors
    grid = _grid(codes.storage(_known_bits(node, 5)), new_scales, new_zeros)
    if grid is None or grid.storage.bits > 24:
        return _in_floats(node, real)
    # In fixed point it is two casts. The first has bits to spare, so only the second saturates.
    bits = grid.storage.bits + 2 + max(np.log2(divisors.max()), 0)
    is_fixed_point = are_powers_of_two(scales) and are_powers_of_two(new_scales) and bits <= 24
    storage = Storage.signed(16 if bits <= 16 else 24)
    if is_fixed_point and (fine := _grid(storage, scales, zeros)):
        whole = _cast_pair(node.emit, node.input(0), fine, Rounding.NEAREST_EVEN)
        return _cast_pair(node.emit, whole, grid, rounding)
    return _dequantized(node, code, grid)


_OPS: dict[str, Converter] = {
    "Quant": _int_quant,
    "IntQuant": _int_quant,
    "BipolarQuant": _bipolar_quant,
    "FloatQuant": _float_quant,
    "Trunc": _trunc,
}

CONVERTERS = {f"{domain}.{op}": each for domain in QONNX_DOMAINS for op, each in _OPS.items()}
