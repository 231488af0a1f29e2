"""Single ops on 2048x2048 values, on the IREE engine."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper
from xdsl.dialects.builtin import f16, f32

import quantdialect
from benchmarks.measure import Row, copier, onnx_runtime, program, race
from quantdialect import Storage
from quantdialect.backends.iree.engine import IreeFunction
from quantdialect.backends.iree.target import find_target
from quantdialect.execution.bytecode import compile_bytecode, load_bytecode
from quantdialect.execution.entry import Entry

SIDE = 2048
SHAPE = f"{SIDE}x{SIDE}"
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((SIDE, SIDE), np.float32)


@dataclass
class Layout:
    name: str
    parameter_shape: tuple[int, ...]
    axis: int | None = None
    block: int = 0
    real: type = np.float32
    code: type = np.int8

    def __post_init__(self) -> None:
        self.scales = np.asarray(RANDOM.uniform(0.02, 0.04, self.parameter_shape), self.real)
        self.zero_points = np.asarray(RANDOM.integers(1, 9, self.parameter_shape), self.code)

    def quantized_type(self) -> quantdialect.QuantizedType:
        types = Storage.signed(np.iinfo(self.code).bits), f32 if self.real == np.float32 else f16
        parameters = self.scales, self.zero_points
        if self.block:
            blocks = {0: 1, 1: self.block}
            return quantdialect.UniformQuantizedSubChannelType(*types, *parameters, blocks)
        if self.axis is None:
            return quantdialect.UniformQuantizedType(*types, *(p.item() for p in parameters))
        return quantdialect.UniformQuantizedPerAxisType(*types, *parameters, self.axis)

    def mlir(self, work: str, attributes: str = "") -> str:
        element = self.quantized_type()
        real, codes = (f"tensor<{SHAPE}x{t}>" for t in (element.expressed_type, "!q"))
        source = codes if work == "dequantize" else real
        result = codes if work == "quantize" else real
        qcast = f"quant.qcast %x {attributes} : {real} to {codes}"
        body = {
            "quantize": f"%y = {qcast}",
            "dequantize": f"%y = quant.dcast %x : {codes} to {real}",
            "fake-quant": f"%q = {qcast}\n%y = quant.dcast %q : {codes} to {real}",
        }[work]
        return f"!q = {element}\n{function(source, result, body)}"

    def onnx(self, work: str) -> onnx.ModelProto:
        ops = ["QuantizeLinear"] * (work != "dequantize") + ["DequantizeLinear"] * (
            work != "quantize"
        )
        names = ["x", *["q"] * (len(ops) - 1), "y"]
        settings = {"axis": self.axis or 0, "block_size": self.block}
        nodes = [
            helper.make_node(op, [source, "s", "z"], [result], **settings)
            for op, source, result in zip(ops, names, names[1:], strict=False)
        ]
        dtypes = {"x": self.input(work).dtype, "y": self.code if work == "quantize" else self.real}
        x, y = (
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(np.dtype(t)), X.shape)
            for n, t in dtypes.items()
        )
        constants = map(numpy_helper.from_array, (self.scales, self.zero_points), "sz")
        graph = helper.make_graph(nodes, work, [x], [y], list(constants))
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def input(self, work: str) -> np.ndarray:
        return (X * 20).astype(self.code) if work == "dequantize" else X.astype(self.real)

    def expected(self, work: str, rounded: Callable = np.rint) -> np.ndarray:
        """By the formulas, in f32."""
        scale, zero = (self._for_each_value(p) for p in (self.scales, self.zero_points))
        values, limits = self.input(work).astype(np.float32), np.iinfo(self.code)
        if work != "dequantize":
            steps = rounded((values / scale).astype(np.float64)).astype(np.float32)
            values = np.clip(steps + zero, limits.min, limits.max)
        if work == "quantize":
            return values.astype(self.code)
        return ((values - zero) * scale).astype(self.real)

    def _for_each_value(self, parameters: np.ndarray) -> np.ndarray:
        if self.block:
            parameters = parameters.repeat(self.block, 1)
        return (parameters[:, None] if self.axis == 0 else parameters).astype(np.float32)


PER_TENSOR = Layout("per-tensor", ())
LAYOUTS = [
    PER_TENSOR,
    Layout("first axis", (SIDE,), axis=0),
    Layout("last axis", (SIDE,), axis=1),
    Layout("blocks of 32", (SIDE, SIDE // 32), axis=1, block=32),
    Layout("f16 and i16", (), real=np.float16, code=np.int16),
]
WORKS = ("quantize", "dequantize", "fake-quant")


def function(source: str, result: str, body: str, more_arguments: str = "") -> str:
    signature = f"(%x: {source}{more_arguments}) -> {result}"
    return f"func.func @main{signature} {{\n{body}\nreturn %y : {result}\n}}"


def casts() -> Iterator[Row]:
    for work in WORKS:
        for layout in LAYOUTS:
            x = layout.input(work)
            ours = partial(program(layout.mlir(work)), x)
            peer = onnx_runtime(layout.onnx(work), x, optimize=False)
            np.testing.assert_array_equal(ours(), layout.expected(work))
            peers = {"ONNX Runtime": peer, "A copy": copier(x.nbytes + ours().nbytes)}
            times = race({"ours": ours, **peers})
            for name in peers:
                yield Row(f"{work.capitalize()}, {layout.name}", times["ours"], name, times[name])


def beside_tensorflow() -> Iterator[Row]:
    if importlib.util.find_spec("tensorflow") is None:
        print("TensorFlow is not installed, so its row is left out", file=sys.stderr)
        return
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    real = f"tensor<{SHAPE}xf32>"
    op = '"tf.FakeQuantWithMinMaxArgs"(%x) {min = -3.0 : f32, max = 4.0 : f32}'
    ours = program(function(real, real, f"%y = {op} : ({real}) -> {real}"))
    peer = partial(tf.raw_ops.FakeQuantWithMinMaxArgs, inputs=tf.constant(X), min=-3, max=4)
    np.testing.assert_array_equal(ours(X), peer())
    times = race({"ours": partial(ours, X), "peer": peer})
    yield Row("tf.FakeQuantWithMinMaxArgs", times["ours"], "TensorFlow", times["peer"])


def compiled(text: str, cpu: str | None = None) -> IreeFunction:
    entry = Entry(quantdialect.parse(text))
    entry.lower()
    return load_bytecode(compile_bytecode(entry, cpu=cpu), threads=1).run


def beside_a_copy(
    name: str, text: str, inputs: list[np.ndarray], expected: np.ndarray, cpu: str | None = None
) -> Row:
    # The kernel's own bf16, without the widening that `Program` adds for NumPy's sake.
    ours = partial(compiled(text, cpu), inputs)
    np.testing.assert_array_equal(ours()[0], expected)
    times = race({"ours": ours, "copy": copier(inputs[0].nbytes + expected.nbytes)})
    return Row(name, times["ours"], "A copy", times["copy"])


def other_quantizers() -> Iterator[Row]:
    real, codes = f"tensor<{SHAPE}xf32>", f"tensor<{SHAPE}xi8>"
    layout, scales, zeros = LAYOUTS[1], f"tensor<{SIDE}xf32>", f"tensor<{SIDE}xi8>"
    for work, source, result in (("quantize", real, codes), ("dequantize", codes, real)):
        op = f"%y = quant.{work} %x, %s, %z {{axes = array<i64: 0>, is_signed = true}}"
        op += f" : ({source}, {scales}, {zeros}) -> {result}"
        text = function(source, result, op, f", %s: {scales}, %z: {zeros}")
        inputs = [layout.input(work), layout.scales, layout.zero_points]
        yield beside_a_copy(f"quant.{work}, first axis", text, inputs, layout.expected(work))

    grid = "{min = -4.0 : f32, max = 3.96875 : f32, scale = 0.03125 : f32}"
    text = function(real, real, f"%y = quant.quantize_and_dequantize %x {grid} : {real}")
    steps = np.floor((np.clip(X, -4, 3.96875) + 4).astype(np.float64) * 32 + 0.5)
    yield beside_a_copy("quant.quantize_and_dequantize", text, [X], np.float32(steps / 32 - 4))


def packed_dequantize() -> Iterator[Row]:
    dtypes = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}
    for bits, element in ((8, "f32"), (8, "bf16"), (8, "f16"), (4, "f32"), (4, "bf16")):
        codes, real = RANDOM.integers(0, 1 << bits, X.shape), dtypes[element]
        words = quantdialect.pack(codes, bits).view(np.int32)
        source, result = f"tensor<{SIDE}x{words.shape[1]}xi32>", f"tensor<{SHAPE}x{element}>"
        grid = f"{{min = -3.0 : f32, max = 4.0 : f32, num_bits = {bits}}}"
        op = f"%y = quant.dequantize_packed %x {grid} : {source} to {result}"
        expected = codes.astype(real) * (real(7) / real((1 << bits) - 1)) + real(-3)
        work = f"Packed dequantize, {bits} bits to {element}"
        case = function(source, result, op), [words], expected
        yield beside_a_copy(work, *case)
        if element != "f32" and "avx512bw" in find_target().features:
            yield beside_a_copy(f"{work}, compiled for AVX2", *case, "x86-64-v3")


def rows(models: Path) -> Iterator[Row]:
    for part in (casts, beside_tensorflow, other_quantizers, packed_dequantize):
        yield from part()
