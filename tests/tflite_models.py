"""Writing small .tflite files, and running them on TFLite Micro and LiteRT."""

from dataclasses import dataclass, field

import numpy as np
import pytest

flatbuffers = pytest.importorskip("flatbuffers")
schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
litert = pytest.importorskip("ai_edge_litert.interpreter")
micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")

_OPTIONS = {
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "BATCH_MATMUL": "BatchMatMul",
    "AVERAGE_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "L2_POOL_2D": "Pool2D",
    "L2_NORMALIZATION": "L2Norm",
    **dict.fromkeys(
        ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL", "REDUCE_ANY"), "Reducer"
    ),
}


@dataclass(eq=False)
class Tensor:
    shape: tuple
    dtype: type
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    data: np.ndarray = None
    name: str = None
    signature: tuple = None
    is_int4: bool = False


def constant(values, dtype=np.int32, *quantization, **more):
    data = np.asarray(values, dtype)
    return Tensor(data.shape, dtype, *quantization, data=data, **more)


@dataclass
class Model:
    """Every tensor that no op makes is an input, and every one that no op reads is an output."""

    ops: list = field(default_factory=list)
    feeds: dict = field(default_factory=dict)

    def input(self, values, *quantization, **more):
        tensor = Tensor(values.shape, values.dtype.type, *quantization, **more)
        self.feeds[tensor] = values
        return tensor

    def op(self, kind, inputs, outputs, **options):
        self.ops.append(
            (kind, inputs, outputs if isinstance(outputs, list) else [outputs], options)
        )
        return outputs

    @property
    def outputs(self):
        read = {tensor for _, inputs, _, _ in self.ops for tensor in inputs}
        return [tensor for _, _, made, _ in self.ops for tensor in made if tensor not in read]

    @property
    def arguments(self):
        return list(self.feeds.values())

    def tables(self):
        """The file as the schema's objects, for a test to damage before `pack`."""
        model, graph = schema.ModelT(), schema.SubGraphT()
        model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
        used = [tensor for _, inputs, outputs, _ in self.ops for tensor in (*inputs, *outputs)]
        tensors = list(dict.fromkeys(tensor for tensor in [*self.feeds, *used] if tensor))
        numbers = {None: -1} | {tensor: number for number, tensor in enumerate(tensors)}
        kinds = list(dict.fromkeys(kind for kind, *_ in self.ops))
        model.operatorCodes = [_operator_code(kind) for kind in kinds]
        graph.tensors = [_tensor(tensor, numbers[tensor], model.buffers) for tensor in tensors]
        graph.inputs = [numbers[tensor] for tensor in self.feeds]
        graph.outputs = [numbers[tensor] for tensor in self.outputs]
        graph.operators = []
        for kind, inputs, outputs, options in self.ops:
            op = schema.OperatorT()
            op.opcodeIndex = kinds.index(kind)
            op.inputs, op.outputs = ([numbers[t] for t in side] for side in (inputs, outputs))
            name = _OPTIONS.get(kind, kind.title().replace("_", "")) + "Options"
            if hasattr(schema, name):
                op.builtinOptionsType = getattr(schema.BuiltinOptions, name)
                op.builtinOptions = getattr(schema, f"{name}T")(**options)
            graph.operators.append(op)
        return model

    def save(self, path):
        path.write_bytes(pack(self.tables()))
        return path

    def run_on(self, runtime, arguments=None):
        return run_on(runtime, pack(self.tables()), arguments or self.arguments, len(self.outputs))


def pack(tables):
    builder = flatbuffers.Builder()
    builder.Finish(tables.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run_on(runtime, data, arguments, results=1):
    if runtime == "tflite-micro":
        interpreter = micro.Interpreter.from_bytes(data, arena_size=1 << 24)
        for number, argument in enumerate(arguments):
            interpreter.set_input(argument, number)
        interpreter.invoke()
        return [interpreter.get_output(number).copy() for number in range(results)]
    kernels = litert.OpResolverType["AUTO" if runtime == "xnnpack" else "BUILTIN_REF"]
    interpreter = litert.Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    inputs = [details["index"] for details in interpreter.get_input_details()]
    for index, argument in zip(inputs, arguments, strict=True):
        interpreter.resize_tensor_input(index, argument.shape)
    interpreter.allocate_tensors()
    for index, argument in zip(inputs, arguments, strict=True):
        interpreter.set_tensor(index, argument)
    interpreter.invoke()
    return [interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()]


def _operator_code(kind):
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    code.version = 2 if kind == "BROADCAST_TO" else 1
    if code.builtinCode == schema.BuiltinOperator.CUSTOM:
        code.customCode = kind
    return code


def _tensor(tensor, number, buffers):
    table = schema.TensorT()
    table.name, table.shape = tensor.name or f"t{number}", list(tensor.shape)
    table.shapeSignature = tensor.signature
    type_name = "INT4" if tensor.is_int4 else np.dtype(tensor.dtype).name.upper()
    table.type = getattr(schema.TensorType, type_name)
    if tensor.scale is not None:
        scales = np.atleast_1d(np.float32(tensor.scale))
        zero_points = np.broadcast_to(tensor.zero_point, scales.shape).astype(np.int64)
        table.quantization = schema.QuantizationParametersT(
            scale=scales, zeroPoint=zero_points, quantizedDimension=tensor.axis
        )
    if tensor.data is not None:
        raw = np.frombuffer(tensor.data.tobytes(), np.uint8)
        if tensor.is_int4:
            nibbles = np.append(raw & 15, np.zeros(raw.size % 2, np.uint8))
            raw = nibbles[::2] | nibbles[1::2] << 4
        table.buffer = len(buffers)
        buffers.append(schema.BufferT(data=raw))
    return table
