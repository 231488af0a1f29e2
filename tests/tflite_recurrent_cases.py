"""Seeded random LSTM and SVDF models, and running a stream of calls on the live runtimes."""

from dataclasses import dataclass

import numpy as np
from tflite_models import Model, Tensor, constant, litert, micro, pack, schema

_OPTIONS = {
    "SVDF": "SVDFOptions",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTMOptions",
}
_BIASES = {np.int8: np.int32, np.int16: np.int64}
ACTIVATIONS = ("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH")


@dataclass(eq=False)
class Variable(Tensor):
    pass


class Recurrent(Model):
    """Each layer has an input and a result of its own."""

    def __init__(self, seed, dtype):
        super().__init__()
        self.rng, self.dtype, self.intermediates = np.random.default_rng(seed), dtype, {}

    def tables(self):
        tables = super().tables()
        graph = tables.subgraphs[0]
        for (kind, inputs, outputs, options), op in zip(self.ops, graph.operators, strict=True):
            if kind not in _OPTIONS:
                continue
            op.builtinOptionsType = getattr(schema.BuiltinOptions, _OPTIONS[kind])
            op.builtinOptions = getattr(schema, f"{_OPTIONS[kind]}T")(**options)
            for tensor, number in zip(inputs, op.inputs, strict=True):
                if isinstance(tensor, Variable):
                    graph.tensors[number].isVariable = True
            op.intermediates = []
            for scale, zero_point in self.intermediates.get(outputs[0], ()):
                grid = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
                op.intermediates.append(len(graph.tensors))
                graph.tensors.append(
                    schema.TensorT(shape=[0], type=schema.TensorType.INT8, quantization=grid)
                )
        return tables

    def calls(self, count):
        return [[self.values(t.shape, t.dtype) for t in self.feeds] for _ in range(count)]

    def values(self, shape, dtype):
        if dtype == np.float32:
            return self.rng.uniform(-1, 1, shape).astype(dtype)
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)

    def size(self, most):
        return int(self.rng.integers(1, most + 1))

    def grid(self, reach, dtype=None):
        """A scale whose codes span about `reach` on each side, and for int8 a zero point."""
        if (dtype := dtype or self.dtype) == np.float32:
            return ()
        scale = float(np.float32(reach * self.rng.uniform(0.7, 1.4) / np.iinfo(dtype).max))
        return scale, int(self.rng.integers(-30, 30)) if dtype == np.int8 else 0

    def weights(self, shape, reach, dtype):
        values = self.values(shape, dtype)
        if dtype == np.float32:
            return constant(values * reach, dtype)
        return constant(np.maximum(values, -np.iinfo(dtype).max), dtype, self.grid(reach, dtype)[0])

    def bias(self, size, *scales):
        if self.dtype == np.float32:
            return self.weights([size], 1, np.float32)
        scale = np.prod(scales)
        codes = np.clip(self.rng.uniform(-1, 1, size) / scale, -(2**30), 2**30)
        return constant(codes, _BIASES[self.dtype], scale)

    def lstm(
        self,
        *variants,
        steps=None,
        batch=None,
        cells=None,
        activation="TANH",
        cell_scale=None,
        gain=None,
        **options,
    ):
        """`variants` are of coupled, peephole, projection, norm, diagonal and hybrid."""
        rng, is_real = self.rng, self.dtype == np.float32
        steps, batch = steps or self.size(4), batch or self.size(3)
        features, cells = self.size(9), cells or self.size(36) + 3 * ("norm" in variants)
        is_square = "projection" not in variants or ("peephole" in variants and not is_real)
        outputs = cells if is_square or "diagonal" in variants else self.size(cells)
        # A large gain saturates the terms of the gates. In floats it would magnify last bits.
        gain = gain or (1 if is_real else rng.choice([1, 4, 30]))
        options = {
            "timeMajor": bool(rng.integers(2)),
            "cellClip": float(rng.choice([0, 10, rng.uniform(0.2, 1.5)])),
            "projClip": float(rng.choice([0, rng.uniform(0.2, 1)])),
            "fusedActivationFunction": getattr(schema.ActivationFunctionType, activation),
        } | options
        outer = (steps, batch) if options["timeMajor"] else (batch, steps)
        x = self.input(self.values((*outer, features), self.dtype), *self.grid(1))
        y = Tensor((*outer, outputs), self.dtype, *self.grid(1))
        narrow = np.float32 if is_real and "hybrid" not in variants else np.int8
        wide = np.float32 if is_real else np.int16
        hidden = self.grid(1) if "projection" in variants else (y.scale, y.zero_point)

        inputs = [x, *[None] * 23]
        for gate in range("coupled" in variants, 4):
            inputs[1 + gate] = self.weights((cells, features), gain / features**0.5, narrow)
            square = (cells,) if "diagonal" in variants else (cells, outputs)
            inputs[5 + gate] = self.weights(square, gain / outputs**0.5, narrow)
            inputs[12 + gate] = self.bias(cells, x.scale, inputs[1 + gate].scale)
            if "peephole" in variants and gate != 2:
                inputs[9 + min(gate, 2)] = self.weights([cells], 1, narrow if is_real else wide)
            if "norm" in variants:
                inputs[20 + gate] = self.weights([cells], 1, wide)
                inputs[12 + gate] = self.bias(cells, inputs[20 + gate].scale, 2**-10)
        if "projection" in variants:
            inputs[16] = self.weights((outputs, cells), 2 / cells**0.5, narrow)
            if rng.integers(2):
                inputs[17] = self.bias(outputs, *hidden[:1], inputs[16].scale, 4)
        cell_scale = None if is_real else cell_scale or 2.0 ** rng.integers(-15, -8)
        inputs[18] = Variable((batch, outputs), self.dtype, y.scale, y.zero_point)
        inputs[19] = Variable((batch, cells), wide, cell_scale)
        if not is_real:
            self.intermediates[y] = [*(self.grid(2 * gain, np.int16) for _ in range(4)), hidden]
        return self.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, **options)

    def svdf(self, stored=np.int16, activation="RELU", has_bias=True, is_hybrid=False, **options):
        """`stored` is the type of an integer layer's state and time weights."""
        batch, features, units, rank, memory = map(self.size, (3, 20, 9, 3, 12))
        narrow = np.int8
        if self.dtype == np.float32:
            stored, narrow = np.float32, np.int8 if is_hybrid else np.float32
        x = self.input(self.values((batch, features), self.dtype), *self.grid(1))
        weights = self.weights((units * rank, features), 2 / features**0.5, narrow)
        taps = self.weights((units * rank, memory), 1, narrow if is_hybrid else stored)
        if taps.dtype == np.int16:
            # As a converter does, so that the sums fit 32 bits.
            taps = constant(taps.data // 64, np.int16, taps.scale * 64)
        state = Variable((batch, units * rank * memory), stored, *self.grid(1.5, stored))
        bias = self.bias(units, state.scale, taps.scale) if has_bias else None
        y = Tensor((batch, units), self.dtype, *self.grid((rank * memory) ** 0.5))
        options |= {"fusedActivationFunction": getattr(schema.ActivationFunctionType, activation)}
        return self.op("SVDF", [x, weights, taps, bias, state], y, rank=rank, **options)

    def stream_on(self, runtime, calls):
        return stream_on(runtime, pack(self.tables()), calls, len(self.outputs))


def stream_on(runtime, data, calls, results=1):
    """The results of each call, on one interpreter."""
    if runtime == "tflite-micro":
        interpreter = micro.Interpreter.from_bytes(data, arena_size=1 << 22)
        give, take = interpreter.set_input, interpreter.get_output
    else:
        kind = (
            litert.OpResolverType.BUILTIN_REF if runtime == "litert" else litert.OpResolverType.AUTO
        )
        interpreter = litert.Interpreter(model_content=data, experimental_op_resolver_type=kind)
        interpreter.allocate_tensors()
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

        def give(argument, number):
            interpreter.set_tensor(inputs[number]["index"], argument)

        def take(number):
            return interpreter.get_tensor(outputs[number]["index"])

    def call(arguments):
        for number, argument in enumerate(arguments):
            give(argument, number)
        interpreter.invoke()
        return [take(number).copy() for number in range(results)]

    return list(map(call, calls))
