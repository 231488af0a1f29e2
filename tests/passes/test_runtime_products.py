"""A product between casts has the bits of the same layer in a .tflite file, or is refused."""

import numpy as np
import pytest
from quantized_graphs import QuantizedGraph
from tflite_models import Model, Tensor, constant

from quantdialect import QuantError, QuantWarning

from support import assert_same

RUNTIMES = ("tflite-micro", "litert")
I8, I16, U8 = np.int8(0), np.int16(0), np.uint8(128)


def dequantized(g, codes, scale, zero):
    return g.node("DequantizeLinear", codes, np.float32(scale), zero)


def layer(kind, x=I8, w=I8, y=I8, factor=None, has_weights=True):
    """`x`, `w` and `y` are zero points."""
    g, shape = QuantizedGraph(), (1, 2, 2, 2) if kind == "Conv" else (2, 2)
    image, weights = g.input(np.ones(shape, x.dtype)), np.ones(shape, w.dtype)
    weights = dequantized(g, weights if has_weights else g.input(weights), 0.25, w)
    sums = g.node(kind, dequantized(g, image, 0.5, x), weights)
    sums = sums if factor is None else g.node("Mul", sums, np.float32(factor))
    g.output("QuantizeLinear", sums, np.float32(0.3), y)
    return g


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_factor_is_rounded_into_the_scales_of_the_weights(runtime, tmp_path):
    """Rounded to f32, a product just under 1/2 becomes 1/2, at which odd sums are ties."""
    x, weights = np.arange(-128, 128).astype(np.int8)[:, None], np.ones((1, 1), np.int8)
    scale, factor = np.float32(1 + 2**-13), np.float32(0.5 - 2**-14)
    g, model = QuantizedGraph(), Model()
    sums = g.node("MatMul", dequantized(g, g.input(x), 1, I8), dequantized(g, weights, scale, I8))
    g.output("QuantizeLinear", g.node("Mul", sums, factor), np.float32(1), I8)
    operands = [model.input(x, 1, 0), constant(weights, np.int8, scale * factor), None]
    model.op("FULLY_CONNECTED", operands, Tensor(x.shape, np.int8, 1, 0))
    assert_same(g.run(tmp_path, runtime=runtime)[0], model.run_on(runtime)[0])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_factor_of_scores_is_rounded_into_the_scale_of_the_keys(runtime, tmp_path):
    x, keys = np.arange(-128, 128).astype(np.int8)[:, None], np.int8([[1, -3]])
    scale, factor = np.float32(1 + 2**-13), np.float32(0.5 - 2**-14)
    g, model = QuantizedGraph(), Model()
    factors = dequantized(g, g.input(x), 1, I8), dequantized(g, g.input(keys), scale, I8)
    g.output("QuantizeLinear", g.node("Mul", g.node("MatMul", *factors), factor), np.float32(1), I8)
    operands = [model.input(x, 1, 0), model.input(keys, scale * factor, 0)]
    model.op("BATCH_MATMUL", operands, Tensor((256, 2), np.int8, 1, 0))
    assert_same(g.run(tmp_path, runtime=runtime)[0], model.run_on(runtime)[0])


NO_KERNEL = {
    "scaled keys": (layer("MatMul", factor=[0.3, 2], has_weights=False), "scales a product"),
    "scaled rows": (layer("MatMul", factor=[[0.3], [2]]), "scales a product"),
    "wider sum": (layer("Add", y=I16), "one width"),
    "unlike factors": (layer("Mul", I16, I8, I16), "one width"),
    "wider result": (layer("Conv", y=I16), "8 by 8 bits that gives 16"),
    "narrower result": (layer("MatMul", x=I16), "16 by 8 bits that gives 8"),
    "wide weights": (layer("Conv", I16, I16, I16), "16 by 16 bits"),
    "wide zero point": (layer("Conv", x=np.int16(3), y=I16), "zero points of 0"),
    "zero point in 16x8": (layer("MatMul", I16, np.int8(3), I16), "symmetric weights"),
}


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("case", NO_KERNEL)
def test_a_product_with_no_kernel_is_refused_or_listed(case, runtime, tmp_path):
    g, cause = NO_KERNEL[case]
    with pytest.raises(QuantError, match=cause):
        g.run(tmp_path, runtime=runtime)
    with pytest.warns(QuantWarning, match=cause):
        (result,) = g.run(tmp_path, runtime=runtime, approximate=True)
    np.testing.assert_allclose(result, g.run(tmp_path)[0], atol=1)


def test_only_litert_convolves_with_asymmetric_weights(tmp_path):
    g = layer("Conv", U8, np.uint8(2), U8)
    assert_same(g.run(tmp_path, runtime="litert"), g.run(tmp_path))
    with pytest.raises(QuantError, match="symmetric weights"):
        g.run(tmp_path, runtime="tflite-micro")
