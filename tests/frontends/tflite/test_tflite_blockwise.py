"""Four-bit weights with a scale for each block."""

import numpy as np
import pytest
from tflite_cases import Cases
from tflite_models import Tensor, constant, litert, pack, run_on
from tflite_moves import assert_results, outcomes, with_blocks

from quantdialect import QuantError, QuantWarning, print_module

from support import opt

import_model = pytest.importorskip("quantdialect.frontends.tflite").import_model


def weights(m, rows, length, size, is_positive=True):
    codes = m.rng.integers(-8, 8, [rows, length])
    tensor = constant(codes, np.int8, name=f"w{len(m.ops)}", is_int4=True)
    scales = m.rng.uniform(0.01 if is_positive else -0.05, 0.05, [rows, length // size])
    scales[0, 0] *= is_positive
    tensor.blocks = size, constant(scales, np.float16)
    return tensor


def layers():
    m = Cases(0, np.float32)
    bias = constant(m.values([8]), np.float32)
    inputs = [m.random([2, 3, 128]), weights(m, 8, 128, 32), bias]
    m.op("FULLY_CONNECTED", inputs, m.result([2, 3, 8]), keepNumDims=True)
    inputs = [m.random([1, 2, 64]), weights(m, 5, 64, 64, is_positive=False), None]
    m.op("FULLY_CONNECTED", inputs, m.result([2, 5]))
    return m


def optimized(tables, arguments):
    kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runtime = litert.Interpreter(model_content=pack(tables), experimental_op_resolver_type=kernels)
    runtime.allocate_tensors()
    for details, argument in zip(runtime.get_input_details(), arguments, strict=True):
        runtime.set_tensor(details["index"], argument)
    runtime.invoke()
    return [runtime.get_tensor(details["index"]) for details in runtime.get_output_details()]


@pytest.mark.parametrize("engine", ["numpy", "c", pytest.param("iree", marks=pytest.mark.long)])
def test_a_layer_agrees_with_literts_optimized_kernel(engine):
    tables = with_blocks(m := layers(), m.tables())
    with pytest.warns(QuantWarning, match="blockwise FULLY_CONNECTED"):
        (results,) = outcomes(tables, [m.arguments], None, engine)
    assert_results(results, optimized(tables, m.arguments), 1e-5)


@pytest.mark.parametrize("runtime", ["tflite-micro", "litert"])
def test_a_runtime_without_such_a_layer_is_refused(runtime):
    tables = with_blocks(m := layers(), m.tables())
    with pytest.raises(RuntimeError):
        run_on(runtime, pack(tables), m.arguments)
    with pytest.raises(QuantError, match="has no blockwise FULLY_CONNECTED"):
        outcomes(tables, [], runtime)


def test_xnnpack_refuses_them_as_a_hybrid_layer():
    with pytest.raises(QuantError, match="its hybrid FULLY_CONNECTED is not reproduced"):
        outcomes(with_blocks(m := layers(), m.tables()), [], "xnnpack")


def test_the_weights_have_a_sub_channel_type_and_stay_packed():
    text = print_module(
        import_model(pack(with_blocks(m := layers(), m.tables())), runtime="litert")
    )
    assert "!quant.uniform<i4:f32:{0:1, 1:32}" in text
    lowered = opt(text, "--quant-to-arith")
    assert "tensor<8x4x16xi8>" in lowered
    assert "tensor<8x128xf32>" not in lowered
    assert "tensor<5x64xf32>" not in lowered


@pytest.mark.parametrize("engine", ["numpy", "c", pytest.param("iree", marks=pytest.mark.long)])
def test_a_table_of_embeddings(engine):
    m = Cases(0, np.float32)
    for size, is_positive in [(32, True), (16, False), (2, True)]:
        inputs = [m.input(np.int32([4, 0, 2])), weights(m, 5, 64, size, is_positive)]
        m.op("EMBEDDING_LOOKUP", inputs, m.result([3, 64]))
    m.op("EMBEDDING_LOOKUP", inputs, Tensor([3, 64], np.float16))
    tables = with_blocks(m, m.tables())
    expected = run_on("litert", pack(tables), m.arguments)
    assert_results(*outcomes(tables, [m.arguments], "litert", engine), expected)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("blockSize", 0, r"its blocks \[1, 0\] must split rows of 128"),
        ("blockSize", 48, "must split rows"),
        ("blockSize", 64, "must be 16 constant FLOAT16 numbers"),
        ("blockShape", [2, 16], "must split rows"),
        ("scales", 99, "names tensor 99"),
        ("scales", 0, "must be 32 constant FLOAT16 numbers"),
        ("zeroPoints", 3, "its zero points must be 0"),
    ],
)
def test_blocks_that_do_not_fit(field, value, message):
    tables = with_blocks(m := layers(), m.tables())
    setattr(tables.subgraphs[0].tensors[2].quantization.details, field, value)
    with pytest.raises(QuantError, match=message):
        import_model(pack(tables))


def test_no_other_op_takes_them():
    m = Cases(0, np.float32)
    m.op("DEQUANTIZE", [weights(m, 4, 32, 32)], m.result([4, 32]))
    with pytest.raises(QuantError, match="tensor 'w0' has blockwise scales in this place"):
        import_model(pack(with_blocks(m, m.tables())))
