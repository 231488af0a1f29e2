"""Layers with integer weights and float activations, which LiteRT quantizes as it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import math
from xdsl.dialects.builtin import f32, f64, i8, i16
from xdsl.ir import SSAValue

from quantdialect.builder.broadcasting import broadcast_sizes
from quantdialect.builder.emitter import Emitter, Indexed, Table, whole
from quantdialect.builder.reductions import Accumulator, reduce
from quantdialect.builder.shapes import element_of, shape_of
from quantdialect.dialect.qnn.base import check_grid_varies_along
from quantdialect.dialect.qnn.products import ProductOp
from quantdialect.dialect.qnn.types import grids_of
from quantdialect.dialect.uniform import uniform_type
from quantdialect.frontends.tflite.node import Node, is_quantized, retyped
from quantdialect.params import Storage
from quantdialect.rewriting.casts import as_whole_numbers, codes_of


@dataclass(frozen=True)
class HybridLayer:
    node: Node
    weights: SSAValue
    channel_axis: int
    """Of the weights. It becomes the result's last."""
    is_symmetric: bool

    def apply(
        self,
        input: SSAValue,
        sample_axes: Sequence[int],
        product: Callable[[SSAValue, SSAValue], ProductOp],
    ) -> SSAValue:
        """Runs the product, with 8-bit codes of its own for each slice that spans `sample_axes`."""
        emit = self.node.emit
        self.node.embeds_litert("hybrid")
        if not is_quantized(self.weights) or element_of(input.type) != f32:
            raise ValueError(f"it cannot multiply {input.type} by {self.weights.type}")
        self._check_weights()
        check_grid_varies_along(self.weights.type, [self.channel_axis], "weights")
        low, high = _ranges(emit, input, sample_axes)
        if self.is_symmetric:
            codes = emit.elementwise(input, i8, _symmetric_code, low, high)
        else:
            # Centered, so that padding is zero.
            codes = emit.elementwise(input, i16, _centered_code, low, high)
        op = product(as_whole_numbers(emit, codes), self._signed_weights())
        sums = codes_of(emit, self.node.checked(op))

        def real(emit: Emitter, total: SSAValue, low: SSAValue, high: SSAValue, weight: SSAValue):
            if self.is_symmetric:
                scale = emit.div(_reach(emit, low, high), 127)
            else:
                scale = emit.convert(_step(emit, low, high), f32)
            return emit.mul(emit.convert(total, f32), emit.mul(scale, weight))

        # The samples of a convolution are its first axis, and those of a product all but its last.
        rank, kept = len(shape_of(sums.type)), len(low.indices)
        first = 0 if len(sample_axes) > 1 else rank - 1 - kept
        ranges = [self._along(sums, end.value, first) for end in (low, high)]
        scales = grids_of(self.weights.type).scale.reshape([1] * (rank - 1) + [-1])
        return emit.map(emit.sizes(sums), f32, real, whole(sums), *ranges, Table(scales, f32))

    def _signed_weights(self) -> SSAValue:
        """The kernels read any weights as signed, with no zero point."""
        storage, scales, _ = grids_of(self.weights.type)
        axis = self.channel_axis if scales.size > 1 else None
        type = uniform_type(Storage.signed(storage.bits), f32, scales.ravel(), 0, axis)
        return retyped(self.node.emit, self.weights, type)

    def _check_weights(self) -> None:
        kind, weights = self.node.operator.kind, self.node.tensor(1)
        # Old converters stored signed codes as UINT8, for the two kernels that there were.
        is_old_kernel = kind == "FULLY_CONNECTED" or (kind == "CONV_2D" and self.is_symmetric)
        if weights.type not in ("INT8", "INT4", *["UINT8"] * is_old_kernel):
            raise ValueError(f"its input is floats, so its weights cannot be {weights.type}")
        if kind in ("FULLY_CONNECTED", "BATCH_MATMUL") and weights.zero_points.any():
            raise ValueError("its input is floats, so its weights must have the zero point 0")
        if weights.type == "INT4" and kind not in ("CONV_2D", "FULLY_CONNECTED"):
            self.node.not_in_litert("int4 hybrid")

    def _along(self, sums: SSAValue, end: SSAValue, first: int) -> Indexed:
        """Broadcasts `end` along the axes of `sums` from `first` on."""
        sizes = shape_of(end.type)
        _, (indices, _) = broadcast_sizes(sizes, shape_of(sums.type)[: first + len(sizes)])
        return Indexed(end, indices)


def rounded_rows(emit: Emitter, rows: SSAValue) -> SSAValue:
    """The real values of the asymmetric 8-bit codes that LiteRT gives each row."""
    ends = _ranges(emit, rows, [len(shape_of(rows.type)) - 1])

    def body(emit: Emitter, x: SSAValue, low: SSAValue, high: SSAValue) -> SSAValue:
        code = emit.convert(_centered_code(emit, x, low, high), f32)
        return emit.mul(code, emit.convert(_step(emit, low, high), f32))

    return emit.elementwise(rows, f32, body, *ends)


def _ranges(emit: Emitter, input: SSAValue, axes: Sequence[int]) -> tuple[Indexed, Indexed]:
    """The least and the greatest value along `axes`, with zero counted in."""
    low = reduce(emit, input, axes, Accumulator.minimum(f32)._replace(start=0))
    return low, reduce(emit, input, axes, Accumulator.maximum(f32)._replace(start=0))


def _reach(emit: Emitter, low: SSAValue, high: SSAValue) -> SSAValue:
    """The largest magnitude. A sample of zeros takes any."""
    reach = emit.max(emit.mul(low, -1), high)
    return emit.select(emit.compare("oeq", reach, 0), 1, reach)


def _symmetric_code(emit: Emitter, x: SSAValue, low: SSAValue, high: SSAValue) -> SSAValue:
    inverse = emit.div(emit.constant(127, f32), _reach(emit, low, high))
    return emit.convert(emit.clamp(emit.apply(math.RoundOp, emit.mul(x, inverse)), -127, 127), i8)


def _step(emit: Emitter, low: SSAValue, high: SSAValue) -> SSAValue:
    """The f64 scale that spreads a range over 256 codes."""
    step = emit.div(emit.sub(emit.convert(high, f64), emit.convert(low, f64)), 255)
    return emit.select(emit.compare("oeq", step, 0), 1, step)


def _centered_code(emit: Emitter, x: SSAValue, low: SSAValue, high: SSAValue) -> SSAValue:
    step = _step(emit, low, high)
    # The zero point is reckoned from the end of the range that loses less.
    below, above = (emit.div(emit.convert(end, f64), step) for end in (low, high))
    from_low, from_high = (
        emit.sub(emit.constant(code, f64), end) for code, end in ((-128, below), (127, above))
    )
    is_low_nearer = emit.compare(
        "olt", emit.sub(emit.constant(128, f64), below), emit.add(above, 127)
    )
    zero_point = emit.apply(math.RoundOp, emit.select(is_low_nearer, from_low, from_high))
    zero_point = emit.convert(emit.clamp(zero_point, -128, 127), f32)

    inverse = emit.div(emit.constant(1, f32), emit.convert(step, f32))
    code = emit.apply(math.RoundOp, emit.add(zero_point, emit.mul(x, inverse)))
    return emit.convert(emit.sub(emit.clamp(code, -128, 127), zero_point), i16)
