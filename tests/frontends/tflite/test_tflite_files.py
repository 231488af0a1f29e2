"""Whole files: real ones, odd ones and damaged ones."""

import tracemalloc
import warnings

import numpy as np
import pytest
from tflite_cases import FAMILIES, Cases
from tflite_models import Tensor, constant, pack, run_on, schema

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.builder.shapes import shape_of

from effort import ROUNDS
from support import DATA, opt, opt_command, outside, run_command

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model

FUZZ_ROUNDS = 300 * ROUNDS
MOBILE, UNET = DATA / "tflite" / "mobile_floatio.tflite", DATA / "tflite" / "unet_int8.tflite"


def one(family, dtype=np.int8, seed=0):
    model = Cases(seed, dtype)
    FAMILIES[family](model)
    return model


def error_of(tables, **options):
    with pytest.raises(QuantError) as caught:
        import_model(pack(tables), **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def inputs_for(path, count):
    (type,) = Program(path).argument_types
    dtype = np.float32 if path == MOBILE else np.int8
    return Cases(0, dtype).values([count, *shape_of(type)])


@pytest.mark.long(engine="iree", runtime="litert")
@pytest.mark.parametrize(("path", "runtime"), [(MOBILE, "tflite-micro"), (UNET, "litert")])
def test_a_converters_model_gives_the_runtimes_bits(path, runtime, engine):
    program = Program(path, runtime=runtime, engine=engine)
    for x in inputs_for(path, 3):
        (expected,) = run_on(runtime, path.read_bytes(), [x])
        assert len(np.unique(expected)) > 3
        np.testing.assert_array_equal(program(x), expected, strict=True)


@pytest.mark.parametrize("runtime", ["tflite-micro", "litert"])
def test_what_a_file_does_in_floats_is_not_fused(runtime, tmp_path):
    model = Cases(0, np.int8)
    real = model.op(
        "DEQUANTIZE", [model.input(model.every_code(), 0.25, 3)], Tensor([256], np.float32)
    )
    total = model.op("ADD", [real, real], Tensor([256], np.float32))
    for value in (real, total):
        model.op("QUANTIZE", [value], model.result([256], 1.0, -5))
    program = Program(model.save(tmp_path / "m.tflite"), runtime=runtime)
    np.testing.assert_array_equal(program.run(model.arguments), model.run_on(runtime))


def test_the_text_keeps_types_names_and_bits():
    text = opt_command(UNET, "--mlir-print-debuginfo").out
    assert 'runtime = "tflite-micro"' in text
    assert "!quant.uniform<i8:f32:0, {" in text
    graph = schema.ModelT.InitFromPackedBuf(UNET.read_bytes(), 0).subgraphs[0]
    for operator in graph.operators:
        assert f'loc("{graph.tensors[operator.outputs[0]].name.decode()}")' in text
    (x,) = inputs_for(UNET, 1)
    (expected,) = run_on("tflite-micro", UNET.read_bytes(), [x])
    np.testing.assert_array_equal(Program(quantdialect.parse(text))(x), expected)
    assert 'runtime = "tflite-micro"' not in opt_command(UNET, "--runtime", "litert").out


def test_stock_xdsl_opt_lowers_a_file_to_what_mlir_reads():
    lowered = outside("xdsl-opt", UNET, "-p", "quant-to-arith").out
    assert "linalg.generic" in lowered
    assert "qnn." not in lowered
    outside("mlir-opt-22", stdin=opt(lowered))


@pytest.mark.parametrize("path", [MOBILE, UNET])
def test_shape_changes_the_batch(path, tmp_path):
    samples = inputs_for(path, 3)
    expected = np.concatenate([run_on("tflite-micro", path.read_bytes(), [x])[0] for x in samples])
    np.savez(tmp_path / "d.npz", inputs=(batch := np.concatenate(samples)), outputs=expected)
    shape = f"{Program(path).input_names[0]}={'x'.join(map(str, batch.shape))}"
    files = ["--input", tmp_path / "d.npz", "--expect", tmp_path / "d.npz"]
    assert run_command(path, "--shape", shape, *files).code == 0


def test_constants_that_hold_the_batch_follow_it():
    model = Cases(0, np.int8)
    x = model.random([1, 4, 6], 0.1, 0)
    x.name = "x"
    part = model.op(
        "SLICE", [x, constant([0, 1, 0]), constant([1, 2, 6])], model.moved([1, 2, 6], x)
    )
    model.op("RESHAPE", [part, constant([1, 12])], model.moved([1, 12], x))
    batch = model.values([5, 4, 6])
    module = import_model(pack(model.tables()), shapes={"x": batch.shape})
    np.testing.assert_array_equal(Program(module)(batch), batch[:, 1:3].reshape(5, 12))
    assert "cannot have the shape [1, 5, 6]" in error_of(model.tables(), shapes={"x": [1, 5, 6]})


def test_a_batch_that_is_no_longer_first_is_not_guessed():
    model = Cases(0, np.int8)
    x = model.random([1, 4, 6], 0.1, 0)
    turned = model.op("TRANSPOSE", [x, constant([1, 0, 2])], model.moved([4, 1, 6], x))
    model.op("RESHAPE", [turned, constant([1, 24])], model.moved([1, 24], x))
    assert "cannot become [1, 24]" in error_of(model.tables(), shapes={"t0": [2, 4, 6]})


def test_a_flatten_that_keras_computes_from_a_dynamic_batch():
    model = Cases(0, np.int8)
    x = model.input(model.values([1, 2, 3]), 0.1, 0, signature=[-1, 2, 3])
    sizes = model.op("SHAPE", [x], Tensor([3], np.int32), outType=2)
    bounds = constant([0]), constant([1]), constant([1])
    batch = model.op("STRIDED_SLICE", [sizes, *bounds], Tensor([], np.int32), shrinkAxisMask=1)
    shape = model.op("PACK", [batch, constant(6)], Tensor([2], np.int32), valuesCount=2)
    model.op("RESHAPE", [x, shape], Tensor([1, 6], np.int8, 0.1, signature=[-1, 6]))
    values = model.values([4, 2, 3])
    module = import_model(pack(model.tables()), shapes={"t0": values.shape})
    np.testing.assert_array_equal(Program(module)(values), model.run_on("litert", [values])[0])


def test_an_input_may_go_by_its_place():
    model = Cases(0, np.int8)
    model.op("RELU", [model.random([1, 4])], model.result([1, 4]))
    values = model.values([3, 4])
    module = import_model(pack(model.tables()), runtime="litert", shapes={"arg0": [3, 4]})
    np.testing.assert_array_equal(Program(module)(values), model.run_on("litert", [values])[0])


def test_old_files_are_ordinary_files():
    model = Cases(1, np.int8)
    x, weights = model.random([1, 5, 5, 4]), model.weights([1, 3, 3, 4], 3, True)
    weights.scale = np.float32([0.002, 0.004, 0.003, 0.005])
    bias = model.bias(x, weights, 4)
    options = {"strideH": 1, "strideW": 1, "depthMultiplier": 1}
    model.op("DEPTHWISE_CONV_2D", [x, weights, bias], model.result(x.shape), **options)
    expected = model.run_on("tflite-micro")
    bias.axis = 3
    tables = model.tables()
    # They have only the older field for an op's code, and may lack names and shapes.
    tables.operatorCodes[0].builtinCode = 0
    tables.subgraphs[0].tensors[-1].shape = None
    for tensor in tables.subgraphs[0].tensors:
        tensor.name = None
    program = Program(import_model(pack(tables)))
    assert program.input_names == ("input0",)
    np.testing.assert_array_equal(program.run(model.arguments), expected)


def test_weights_after_the_flatbuffer_and_only_the_newer_op_code():
    model = one("conv")
    tables, tail = model.tables(), b""
    tables.operatorCodes[0].deprecatedBuiltinCode = 0
    for buffer in tables.buffers[1:]:
        buffer.offset, buffer.size = 4096 + len(tail), buffer.data.size
        tail, buffer.data = tail + buffer.data.tobytes(), None
    program = Program(import_model(pack(tables).ljust(4096, b"\0") + tail))
    np.testing.assert_array_equal(program.run(model.arguments), model.run_on("tflite-micro"))


def test_one_error_lists_each_unsupported_op(tmp_path):
    model = Cases(0, np.float32)
    x = model.random([2])
    for number, kind in enumerate(["RFFT2D", "LSTM", "RFFT2D", "UNIQUE"]):
        model.op(kind, [x], Tensor([2], np.float32, name=f"n{number}"))
    outcome = opt_command(model.save(tmp_path / "m.tflite"))
    assert outcome.code == 1
    assert outcome.err.endswith(
        "m.tflite: error: the model has ops that are not supported:\n"
        "  RFFT2D: 2 nodes, such as 'n0'\n  LSTM: 1 node, 'n1'\n  UNIQUE: 1 node, 'n3'\n"
    )


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("model", "version", 4, "schema version is 4, not 3"),
        ("model", "subgraphs", [], "it has no graph"),
        ("op", "opcodeIndex", 7, "names op code 7 of 1"),
        ("op", "inputs", [0, 9], "names tensor 9 of 4"),
        ("op", "inputs", [0], "CONV_2D ('t3') cannot be imported: its input 1 is missing"),
        ("op", "inputs", [3, 1], "tensor 't3' is read before anything writes it"),
        ("options", "strideH", 0, "strides and dilations must be static and positive"),
        ("options", "padding", 5, "its padding is number 5, not SAME or VALID"),
        ("options", "fusedActivationFunction", 4, "neither runtime fuses the activation TANH"),
        ("filter", "buffer", 9, "tensor 't1' names buffer 9 of 3"),
        ("filter", "shape", [99, 3, 3, 9], "bytes, but INT8 [99, 3, 3, 9] needs 8019"),
        ("filter", "shape", [2**20, 2**20], "at most 2^31 elements"),
        ("filter", "type", 5, "tensor 't1' has type STRING, which is not supported"),
        ("filter", "isVariable", True, "tensor 't1' is a variable"),
        ("filter", "sparsity", schema.SparsityParametersT(), "tensor 't1' is sparse"),
        ("filter", "quantization", None, "it needs factors of a quantized type"),
        ("result", "shape", [1, 1, 1, 777], "but the file declares [1, 1, 1, 777]"),
    ],
)
def test_a_bad_field_is_named(part, field, value, message):
    tables = one("conv").tables()
    (op,), tensors = tables.subgraphs[0].operators, tables.subgraphs[0].tensors
    parts = {"model": tables, "op": op, "options": op.builtinOptions}
    setattr((parts | {"filter": tensors[1], "result": tensors[3]})[part], field, value)
    assert message in error_of(tables)


def test_what_no_runtime_has_is_refused():
    assert "does not run TFLite models" in error_of(one("add").tables(), runtime="onnxruntime")
    model = Cases(0, np.int8)
    inputs = [model.random([1, 2]), constant(np.ones([2, 3]), np.int8, [1, 2, 3], 0, 1)]
    model.op("BATCH_MATMUL", inputs, model.result([1, 3]))
    assert "a scale for each channel, which both runtimes misread" in error_of(model.tables())
    with pytest.raises(QuantError, match="nor LiteRT has a hard swish for 16 bits"):
        Program(import_model(pack(one("hard_swish", np.int16).tables())))


def test_every_truncation_is_an_error():
    data = UNET.read_bytes()
    for length in [*range(0, len(data), 97), *range(len(data) - 12, len(data))]:
        with pytest.raises(QuantError, match=r"not a TFLite model|truncated|corrupt"):
            import_model(data[:length])


def test_one_vector_named_many_times_is_refused_in_little_memory():
    flatbuffers = pytest.importorskip("flatbuffers")
    tables = one("add").tables()
    tensor = tables.subgraphs[0].tensors[0]
    tensor.name = "x" * 50_000
    builder = flatbuffers.Builder()
    offset = tensor.Pack(builder)
    tensor.Pack = lambda _: offset
    tables.subgraphs[0].tensors = [tensor] * 20_000
    builder.Finish(tables.Pack(builder), b"TFL3")
    tracemalloc.start()
    with pytest.raises(QuantError, match="more than 32 times its own size"):
        import_model(bytes(builder.Output()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e7


def survives(data):
    """Whether the file lowers. If it does not, the error must be ours, and one line."""
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", quantdialect.QuantWarning)
        try:
            Program(import_model(data))
        except QuantError as error:
            message = str(error)
        else:
            return True
    assert "\n" not in message
    return False


def test_damaged_bytes():
    rng, outcomes = np.random.default_rng(0), []
    seeds = [pack(one(family).tables()) for family in FAMILIES]
    for _ in range(FUZZ_ROUNDS):
        data = np.frombuffer(seeds[rng.integers(len(seeds))], np.uint8).copy()
        places = rng.integers(8, data.size, rng.integers(1, 4))
        data[places] = rng.choice([0, 1, 2, 4, 127, 128, 255, rng.integers(256)], places.size)
        outcomes.append(survives(data.tobytes()))
    assert 0.1 < np.mean(outcomes) < 0.9


def test_damaged_fields():
    """These files are well formed, so the damage reaches the converters."""
    outcomes = []
    for seed in range(FUZZ_ROUNDS):
        dtype = [np.int8, np.int16, np.uint8, np.float32][seed % 4]
        model = one(list(FAMILIES)[seed % len(FAMILIES)], dtype, seed)
        tables = model.tables()
        for _ in range(model.pick(1, 1, 2)):
            damage(model, tables)
        outcomes.append(survives(pack(tables)))
    assert 0.1 < np.mean(outcomes) < 0.9


def damage(m, tables):
    graph, number = tables.subgraphs[0], m.pick(0, 1, -1, 2, 3, 7, -9, 2**15, 2**24, 2**31 - 1)
    tensor, op = m.pick(*graph.tensors), m.pick(*graph.operators)
    match m.pick("shape", "size", "type", "scale", "zero point", "option", "wire", "kind", "data"):
        case "shape":
            tensor.shape = m.sizes(m.pick(0, 1, 2, 4, 5), 0, 4)
        case "size" if tensor.shape:
            tensor.shape[m.rng.integers(len(tensor.shape))] = number
        case "type":
            tensor.type = m.pick(0, 1, 2, 3, 4, 6, 7, 9, 17)
        case "scale":
            scales = [m.pick(0, -1, np.nan, np.inf, 1e-44, 1e-20, 3e38, 0.5)] * m.pick(0, 1, 1, 2)
            tensor.quantization = schema.QuantizationParametersT(scale=scales)
            tensor.quantization.quantizedDimension = m.pick(0, 1, -1, 9)
        case "zero point" if tensor.quantization:
            tensor.quantization.zeroPoint = [m.pick(number, 2**62, -(2**63))]
        case "option" if op.builtinOptions and vars(op.builtinOptions):
            name, old = m.pick(*vars(op.builtinOptions).items())
            if isinstance(old, float):
                setattr(op.builtinOptions, name, m.pick(0.0, -1.0, np.nan, np.inf, 1e30))
            elif isinstance(old, int):
                is_small = isinstance(old, bool) or name.endswith(
                    ("g", "Function", "Type", "Format")
                )
                setattr(op.builtinOptions, name, m.pick(False, True) if is_small else number)
        case "wire":
            choices = range(-1, len(graph.tensors))
            wires = [m.pick(*choices) for _ in range(m.pick(0, 1, 2, 3, 4))]
            setattr(op, m.pick("inputs", "inputs", "outputs"), wires)
        case "kind":
            other = one(m.pick(*FAMILIES)).tables()
            tables.operatorCodes[op.opcodeIndex] = other.operatorCodes[0]
        case _ if tensor.buffer and tensor.type == schema.TensorType.INT32:
            values = tables.buffers[tensor.buffer].data.copy()
            values[: values.size // 4 * 4].view(np.int32)[m.rng.integers(values.size // 4 or 1) :][
                :1
            ] = number
            tables.buffers[tensor.buffer].data = values
