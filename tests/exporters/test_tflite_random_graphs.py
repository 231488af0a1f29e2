"""Seeded graphs of `qnn` ops, and of TFLite's operators, run by the interpreters once exported."""

import math
import zlib

import numpy as np
import pytest
import tflite_cases
from exported_tflite import LITERT, MICRO, RUNTIMES, XNNPACK, ExportedTflite
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, ModuleOp, TensorType, UnknownLoc, f32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

from quantdialect import Storage, StorageCastOp
from quantdialect.builder import movement
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, shape_of, with_element
from quantdialect.dialect import qnn
from quantdialect.dialect.binding import mark_arithmetic
from quantdialect.dialect.uniform import uniform_type

from effort import ROUNDS


class LayerGraph:
    """Layers on an image. Each reads a random earlier one, and all are results."""

    def __init__(self, seed, runtime, dtype, count=8):
        self.random = random = np.random.default_rng(seed)
        self.runtime, limits = runtime, np.iinfo(dtype)
        self.storage = Storage.integer(limits.bits, is_signed=limits.min < 0)
        self.is_wide = limits.bits == 16
        self.sum_bits = 64 if self.is_wide else 32
        self.layout = self.pick("NCHW", "NCHW", "NHWC", "NCW", "NWC")
        self.space = [axis for axis, letter in enumerate(self.layout) if letter in "HW"]
        sizes = {"N": self.pick(1, 2), "C": self.pick(2, 4), "H": 7, "W": 6}
        shape = [sizes[letter] for letter in self.layout]
        block = Block(arg_types=[TensorType(self.grid(), shape)])
        self.emit, values = Emitter(InsertPoint.at_end(block), UnknownLoc()), [*block.args]
        for _ in range(count):
            small = [value for value in values if math.prod(shape_of(value.type)) < 2000]
            values.append(getattr(self, self.pick(*LAYERS))(self.pick(*small[-3:])))
        self.emit.insert(func.ReturnOp(*values[1:]))
        types = [block.args[0].type], [value.type for value in values[1:]]
        self.module = ModuleOp([func.FuncOp("main", types, Region(block))])
        self.input = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def grid(self, scale=None):
        # Round scales make ties, which tell one kernel from another.
        scale = scale or self.pick(0.125, 0.25, 0.1, self.random.uniform(0.1, 0.3))
        zero_point = 0 if self.is_wide else self.storage.min + int(self.random.integers(90, 160))
        scale = np.float32(scale / (256 if self.is_wide else 1))
        return uniform_type(self.storage, f32, float(scale), zero_point, None)

    def rounding(self):
        clamp = self.pick(None, None, (0, math.inf), (0, 6), (-1, 1), (0, 4), (-3, 6))
        return {"runtime": self.runtime, "clamp": clamp}

    def typed(self, codes, type):
        return self.emit.value(StorageCastOp(codes, with_element(codes.type, type)))

    def constant(self, shape, type):
        bits = type.storage.bits
        codes = self.random.integers(1 - 2 ** (bits - 1), 2 ** (bits - 1), shape)
        return self.typed(self.emit.tensor_constant(codes, IntegerType(bits)), type)

    def weights(self, shape, axis):
        axis, bits = self.pick(axis, None), self.pick(8, 8, 8, 4)
        scales = self.random.uniform(0.5, 1, () if axis is None else shape[axis]) / 2**bits
        type = uniform_type(Storage.signed(bits), f32, np.float32(scales), 0, axis)
        return self.constant(shape, type)

    def bias(self, size):
        codes = self.random.integers(-3000, 3000, size)
        return self.pick(self.emit.tensor_constant(codes, IntegerType(self.sum_bits)), None)

    def rescaled(self, product, kernel, scale=None):
        sums = self.emit.value(product)
        op = qnn.RequantizeOp(sums, self.grid(scale), kernel=kernel, **self.rounding())
        return self.emit.value(op)

    def window(self, x):
        sizes = [shape_of(x.type)[axis] for axis in self.space]
        window = [int(self.random.integers(1, min(size, 3) + 1)) for size in sizes]
        padding = [self.random.integers(0, size, 2).tolist() for size in window]
        strides = [self.pick(1, 2) for _ in window]
        return window, {"layout": self.layout, "strides": strides, "padding": padding}

    def conv(self, x):
        channels, (window, options) = shape_of(x.type)[self.layout.index("C")], self.window(x)
        groups, kernel = self.pick(1, 1, channels, math.gcd(channels, 2)), "conv"
        if self.pick(0, 0, 1):
            spacing = [self.pick(1, 2, 3) for _ in window]
            options |= {"input_dilations": spacing, "strides": self.pick(None, options["strides"])}
            kernel = "transpose_conv"
        elif self.pick(0, 0, 1):
            options |= {"dilations": [2] * len(window), "padding": [(2, 2)] * len(window)}
        outputs = groups * self.pick(1, 2, 3)
        w = self.weights([outputs, channels // groups, *window], 0)
        options |= {"filter_layout": "OI" + "HW"[-len(window) :], "bits": self.sum_bits}
        return self.rescaled(qnn.ConvOp(x, w, self.bias(outputs), groups=groups, **options), kernel)

    def dense(self, x):
        length, outputs, is_transposed = shape_of(x.type)[-1], self.pick(1, 5), self.pick(0, 1)
        w = self.weights([length, outputs][:: -1 if is_transposed else 1], 1 - is_transposed)
        options = {"transpose_rhs": bool(is_transposed), "bits": self.sum_bits}
        return self.rescaled(qnn.MatmulOp(x, w, self.bias(outputs), **options), "matmul")

    def attention(self, x):
        side = {self.pick("transpose_lhs", "transpose_rhs"): True}
        return self.rescaled(qnn.MatmulOp(x, x, bits=self.sum_bits, **side), "batch_matmul", 4.0)

    def binary(self, x):
        shape = [self.pick(size, 1) for size in shape_of(x.type)]
        other = self.pick(
            lambda: self.constant(shape[self.pick(0, 1, 2) :], self.grid()),
            lambda: self.mean(x),
            lambda: self.function(x),
        )()
        kind, scale = self.pick((qnn.AddOp, None), (qnn.SubOp, None), (qnn.MulOp, 2.0))
        operands = self.pick((x, other), (other, x))
        return self.emit.value(kind(*operands, self.grid(scale), **self.rounding()))

    def mean(self, x):
        axes = self.pick(self.space, [2], [0, 1, 2])
        kind, scale = self.pick((qnn.MeanOp, None), (qnn.SumOp, 2.0))
        return self.emit.value(
            kind(x, self.grid(scale), axes=axes, keep_axes=True, **self.rounding())
        )

    def pool(self, x):
        window, options = self.window(x)
        if self.pick(0, 1):
            return self.emit.value(qnn.MaxPoolOp(x, window=window, **options))
        options |= {"counts_padding": self.pick(True, False), **self.rounding()}
        if not options["counts_padding"]:
            options["padding"] = [[(size - 1) // 2] * 2 for size in window]
        type = self.pick(self.grid(), element_of(x.type))
        return self.emit.value(qnn.AveragePoolOp(x, type, window=window, **options))

    def function(self, x):
        lowest = 0 if self.is_wide else self.storage.min
        shares = uniform_type(self.storage, f32, 2**-15 if self.is_wide else 2**-8, lowest, None)
        table, runtime = self.random.integers(-128, 128, 256).astype(np.int8), self.runtime
        makers = [
            lambda: qnn.ActivationOp(x, shares, function="logistic", runtime=runtime),
            lambda: qnn.ActivationOp(x, self.grid(0.01), function="tanh", runtime=runtime),
            lambda: qnn.ActivationOp(
                x, self.grid(), function="leaky_relu", alpha=0.25, runtime=runtime
            ),
            lambda: qnn.SoftmaxOp(
                x, self.pick(shares, self.grid(0.01)), axis=self.pick(1, 2), runtime=runtime
            ),
            lambda: qnn.RequantizeOp(x, self.grid(), **self.rounding()),
            lambda: qnn.ActivationOp(x, self.grid(), function="hard_swish", runtime=runtime),
            lambda: qnn.LookupOp(x, table, self.grid()),
        ]
        if isinstance(op := self.pick(*makers[: 5 if self.is_wide else None])(), qnn.LookupOp):
            mark_arithmetic(op, runtime)
        return self.emit.value(op)

    def selection(self, x):
        shape = shape_of(x.type)
        doubled = {axis: np.arange(2 * shape[axis]) // 2 for axis in self.space}
        sizes = {axis: self.pick(3, 8) for axis in self.space}
        coordinates = self.pick("asymmetric", "half_pixel", "align_corners")
        makers = [
            lambda: qnn.MaximumOp(x, self.constant([1], element_of(x.type))),
            lambda: qnn.TakeOp(x, indices=doubled),
            lambda: qnn.TakeOp(x, indices={2: [shape[2] - 1, 0, 0]}),
            lambda: qnn.ReduceMaxOp(x, axes=[2], keep_axes=True),
            lambda: qnn.ResizeOp(
                x, self.grid(), sizes=sizes, coordinates=coordinates, runtime=self.runtime
            ),
        ]
        is_limited = self.is_wide and self.runtime == MICRO
        # LiteRT's uint8 resizing is defined for two axes.
        count = 4 if len(self.space) == 1 and not self.storage.is_signed else 5
        return self.emit.value(self.pick(*makers[: 2 if is_limited else count])())

    def move(self, x):
        emit, shape = self.emit, shape_of(x.type)
        codes, rest = emit.value(StorageCastOp(x)), [0] * (len(shape) - 2)
        moved = self.pick(
            lambda: emit.transpose(codes, self.random.permutation(len(shape)).tolist()),
            lambda: emit.pad(codes, [*rest, 1, 0], [0, 1, *rest], -7),
            lambda: movement.concatenate(emit, [codes, codes], self.pick(1, 2)),
            lambda: movement.sliced(emit, codes, {2: range(0, shape[2], 2)}),
            lambda: movement.reshape(emit, codes, [shape[0], *shape[:0:-1]]),
        )()
        return self.typed(moved, self.pick(element_of(x.type), self.grid()))


LAYERS = ("conv", "conv", "dense", "attention", "binary", "pool", "function", "selection", "move")


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_qnn_ops_keep_our_bits(runtime, dtype, seed, tmp_path):
    graph = LayerGraph(zlib.crc32(f"{runtime} {dtype} {seed}".encode()), runtime, np.dtype(dtype))
    exported = ExportedTflite(graph.module, tmp_path, runtime)
    exported.check([graph.input])
    assert "DEQUANTIZE" not in exported.kinds


# These have operands that are known only at run time, or forms that some runtime lacks.
NOT_EVERYWHERE = ("pad", "slice", "masked_slice", "tile", "relu_n1_to_1", "quantize")
LACKING = {
    "int8": (),
    "int16": ("hard_swish", "resize_bilinear", "leaky_relu"),
    "uint8": ("batch_matmul",),
    "float32": ("dequantize",),
}


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize(
    ("runtime", "dtype"),
    [
        (MICRO, "int8"),
        (LITERT, "uint8"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [(MICRO, "float32"), (LITERT, "int16"), (XNNPACK, "int8")]
        ),
    ],
)
def test_operators_come_back_with_the_bits_of_their_file(runtime, dtype, seed, tmp_path):
    model = tflite_cases.Cases(seed, np.dtype(dtype).type)
    for name, add in tflite_cases.FAMILIES.items():
        if name not in (*NOT_EVERYWHERE, *LACKING[dtype]):
            add(model)
    exported = ExportedTflite(model.save(tmp_path / "source.tflite"), tmp_path, runtime)
    exported.check(model.arguments, model.run_on(runtime), tolerance=1e-5)
