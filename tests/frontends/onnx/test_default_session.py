"""With `runtime="onnxruntime"`, a QDQ model has the bits of a default session, or is refused."""

import ml_dtypes
import numpy as np
import pytest
from quantized_graphs import QuantizedGraph, onnx, onnxruntime

import quantdialect
from quantdialect.passes import IntegerIoPass, SimplifyQuantCastsPass

from effort import ROUNDS
from support import DATA, assert_same

U8, I8, ZERO = np.uint8(120), np.int8(-20), np.uint8(0)
STEP = np.float32(0.1) * np.float32(0.004)


class Graph(QuantizedGraph):
    """Its weights are small, so that no sum saturates on a processor without VNNI."""

    def __init__(self, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def floats(self, *shape, spread=1):
        return self.random.normal(0, spread, shape).astype(np.float32)

    def real(self, *shape):
        return self.input(self.floats(*shape, spread=3))

    def pair(self, x, scale=0.2, zero=U8):
        grid = np.float32(scale), zero
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def image(self, zero=U8, scale=0.1):
        return self.pair(self.real(1, 8, 12, 12), scale, zero)

    def matrix(self, zero=U8, shape=(24, 64)):
        return self.pair(self.real(*shape), 0.1, zero)

    def weights(self, *shape, dtype=np.int8, scale=0.004, zero=0, **attributes):
        high = min(60, ml_dtypes.iinfo(dtype).max)
        codes = self.random.integers(max(-high, ml_dtypes.iinfo(dtype).min), high, shape)
        scale = np.float32(scale)
        grid = scale, np.full(scale.shape, zero).astype(dtype)
        return self.node("DequantizeLinear", codes.astype(dtype), *grid, **attributes)

    def bias(self, scale=STEP, zero=0):
        codes = self.random.integers(-3000, 3000, 16).astype(np.int32)
        return self.node("DequantizeLinear", codes, np.float32(scale), np.int32(zero))

    def conv(self, x, *bias):
        return self.node("Conv", x, self.weights(16, 8, 3, 3), *bias)

    def product(self, kind, x, *bias, **attributes):
        return self.node(kind, x, self.weights(64, 16), *bias, **attributes)

    def flat(self, x):
        return self.node("Reshape", x, np.array([24, -1]))

    def pool(self, x, **attributes):
        return self.node("AveragePool", x, **{"kernel_shape": [2, 2], **attributes})

    def low_codes(self, *shape):
        """Under 128, so that weights of the whole int8 range cannot saturate either."""
        return self.pair(self.input(self.floats(*shape).clip(-3, 3)), 0.05, np.uint8(60))


def shared(g, make, x, zero=I8):
    """`x` gets a second reader."""
    return g.pair(make(x), 0.2, zero), g.node("Neg", x)


def twin_quantizers(g):
    total, zero = g.node("Add", g.image(), g.image(scale=0.3)), g.node("Identity", U8)
    return g.pair(total, 0.2, zero), g.pair(total, 0.2, zero)


def int8_codes(g, kind, *others):
    codes = g.input(g.random.integers(-128, 128, (24, 64)).astype(np.int8))
    x = g.node("DequantizeLinear", codes, np.float32(0.1), I8)
    return g.node("QuantizeLinear", g.node(kind, x, *others), np.float32(0.2), I8)


def halves(g):
    return g.node("QuantizeLinear", g.input(g.floats(4096).astype(np.float16)), np.float16(0.0117))


CEIL = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1}
COLUMNS = np.arange(1, 17) / 2000
PADS = np.array([0, 0, 1, 1] * 2)

EXACT = {
    # Signedness, readers and kinds of node decide between a kernel and floats.
    "uint8 add": lambda g: g.pair(g.node("Add", g.image(), g.image(scale=0.3))),
    "int8 add": lambda g: g.pair(g.node("Add", g.image(I8), g.image(I8, 0.3)), 0.2, I8),
    "int8 and uint8 add": lambda g: g.pair(g.node("Add", g.image(I8), g.image(U8, 0.3))),
    "int8 mul": lambda g: g.pair(g.node("Mul", g.image(I8), g.image(I8, 0.3)), 0.06, I8),
    "int8 square": lambda g: g.pair(g.node("Mul", x := g.image(I8), x), 0.02, I8),
    "int8 add of a constant": lambda g: g.pair(
        g.node("Add", g.image(I8), g.weights(12, scale=0.3)), 0.2, I8
    ),
    "shared int8 add": lambda g: shared(
        g, lambda x: g.node("Add", x, g.image(I8, 0.3)), g.image(I8)
    ),
    "int8 add that stays int8": lambda g: int8_codes(g, "Add", g.weights(64, scale=0.3)),
    "sum": lambda g: g.pair(g.node("Sum", g.image(), g.image(scale=0.3))),
    "mean of three": lambda g: g.pair(g.node("Mean", g.image(), g.image(), g.image()), 0.2 / 3),
    "sub": lambda g: g.pair(g.node("Sub", g.image(), g.image(scale=0.3))),
    "add of a negation": lambda g: g.pair(
        g.node("Add", g.image(), g.node("Neg", g.image(U8, 0.3)))
    ),
    "add with two readers": lambda g: shared(g, lambda x: x, g.node("Add", g.image(), g.image())),
    "add with twin quantizers": twin_quantizers,
    "16-bit add": lambda g: g.pair(
        g.node("Add", g.image(np.int16(3)), g.image(np.int16(-9), 0.3)), 0.2, np.int16(1)
    ),
    "add and a relu that stays": lambda g: g.pair(
        g.node("Relu", g.node("Add", g.image(), g.image(scale=0.3)))
    ),
    "add and a relu that goes": lambda g: g.pair(
        g.node("Relu", g.node("Add", g.image(), g.image(scale=0.3))), 0.2, ZERO
    ),
    "add and a reshape": lambda g: g.pair(
        g.flat(g.node("Add", g.image(I8), g.image(I8, 0.3))), 0.2, I8
    ),
    "add and a flatten": lambda g: g.pair(
        g.node("Flatten", g.node("Add", g.image(), g.image(scale=0.3)))
    ),
    "add of moves": lambda g: g.pair(g.node("Add", g.flat(g.image(I8)), g.flat(g.image(I8, 0.3)))),
    "int8 swish": lambda g: g.pair(
        g.node("Mul", x := g.image(I8), g.pair(g.node("Sigmoid", x), 1 / 255, np.int8(-128))),
        0.05,
        I8,
    ),
    "int8 softmax": lambda g: g.pair(g.node("Softmax", g.matrix(I8)), 1 / 256, np.int8(-128)),
    "hard swish": lambda g: g.pair(
        g.node("HardSwish", g.pair(g.pool(g.image(I8)), 0.1, I8)), 0.05, I8
    ),
    "int8 pool": lambda g: g.pair(g.pool(g.image(I8)), 0.1, I8),
    "int8 global pool": lambda g: g.pair(g.node("GlobalAveragePool", g.image(I8)), 0.01, U8),
    "ceil pool": lambda g: g.pair(g.pool(g.image(), **CEIL), 0.1),
    "ceil pool that counts": lambda g: g.pair(
        g.pool(g.image(I8), **CEIL, count_include_pad=1), 0.1, I8
    ),
    "pad and pool": lambda g: g.pair(g.pool(g.node("Pad", g.image(I8), PADS)), 0.1, I8),
    # Pairs in a row.
    "two pairs": lambda g: g.pair(g.image(), 0.07, np.uint8(200)),
    "three int8 pairs": lambda g: g.pair(g.pair(g.image(I8), 0.07, np.int8(90)), 0.08, I8),
    "two 16-bit pairs": lambda g: g.pair(g.image(np.uint16(30)), 0.07, np.uint16(200)),
    "two pairs of two types": lambda g: g.pair(g.image(I8), 0.07),
    "two pairs with no zero point": lambda g: g.pair(g.image(None), 0.07, None),
    "two pairs, the first shared": lambda g: shared(g, lambda x: x, g.image(I8)),
    "two pairs around an identity": lambda g: g.pair(g.node("Identity", g.image()), 0.07),
    "two pairs around a product with 1": lambda g: g.pair(
        g.node("Mul", g.image(), np.float32(1)), 0.07
    ),
    "two pairs around an idle reshape": lambda g: g.pair(g.flat(g.matrix()), 0.07),
    "two pairs after a conv": lambda g: g.pair(g.pair(g.conv(g.image())), 0.07, ZERO),
    # Layers.
    "int8 conv": lambda g: g.pair(g.conv(g.image(I8), g.bias()), 0.2, I8),
    "conv with a float bias": lambda g: g.pair(g.conv(g.image(), g.floats(16))),
    "conv with a bias on a near grid": lambda g: g.pair(g.conv(g.image(), g.bias(STEP * 1.009))),
    "conv with float weights": lambda g: g.pair(
        g.node("Conv", g.low_codes(1, 8, 9, 9), g.floats(16, 8, 3, 3) / 4, g.floats(16))
    ),
    "conv between moves": lambda g: g.pair(
        g.node("Transpose", g.conv(g.node("MaxPool", g.image(I8), kernel_shape=[2, 2])))
    ),
    "conv and a clip that goes": lambda g: g.pair(
        g.node("Clip", g.conv(g.image()), np.float32(0), np.float32(6)), 6 / 255, ZERO
    ),
    "gemm with alpha": lambda g: g.pair(g.product("Gemm", g.matrix(), alpha=0.3), 0.06),
    "gemm with any bias": lambda g: g.pair(g.product("Gemm", g.matrix(), g.bias(0.01, 7))),
    "gemm of int8": lambda g: int8_codes(g, "Gemm", g.weights(64, 16)),
    "gemm of a transpose": lambda g: g.pair(
        g.node("Gemm", g.matrix(), g.node("Transpose", g.weights(16, 64, scale=COLUMNS, axis=0)))
    ),
    "matmul and add": lambda g: g.pair(
        g.node("Add", g.product("MatMul", g.matrix()), g.floats(16))
    ),
    "batch and add": lambda g: g.pair(
        g.node("Add", g.product("MatMul", g.matrix(I8, (2, 9, 64))), g.floats(16)), 0.2, I8
    ),
    # Products whose results stay floats.
    "real matmul": lambda g: g.product("MatMul", g.matrix(I8)),
    "real matmul by columns": lambda g: g.node(
        "MatMul", g.matrix(U8, (2, 9, 64)), g.weights(64, 16, scale=COLUMNS, zero=3, axis=1)
    ),
    "real scores": lambda g: g.pair(
        g.node("Div", g.node("MatMul", g.matrix(), g.node("Transpose", g.matrix())), np.float32(7))
    ),
    "real gemm": lambda g: g.node("Relu", g.product("Gemm", g.matrix(), g.bias())),
    "real gemm with alpha": lambda g: g.product("Gemm", g.matrix(), alpha=0.3),
    "real matmul and add": lambda g: g.node("Add", g.product("MatMul", g.matrix()), g.bias()),
    "f16 quantize": halves,
}

REFUSED = {
    "shared int8 conv": (lambda g: shared(g, g.conv, g.image(I8)), "Conv.*to uint8"),
    "shared int8 pool": (lambda g: shared(g, g.pool, g.image(I8)), "AveragePool.*to uint8"),
    "int8 matmul": (lambda g: int8_codes(g, "MatMul", g.weights(64, 16)), "MatMul.*to uint8"),
    "conv and a relu that stays": (lambda g: g.pair(g.node("Relu", g.conv(g.image()))), "Conv"),
    "conv with a far bias": (lambda g: g.pair(g.conv(g.image(), g.bias(STEP * 2))), "Conv"),
    "conv and add": (
        lambda g: g.pair(g.node("Add", g.conv(g.image()), g.floats(16, 1, 1))),
        "Conv",
    ),
    "real conv": (lambda g: g.conv(g.image()), "Conv"),
    "16-bit conv": (lambda g: g.pair(g.conv(g.image(np.int16(0))), 0.2, np.int16(0)), "Conv"),
    "conv of weights to fold": (
        lambda g: g.pair(
            g.node("Mul", g.node("Conv", g.image(), g.floats(4, 8, 1, 1)), g.floats(4, 1, 1))
        ),
        "Conv",
    ),
    "transposed conv": (
        lambda g: g.pair(g.node("ConvTranspose", g.image(), g.weights(8, 4, 2, 2))),
        "ConvTranspose",
    ),
    "gemm of a flatten": (
        lambda g: g.pair(g.product("Gemm", g.node("Flatten", g.matrix(U8, (3, 8, 8))))),
        "Gemm",
    ),
    "gemm and a transpose": (lambda g: g.node("Transpose", g.product("Gemm", g.matrix())), "Gemm"),
    "gemm with beta": (lambda g: g.pair(g.product("Gemm", g.matrix(), g.bias(), beta=0.5)), "Gemm"),
    "4-bit matmul": (
        lambda g: g.pair(g.node("MatMul", g.matrix(), g.weights(64, 16, dtype=ml_dtypes.int4))),
        "MatMul",
    ),
    "einsum": (
        lambda g: g.pair(g.node("Einsum", g.matrix(), g.weights(64, 16), equation="ij,jk")),
        "Einsum",
    ),
    "transposes that change the grid": (
        lambda g: g.pair(g.node("Transpose", g.pair(g.node("Transpose", g.image()))), 0.3),
        "make them equal",
    ),
    "add that repeats its first input": (
        lambda g: g.pair(g.node("Add", g.pair(g.floats(16, 1, 1)), g.pair(g.conv(g.image())))),
        "swap its two inputs",
    ),
    "mean": (lambda g: g.pair(g.node("ReduceMean", g.image(), np.array([2, 3]))), "ReduceMean"),
    "linear resize": (
        lambda g: g.pair(
            g.node("Resize", g.image(), None, np.float32([1, 1, 2, 2]), mode="linear")
        ),
        "Resize",
    ),
}


def n_bits(g, bits=4, block=32, length=64, zero_points=None, level=4):
    count = -(-length // block)
    codes = g.random.integers(0, 128, (16, count, block * bits // 8)).astype(np.uint8)
    operands = g.real(3, length), codes, g.floats(16, count), zero_points
    sizes = {"K": length, "N": 16, "bits": bits, "block_size": block}
    return g.node("com.microsoft.MatMulNBits", *operands, **sizes, accuracy_level=level)


def weights_only(g, kind="MatMul", *bias, **attributes):
    return g.node(kind, g.real(3, 64), g.weights(64, 16, **attributes), *bias)


BLOCKS = {"dtype": ml_dtypes.int4, "axis": 0, "block_size": 16}

FLOAT_SUMS = {
    "level 0": lambda g: n_bits(g, level=0),
    "level 4": n_bits,
    "level 4, 8 bits, a short block": lambda g: n_bits(g, 8, 16, 40),
    "level 4, float zero points": lambda g: n_bits(g, zero_points=g.floats(16, 2)),
    "int8 weights": weights_only,
    "a gemm of a transposed input": lambda g: g.product("Gemm", g.node("Transpose", g.real(64, 3))),
    "a relu with one reader": lambda g: g.node("Neg", g.node("Relu", weights_only(g))),
    "a transposed input": lambda g: g.product("MatMul", g.node("Transpose", g.real(64, 3))),
    "weights by columns, and a bias": lambda g: weights_only(
        g, "Gemm", g.floats(16), scale=COLUMNS, axis=1
    ),
    "blocks with signs": lambda g: weights_only(g, scale=g.floats(4, 16), **BLOCKS),
    "blocks that are too small": lambda g: weights_only(
        g, scale=g.floats(8, 16), **BLOCKS | {"block_size": 8}
    ),
    "weights and a residual": lambda g: g.node("Add", weights_only(g), g.real(3, 16)),
    "weights that are quantized here": lambda g: g.node(
        "MatMul", g.real(3, 64), g.pair(g.floats(64, 16), 0.1, I8)
    ),
    "equal scales": lambda g: (weights_only(g), weights_only(g)),
    "shared weights": lambda g: (
        g.node("MatMul", g.real(3, 64), w := g.weights(64, 16)),
        g.node("MatMul", g.real(3, 64), w),
    ),
}


def built(case, seed=0):
    g = Graph(seed)
    outputs = case(g)
    # From opset 21 on, the session fails to load a model in which it copies an int8 cast.
    needs_21 = (onnx.TensorProto.INT4, onnx.TensorProto.INT16, onnx.TensorProto.UINT16)
    g.opset = 21 if any(constant.data_type in needs_21 for constant in g.constants) else 19
    g.outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    return g


def compared(g, folder):
    """Our results by way of saved text, which holds all that decides them, and the session's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    expected = onnxruntime.InferenceSession(g.save(folder), options).run(None, g.feeds)
    (imported := folder / "imported.mlir").write_text(str(quantdialect.load(g.save(folder))))
    formed = str(quantdialect.load(imported, runtime="onnxruntime"))
    program = quantdialect.Program(quantdialect.parse(formed), runtime="onnxruntime")
    return zip(program.run(list(g.feeds.values())), expected, strict=True)


@pytest.mark.parametrize("name", EXACT)
def test_bits(name, tmp_path):
    for seed in range(ROUNDS):
        for actual, expected in compared(built(EXACT[name], seed), tmp_path):
            assert_same(actual, expected)


@pytest.mark.parametrize("name", FLOAT_SUMS)
def test_activations_are_rounded_where_the_session_rounds_them(name, tmp_path):
    """Rounding them to int8 moves a result by about 1/300 of the largest."""
    for actual, expected in compared(built(FLOAT_SUMS[name]), tmp_path):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_reproduced_is_refused(name, tmp_path):
    case, cause = REFUSED[name]
    g, options = built(case), onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    onnxruntime.InferenceSession(g.save(tmp_path), options)
    with pytest.raises(quantdialect.QuantError, match=cause):
        g.run(tmp_path, runtime="onnxruntime")
    if name not in ("conv of weights to fold", "add that repeats its first input"):
        kinds = {node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node}
        assert not kinds & {"QGemm", "QLinearConv", "QLinearMatMul", "QLinearAveragePool"}


def test_approximate_forms_the_kernel_that_the_session_does_not(tmp_path):
    g = built(REFUSED["shared int8 conv"][0])
    with pytest.warns(quantdialect.QuantWarning, match="Conv.*only approximates"):
        module = quantdialect.load(g.save(tmp_path), runtime="onnxruntime", approximate=True)
    assert "qnn.conv" in str(module)


@pytest.mark.parametrize("formed_first_for", [None, "onnxruntime"])
def test_integer_io_keeps_the_types_and_the_bits(formed_first_for, tmp_path):
    g, step = built(EXACT["int8 pool"]), np.float32(0.1)
    ((_, expected),) = compared(g, tmp_path)
    module = quantdialect.load(g.save(tmp_path), runtime=formed_first_for)
    IntegerIoPass().apply(quantdialect.make_context(), module)
    codes = (np.rint(g.feeds["x0"] / step) + I8).clip(-128, 127).astype(np.int8)
    actual = quantdialect.Program(module, runtime="onnxruntime")(codes)
    assert_same(actual, (np.rint(expected / step) + I8).astype(np.int8))


def test_a_real_product_that_comes_from_no_graph_has_the_kernel_of_a_matmul(tmp_path):
    g = built(EXACT["real matmul"])
    ((_, expected),) = compared(g, tmp_path)
    module = quantdialect.parse(str(quantdialect.load(g.save(tmp_path))).replace("onnx.", "other."))
    assert_same(quantdialect.Program(module, runtime="onnxruntime")(*g.feeds.values()), expected)


def softmax_by_hand(g):
    powers = g.node("Exp", g.matrix())
    return g.pair(
        g.node("Div", powers, g.node("ReduceSum", powers, np.array([1]))), 1 / 255.9, ZERO
    )


def test_a_softmax_written_by_hand_does_not_get_the_kernel(tmp_path):
    """The kernel would multiply by 255 in place of 255.9."""
    ((actual, expected),) = compared(built(softmax_by_hand), tmp_path)
    assert_same(actual, expected)


def simplified(module):
    SimplifyQuantCastsPass().apply(quantdialect.make_context(), module)


def with_integer_io(module):
    IntegerIoPass().apply(quantdialect.make_context(), module)


def unmarked(module):
    """As version 0.1 saved it."""
    for op in module.walk():
        op.attributes.pop("onnx.node", None)


def changed(change, name, folder):
    g = built({**EXACT, **FLOAT_SUMS, **{k: case for k, (case, _) in REFUSED.items()}}[name])
    change(module := quantdialect.load(g.save(folder)))
    return g, quantdialect.Program(module, runtime="onnxruntime")


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (simplified, "conv between moves"),
        (simplified, "add of moves"),
        (unmarked, "int8 conv"),
        (unmarked, "two pairs"),
        (unmarked, "gemm with any bias"),
        (unmarked, "real matmul and add"),
    ],
)
def test_changed_ir_keeps_the_bits(change, name, tmp_path):
    g, program = changed(change, name, tmp_path)
    ((_, expected),) = compared(g, tmp_path)
    assert_same(program(*g.feeds.values()), expected)


@pytest.mark.parametrize(
    ("change", "name", "remedy"),
    [
        (simplified, "add and a flatten", "before that pass"),
        (simplified, "gemm of a flatten", "before that pass"),
        (simplified, "transposes that change the grid", "make them equal"),
        (with_integer_io, "two pairs after a conv", "before that pass"),
        (unmarked, "shared int8 conv", "to uint8"),
        (unmarked, "int8 pool", "import the model again"),
        (unmarked, "two pairs with no zero point", "import the model again"),
        (unmarked, "transposed conv", "import the model again"),
        (unmarked, "linear resize", "import the model again"),
        (unmarked, "level 4", "import the model again"),
    ],
)
def test_changed_ir_that_has_lost_the_graph_is_refused(change, name, remedy, tmp_path):
    with pytest.raises(quantdialect.QuantError, match=remedy):
        changed(change, name, tmp_path)


def test_stored_ir_without_marks_has_the_sessions_bits():
    stored = DATA / "format1/onnx_cnn_int8.imported.mlir"
    program = quantdialect.Program(stored, runtime="onnxruntime")
    data = np.load(DATA / "onnx/onnx_cnn_int8.npz")
    assert_same([program(sample) for sample in data["inputs"]], data["outputs_optimized"])


def test_another_runtime_refuses_a_loop_with_this_ones_rescaling(tmp_path):
    g, grid = Graph(0), (np.float32(0.1), U8)
    codes = np.ones((4, 4), np.uint8)
    g.output("com.microsoft.QGemm", g.input(codes), *grid, codes, *grid)
    with pytest.raises(quantdialect.QuantError, match=r"QGemm.*only ONNX Runtime"):
        g.run(tmp_path, runtime="litert")
