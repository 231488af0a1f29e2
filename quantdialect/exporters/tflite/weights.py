"""The operands of a product, in the types that its kernel takes, and the rescaling after it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quantdialect.analysis.walk import Unwritable
from quantdialect.dialect import qnn
from quantdialect.exporters.steps import Step, Wire
from quantdialect.exporters.tflite.clamps import is_delegated, with_activation
from quantdialect.exporters.tflite.operators import OperatorWriter, Order, plain
from quantdialect.exporters.tflite.tensors import F32, I8, I32, U8, ElementFormat
from quantdialect.frontends.tflite.reader import FileTensor
from quantdialect.frontends.tflite.schema import generated
from quantdialect.semantics.runtimes.tflite_micro import is_asymmetric
from quantdialect.support.elements import compact
from quantdialect.support.runtime_registry import LITERT

_USUAL_KERNELS = {
    "FULLY_CONNECTED": "matmul",
    "TRANSPOSE_CONV": "transpose_conv",
    "BATCH_MATMUL": "batch_matmul",
}
_UNDELEGATED = ("gemm", "col2im")


@dataclass
class WeightedLayer:
    """A convolution or a matrix product, of codes or of floats."""

    writer: OperatorWriter
    step: Step
    x: Wire
    w: Wire
    channel_axis: int | None
    """The result's axis along which the weights' scale and the bias may change."""

    def __post_init__(self) -> None:
        self.ending: qnn.RequantizeOp | None = self.step.options.get("requantize")
        if self.ending is None and self.step.result.dtype != F32:
            cause = (
                "are not rescaled to codes" if self.x.quantized else f"are {self.step.result.dtype}"
            )
            raise Unwritable(
                f"its sums {cause}, and every kernel for products rescales or takes float32"
            )
        self.is_unsigned = False
        if self.ending and self.x.dtype.itemsize == 1 and not self.writer.is_micro:
            grids = self.w.grids
            needs_it = self.step.kind == qnn.ConvOp.name and is_asymmetric(grids)
            has_one_grid = (
                grids.scale.size == grids.zero_point.size == self._sums.grids.scale.size == 1
            )
            is_batch = self.kernel == "batch_matmul"
            self.is_unsigned = (
                grids.storage.bits == 8
                and has_one_grid
                and not is_batch
                and (self.w.dtype == U8 or needs_it)
            )

    @property
    def kernel(self) -> str | None:
        return self.ending.kernel if self.ending else None

    @property
    def _sums(self) -> Wire:
        return self.step.options["sums"]

    @property
    def has_wide_sums(self) -> bool:
        """Whether they are rescaled as those of 64 bits are."""
        if self.ending is None or (storage := self._sums.grids.storage).bits <= 32:
            return False
        return self.step.result.dtype.itemsize > 1 or max(-storage.min - 1, storage.max) >= 2**31

    def input(self, order: Order, x: Wire | None = None) -> FileTensor:
        x = x or self.x
        return self.writer.read(x, order, self.writer.format(x, order, self.is_unsigned))

    def weights(self, order: Order) -> FileTensor:
        """Reads the weights, with scales that give those of the sums, and no quantized axis yet."""
        writer, w = self.writer, self.w
        if self.ending is None:
            return writer.read(w, order)
        sums, own = self._sums.grids.scale, self.x.grids.scale
        if own.size > 1 or (
            sums.size > 1
            and (self.channel_axis is None or sums.size != sums.shape[self.channel_axis])
        ):
            raise Unwritable("its scales change along another axis than the output channels")
        scales = (sums / own.item()).astype(F32)
        if not np.allclose(scales.astype(float) * np.float32(own.item()).item(), sums, 2**-45, 0):
            writer.inexact("the scale of its sums is no product of two float32 scales")
        _, _, zero_point = w.grids
        if w.grids.storage.bits < 8 and w.values is not None:
            w = replace(w, dtype=I8, values=(w.values.astype(I32) - zero_point).astype(I8))
            return writer.read(w, order, ElementFormat.of_codes(I8, scales))
        format = writer.format(w, order, self.is_unsigned)
        if len({*format.zero_points}) > 1:
            raise Unwritable("its kernel takes one zero point for all weights")
        return writer.read(
            w, order, ElementFormat.of_codes(format.dtype, scales, format.zero_points[0])
        )

    def _bias(self, weights: FileTensor, channels: int, is_needed: bool) -> FileTensor | None:
        writer, format = self.writer, ElementFormat(F32)
        if self.ending:
            dtype = np.dtype(np.int64) if self.has_wide_sums and self.x.dtype.itemsize > 1 else I32
            format = ElementFormat.of_codes(
                dtype, weights.scales * np.float32(self.x.grids.scale.item())
            )
        if len(self.step.inputs) < 3:
            return writer.constant(np.zeros(channels), format) if is_needed else None
        bias, rank = self.step.inputs[2], self.step.result.rank
        shape = bias.shape if bias.values is None else compact(bias.values).shape
        along = 1 if self.channel_axis is None else (*[1] * rank, *shape)[self.channel_axis - rank]
        if self.step.kind == qnn.MatmulOp.name and np.prod(shape) != along:
            raise Unwritable("its bias changes along another axis than the output channels")
        if bias.values is not None:
            return writer.constant(np.broadcast_to(compact(bias.values).ravel(), channels), format)
        if bias.dtype != format.dtype:
            raise Unwritable(f"its kernel takes a bias of {format.dtype}, and not of {bias.dtype}")
        return writer.reshaped(writer.read(bias, plain(bias), format), [channels])

    def _stored(self, kind: str, weights: FileTensor) -> FileTensor:
        """Packs weights that fit four bits, unless that would keep the layer from the delegate."""
        if self.w.quantized is None or self.w.grids.storage.bits > 4 or weights.data is None:
            return weights
        fits = weights.data.min() >= -8 and weights.data.max() <= 7
        has_kernel = kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
        has_kernel &= kind != "DEPTHWISE_CONV_2D" or self.x.dtype.itemsize != 2
        if self.writer.is_micro:
            is_per_channel = kind == "FULLY_CONNECTED" and weights.scales.size > 1
            has_kernel &= self.x.dtype.itemsize == 1 and not is_per_channel
        if (
            is_delegated(self.writer, ElementFormat(self.x.dtype))
            and self.kernel not in _UNDELEGATED
        ):
            has_kernel = kind == "FULLY_CONNECTED" and weights.shape[-1] % 2 == 0
        return self.writer.packed(weights) if fits and has_kernel else weights

    def written(
        self, kind: str, x: FileTensor, weights: FileTensor, shape: list[int], **options: Any
    ) -> FileTensor:
        """Adds the operator, whose result has that shape with the channels last."""
        writer, y, is_wide = self.writer, self.step.result, self.x.dtype.itemsize == 2
        is_symmetric = self.step.options.get("is_symmetric")
        if is_symmetric is not None and kind in ("FULLY_CONNECTED", "BATCH_MATMUL"):
            options["AsymmetricQuantizeInputs"] = not is_symmetric
        elif is_symmetric is False:
            # The hybrid convolutions that take a zero point need a scale for each channel.
            scales = np.broadcast_to(weights.scales, shape[-1])
            weights = writer.reshaped(weights, weights.shape, ElementFormat.of_codes(I8, scales))
        if kind == "DEPTHWISE_CONV_2D" and weights.scales.size > 1:
            weights = writer.reshaped(
                weights, weights.shape, ElementFormat.of(weights)._replace(axis=3)
            )
        inputs: list[FileTensor | None] = [x, self._stored(kind, weights)]
        if kind == "TRANSPOSE_CONV":
            inputs = [writer.constant(shape), *inputs[::-1]]
        if kind != "BATCH_MATMUL":
            inputs.append(bias := self._bias(weights, shape[-1], is_wide or kind.endswith("_2D")))
            if bias is None and kind == "TRANSPOSE_CONV":
                inputs.pop()
            if bias and is_wide and kind != "DEPTHWISE_CONV_2D":
                options["QuantizedBiasType"] = getattr(generated.TensorType, bias.type)
        format = writer.format(y, plain(y), self.is_unsigned)

        def layer(activation: int) -> FileTensor:
            fused = {} if kind == "BATCH_MATMUL" else {"FusedActivationFunction": activation}
            self._check_rounding(
                kind, result := writer.add(kind, inputs, shape, format, **options, **fused)
            )
            return result

        if self.ending is None:
            return layer(0)
        if len(format.scales) > 1:
            raise Unwritable("its kernel gives one scale for all channels")
        has_offset = weights.type == "INT8" and weights.zero_points.any()
        has_delegate = self.kernel not in _UNDELEGATED and not has_offset
        fuses = kind != "BATCH_MATMUL"
        return with_activation(writer, y, self.ending.clamp, layer, has_delegate, fuses)

    def _check_rounding(self, kind: str, result: FileTensor) -> None:
        if self.ending is None or self.ending.runtime != (runtime := self.writer.runtime).name:
            return
        usual, is_wide = _USUAL_KERNELS.get(kind, "conv"), self.x.dtype.itemsize > 1
        is_like_batch = self.w.dtype.itemsize > 1 and usual == "matmul"
        kernel = runtime.rescaling_kernel(
            self.writer.made[result][0], "batch_matmul" if is_like_batch else usual
        )
        has_only_wide = is_wide and kind in ("BATCH_MATMUL", "DEPTHWISE_CONV_2D")
        if self.has_wide_sums != is_wide and (has_only_wide or not is_wide):
            self.writer.inexact(f"{kind} of these types sums in {64 if is_wide else 32} bits")
        if is_delegated(self.writer, ElementFormat.of(result)):
            differs = kernel != self.kernel and bool({kernel, self.kernel} & {*_UNDELEGATED})
        else:
            rounds_apart = runtime.name == LITERT or (
                not self.writer.is_micro and self.has_wide_sums
            )
            differs = rounds_apart and (kernel == "matmul") != (self.kernel == "matmul")
        if differs:
            self.writer.inexact(
                f"{runtime.name} would run it with another kernel, which rounds in its own way"
            )
