"""Seeded graphs of `qnn` ops, and of float nodes, run in ONNX Runtime after they are exported."""

import math
import warnings

import numpy as np
import pytest
from exported_onnx import FLOAT_LAYERS, ExportedOnnx
from quantized_graphs import onnx
from random_graphs import RandomGraph
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType, UnknownLoc, f32, i8, i32
from xdsl.ir import Block, Region
from xdsl.rewriter import InsertPoint

import quantdialect
from quantdialect import Storage, StorageCastOp
from quantdialect.builder import movement
from quantdialect.builder.emitter import Emitter
from quantdialect.builder.shapes import element_of, shape_of, with_element
from quantdialect.dialect import qnn
from quantdialect.dialect.uniform import uniform_type

from effort import ROUNDS
from support import assert_same

RUNTIME = {"runtime": "onnxruntime"}


class QnnGraph:
    """Layers on an image. Each reads an earlier one, and those that none reads are results."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.storage = Storage.integer(8, is_signed=seed % 2 == 1)
        self.layout = self.pick("NCHW", "NHWC")
        sizes = {"N": self.pick(1, 2), "C": self.pick(2, 4, 8), "H": 7, "W": 6}
        shape = [sizes[letter] for letter in self.layout]
        block = Block(arg_types=[TensorType(self.grid(), shape)])
        self.emit, values = Emitter(InsertPoint.at_end(block), UnknownLoc()), [*block.args]
        self.kinds = [self.pick(*LAYERS) for _ in range(6)]
        for kind in self.kinds:
            values.append(LAYERS[kind](self, self.pick(*values[-3:])))
        results = [value for value in values if not value.first_use]
        self.emit.insert(func.ReturnOp(*results))
        types = [block.args[0].type], [value.type for value in results]
        self.module = ModuleOp([func.FuncOp("main", types, Region(block))])
        dtype = np.int8 if self.storage.is_signed else np.uint8
        self.input = random.integers(0, 256, shape).astype(dtype)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def grid(self, scale=None):
        # Round scales make ties, which tell one kernel from another.
        scale = scale or self.pick(0.125, 0.25, 0.1, np.float32(self.random.uniform(0.1, 0.3)))
        zero_point = self.storage.min + int(self.random.integers(90, 160))
        return uniform_type(self.storage, f32, float(scale), zero_point, None)

    def typed(self, codes, type):
        return self.emit.value(StorageCastOp(codes, with_element(codes.type, type)))

    def constant(self, shape, type, low=-127, high=128):
        codes = self.random.integers(low, high, shape).astype(np.int8)
        return self.typed(self.emit.tensor_constant(codes, i8), type)

    def weights(self, shape, axis):
        axis = self.pick(axis, None)
        scales = self.random.uniform(0.5, 1, () if axis is None else shape[axis]).astype(np.float32)
        type = uniform_type(Storage.signed(8), f32, scales / 400, 0, axis)
        return self.constant(shape, type)

    def bias(self, size):
        codes = self.random.integers(-3000, 3000, size).astype(np.int32)
        return self.pick(self.emit.tensor_constant(codes, i32), None)

    def rescaled(self, product, kernel):
        clamp = self.pick(None, (0, math.inf), (-1, 6))
        sums = self.emit.value(product)
        return self.emit.value(
            qnn.RequantizeOp(sums, self.grid(), kernel=kernel, clamp=clamp, **RUNTIME)
        )

    def window(self, x):
        sizes = [shape_of(x.type)[self.layout.index(letter)] for letter in "HW"]
        window = [int(self.random.integers(1, min(size, 3) + 1)) for size in sizes]
        padding = [self.random.integers(0, size, 2).tolist() for size in window]
        return window, {"layout": self.layout, "strides": [self.pick(1, 2), 1], "padding": padding}

    def conv(self, x):
        channels, (window, options) = shape_of(x.type)[self.layout.index("C")], self.window(x)
        groups = self.pick(1, 1, channels)
        spacing, outputs = self.pick(None, None, [2, 1]), groups * self.pick(1, 2, 3)
        w = self.weights([outputs, *window, channels // groups], 0)
        op = qnn.ConvOp(x, w, self.bias(outputs), groups=groups, input_dilations=spacing, **options)
        return self.rescaled(op, "transpose_conv" if spacing else "conv")

    def dense(self, x):
        length, outputs, is_transposed = shape_of(x.type)[-1], self.pick(1, 5), self.pick(0, 1)
        shape = [outputs, length] if is_transposed else [length, outputs]
        w = self.weights(shape, 1 - is_transposed)
        op = qnn.MatmulOp(x, w, self.bias(outputs), transpose_rhs=bool(is_transposed))
        return self.rescaled(op, "matmul")

    def attention(self, x):
        side = self.pick("transpose_lhs", "transpose_rhs")
        sums = self.emit.value(qnn.MatmulOp(x, x, **{side: True}))
        return self.emit.value(
            qnn.RequantizeOp(sums, self.grid(4.0), kernel="batch_matmul", **RUNTIME)
        )

    def binary(self, x):
        shape = [self.pick(size, 1) for size in shape_of(x.type)]
        other = self.pick(
            lambda: self.constant(shape[self.pick(0, 1, 3) :], self.grid()),
            lambda: self.mean(x),
            lambda: self.function(x),
        )()
        kind, scale = self.pick((qnn.AddOp, None), (qnn.AddOp, None), (qnn.MulOp, 2.0))
        operands = self.pick((x, other), (other, x))
        return self.emit.value(kind(*operands, self.grid(scale), **RUNTIME))

    def mean(self, x):
        axes = self.pick([self.layout.index(letter) for letter in "HW"], [3], [1, 2, 3])
        return self.emit.value(qnn.MeanOp(x, self.grid(), axes=axes, keep_axes=True, **RUNTIME))

    def pool(self, x):
        window, options = self.window(x)
        if self.pick(0, 1):
            return self.emit.value(qnn.MaxPoolOp(x, window=window, **options))
        options |= {"counts_padding": self.pick(True, False), **RUNTIME}
        return self.emit.value(qnn.AveragePoolOp(x, self.grid(), window=window, **options))

    def function(self, x):
        shares = uniform_type(self.storage, f32, 1 / 256, self.storage.min, None)
        table = self.random.integers(-128, 128, 256).astype(np.int8)
        make = self.pick(
            lambda: qnn.ActivationOp(x, shares, function="logistic", **RUNTIME),
            lambda: qnn.ActivationOp(x, self.grid(), function="leaky_relu", alpha=0.25, **RUNTIME),
            lambda: qnn.SoftmaxOp(x, shares, axis=self.pick(1, 3), **RUNTIME),
            lambda: qnn.LookupOp(x, table, self.grid()),
        )
        return self.emit.value(make())

    def selection(self, x):
        last = shape_of(x.type)[2] - 1
        make = self.pick(
            lambda: qnn.MaximumOp(x, self.constant([1], element_of(x.type))),
            lambda: qnn.ReduceMaxOp(x, axes=[2], keep_axes=True),
            lambda: qnn.TakeOp(x, indices={2: [last, 0, 0]}),
        )
        return self.emit.value(make())

    def move(self, x):
        emit, shape = self.emit, shape_of(x.type)
        codes = emit.value(StorageCastOp(x))
        moved = self.pick(
            lambda: emit.transpose(codes, [0, 3, 1, 2]),
            lambda: emit.pad(codes, [0, 0, 1, 0], [0, 1, 0, 0], -7),
            lambda: movement.concatenate(emit, [codes, codes], self.pick(1, 3)),
            lambda: movement.sliced(emit, codes, {2: range(0, shape[2], 2)}),
            lambda: movement.reshape(emit, codes, [shape[0], *shape[:0:-1]]),
        )()
        return self.typed(moved, element_of(x.type))


LAYERS = {
    name: getattr(QnnGraph, name)
    for name in ("conv", "dense", "attention", "binary", "pool", "function", "selection", "move")
}


@pytest.mark.parametrize("seed", range(12 * ROUNDS))
def test_qnn_ops_become_integer_kernels_with_our_bits(seed, tmp_path):
    graph = QnnGraph(seed)
    exported = ExportedOnnx(graph.module, tmp_path)
    exported.check_bits([graph.input], graph.kinds)
    assert not exported.kernels.keys() & {*FLOAT_LAYERS, "QuantizeLinear", "DequantizeLinear"}


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_graphs_with_float_layers_and_dynamic_sizes(seed, tmp_path):
    graph = RandomGraph(seed, is_quantized=seed % 2 == 1, is_dynamic=seed % 4 > 1)
    onnx.save(graph.model(), source := tmp_path / "source.onnx")
    for feed, expected in zip(graph.feeds, graph.expected, strict=True):
        # No sum of these graphs rounds, so even the layers that are approximated are exact.
        with warnings.catch_warnings(action="ignore", category=quantdialect.QuantWarning):
            try:
                exported = ExportedOnnx(source, tmp_path, approximate=True)
            except quantdialect.QuantError as error:
                if "needs static sizes" not in str(error):
                    raise
                exported = ExportedOnnx(
                    source, tmp_path, approximate=True, shapes={"x": feed.shape}
                )
        assert_same(exported.run([feed])[0] + 0, expected + 0, str(graph))
