"""Quantized ONNX models and their quantizers, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

import quantdialect
from quantdialect import Program

from support import (
    DATA,
    assert_same,
    onnx_model,
    opt,
    opt_command,
    outside,
    run_in_onnx_runtime,
    side_by_side,
)

onnx = pytest.importorskip("onnx")


@pytest.fixture
def saved(tmp_path):
    def save(model, **settings):
        onnx.save(model, tmp_path / "model.onnx", **settings)
        return tmp_path / "model.onnx"

    return save


@pytest.mark.long(engine="iree", fuse=False)
@pytest.mark.parametrize("fuse", [False, True], ids=["unfused", "fused"])
def test_models_give_the_outputs_of_onnx_runtime(fuse, engine):
    paths = sorted(path.with_suffix(".onnx") for path in DATA.glob("onnx/*.npz"))
    module = side_by_side([quantdialect.load(path) for path in paths])
    program = Program(module, engine=engine, fuse=fuse)
    recorded = [np.load(path.with_suffix(".npz")) for path in paths]
    samples = zip(*(data["inputs"] for data in recorded), strict=True)
    outputs = zip(*map(program.run, samples), strict=True)
    for path, data, actual in zip(paths, recorded, outputs, strict=True):
        # Where only the weights are quantized, the order of a float sum shows.
        tolerance = 0 if onnx.load(path).graph.node[-1].op_type == "DequantizeLinear" else 1e-5
        np.testing.assert_allclose(actual, data["outputs"], 0, tolerance, err_msg=path.stem)


@pytest.mark.parametrize(
    "name", ["cnn_int8", "cnn_int16", "mlp_int8", "mlp_int8_pairs", "mlp_uint8"]
)
def test_no_float_is_left_between_the_first_and_last_cast(name):
    outcome = opt_command(DATA / f"onnx/onnx_{name}.onnx", "--fuse-quant-ops=explain")
    with_floats = [
        line.split()[2]
        for line in outcome.out.split("\n")
        if "xf32>" in line and " = " in line[:12]
    ]
    assert (with_floats, outcome.err) == (["quant.qcast", "quant.dcast"], "")
    assert (
        "linalg.generic" in outside("mlir-opt-22", stdin=opt(outcome.out, "--quant-to-arith")).out
    )


def test_stock_xdsl_opt_has_the_frontend():
    path = DATA / "onnx/onnx_cnn_int8.onnx"
    assert opt(outside("xdsl-opt", path).out) == opt_command(path).out


def network(random, batch):
    """The ops of a CNN, none of which needs the size of the batch."""

    def weights(*shape):
        return random.normal(0, 0.3, shape).astype(np.float32)

    window = {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}
    nodes = [
        ("Conv", "x w1 b1", "conv", {"group": 2, **window}),
        ("Relu", "conv", "relu", {}),
        ("Conv", "relu w2", "depthwise", {"group": 6, "auto_pad": "SAME_LOWER"}),
        ("Constant", "", "low", {"value_float": -0.2}),
        ("Clip", "depthwise low", "clip", {}),
        ("MaxPool", "clip", "pool", {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1}),
        ("GlobalAveragePool", "pool", "average", {}),
        ("Mul", "pool average", "gated", {}),
        ("Transpose", "gated", "moved", {"perm": [0, 2, 3, 1]}),
        ("Reshape", "moved shape", "rows", {}),
        ("MatMul", "rows w3", "mixed", {}),
        ("ReduceMean", "mixed axes", "mean", {}),
        ("Add", "mixed mean", "sum", {}),
        ("Flatten", "sum", "flat", {}),
        ("Identity", "flat", "same", {}),
        ("Gemm", "same w4 b4", "logits", {"transB": 1, "alpha": 0.5, "beta": 2.0}),
        ("Softmax", "logits", "y", {}),
    ]
    constants = {"w1": weights(6, 2, 3, 3), "b1": weights(6), "w2": weights(6, 1, 2, 2)}
    constants |= {"shape": [0, -1, 6], "w3": weights(6, 5), "axes": [1]}
    constants |= {"w4": weights(4, 45), "b4": weights(4)}
    return onnx_model(nodes, {"x": (np.float32, [batch, 4, 9, 9])}, ["y"], constants)


@pytest.mark.long(engine="iree")
def test_dynamic_batch_and_external_weights(saved, engine):
    random = np.random.default_rng(0)
    model = network(random, "batch")
    inputs = [random.normal(0, 1, (batch, 4, 9, 9)).astype(np.float32) for batch in (1, 3)]
    expected = [run_in_onnx_runtime(model, {"x": x})[0] for x in inputs]
    path = saved(model, save_as_external_data=True, location="weights.bin", size_threshold=0)
    program = Program(path, engine=engine)
    for x, y in zip(inputs, expected, strict=True):
        np.testing.assert_allclose(program(x), y, rtol=1e-5)
    assert "linalg.generic" in outside("mlir-opt-22", stdin=opt_command(path).out).out
    (path.parent / "weights.bin").unlink()
    assert "the data of tensor 'w1' cannot be read" in opt_command(path).err


@pytest.mark.long(engine="iree", known=True)
@pytest.mark.parametrize("known", [True, False], ids=["constant", "run-time"])
def test_quantizers_give_the_bits_of_onnx_runtime(saved, engine, known):
    random, nodes, inputs, constants, outputs = np.random.default_rng(0), [], {}, {}, []
    for i, (real, code, shape, layout) in enumerate(
        [
            (np.float32, np.uint8, (), {}),
            (np.float32, np.int16, (7,), {"axis": -1}),
            (np.float32, ml_dtypes.int4, (4, 3), {"axis": 1, "block_size": 3}),
            (np.float32, ml_dtypes.uint4, (2, 7), {"axis": 0, "block_size": 2}),
            (np.float32, ml_dtypes.float8_e4m3fn, (4,), {"axis": 0}),
            (np.float16, np.int8, (), {}),
        ]
    ):
        inputs[f"x{i}"] = random.normal(0, 4, (4, 7)).astype(real)
        scales = random.uniform(0.2, 1, shape) * random.choice([-1, 1], shape)
        (constants if known else inputs)[f"s{i}"] = np.asarray(scales, real)
        constants[f"z{i}"] = np.asarray(random.integers(0, 1 if i == 4 else 4, shape)).astype(code)
        nodes.append(("QuantizeLinear", f"x{i} s{i} z{i}", f"q{i}", layout))
        nodes.append(("DequantizeLinear", f"q{i} s{i} z{i}", f"y{i}", layout))
        outputs.append(f"y{i}")
    model = onnx_model(nodes, inputs, outputs, constants, opset=23)
    text = quantdialect.print_module(quantdialect.load(path := saved(model)))
    assert ("quant.quantize" in text) != known
    results = Program(path, engine=engine)(*inputs.values())
    for actual, expected in zip(results, run_in_onnx_runtime(model, inputs), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(("opset", "code"), [(21, 3333), (23, 3332)])
def test_the_division_is_in_the_type_of_the_scale_from_opset_23_on(opset, code, saved):
    x, constants = np.float16([1000]), {"s": np.float16(0.3), "z": np.int16(0)}
    model = onnx_model(
        [("QuantizeLinear", "x s z", "y", {})], {"x": x}, ["y"], constants, opset=opset
    )
    assert Program(saved(model))(x) == code
