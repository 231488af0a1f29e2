"""How the frontend walks a graph, what it takes from the file, and what it refuses."""

import re

import ml_dtypes
import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from effort import ROUNDS
from support import DATA, opt_command, run_command, run_in_onnx_runtime

onnx = pytest.importorskip("onnx")

DAMAGED_FILES = 40 * ROUNDS


@pytest.fixture
def model(tmp_path):
    def save(text, opset=21, **constants):
        header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
        proto = onnx.parser.parse_model(f"{header} {text}")
        for name, values in constants.items():
            proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
        onnx.save(proto, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def agrees(path, *arrays, engine="numpy", rtol=1e-6):
    proto = onnx.load(path)
    inputs = {info.name: array for info, array in zip(proto.graph.input, arrays, strict=True)}
    results = Program(path, engine=engine).run(arrays)
    for actual, expected in zip(results, run_in_onnx_runtime(proto, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=rtol, strict=True)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def test_nodes_may_come_in_any_order_and_unused_ones_may_be_anything(model):
    nodes = "y = Add(a, b)  a, b = Split<num_outputs = 2>(c)  c = Neg(x)"
    agrees(model(f"g(float[4] x) => (float[2] y) {{ {nodes} }}"), counting(4))
    path = model(f"g(float[4] x) => (float[2] y) {{ unused = own.Unknown(c)  {nodes} }}")
    assert Program(path)(counting(4)).tolist() == [-2, -4]


def test_functions_and_known_branches_are_inlined(model):
    path = model("""
        g(float[2, 1] x) => (float[2] y, float[2] z) {
            y = own.Shrunk<slope = 0.5>(x)
            z = own.Shrunk(y)
        }
        <domain: "own", opset_import: ["": 21]>
        Shrunk<slope: float = 0.25>(x) => (y) {
            shape = Shape(x)  rank = Size(shape)  two = Constant<value_int = 2>()
            is_matrix = Equal(rank, two)
            flat = If(is_matrix) <
                then_branch = a() => (float[2] s) { s = Squeeze(x) },
                else_branch = b() => (float[2] s) { s = Identity(x) }>
            y = LeakyRelu<alpha: float = @slope>(flat)
        }""")
    y, z = Program(path)(np.float32([[-8], [3]]))
    assert (y.tolist(), z.tolist()) == ([-4, 3], [-1, 3])


def test_a_sequence_of_known_length(model):
    text = """g(float[3, 2] x) => (float[2] y, float[2, 3] z) {
        rows = SplitToSequence<keepdims = 0>(x)
        y = SequenceAt(rows, last)
        z = ConcatFromSequence<axis = -1, new_axis = 1>(rows) }"""
    agrees(model(text, last=-1), counting(3, 2))


def test_what_is_known_is_evaluated_unless_it_grows_or_is_quantized(model):
    text = """g(float[2, 3] x) => (float[3, 2] y, float[300, 300] wide, float[2] real) {
        shape = Shape(x)  swapped = Gather(shape, order)  y = Reshape(x, swapped)
        wide = Add(row, column)
        real = DequantizeLinear(codes, scale) }"""
    constants = {"row": counting(300), "column": counting(300, 1), "codes": np.int8([1, 2])}
    path = model(text, order=[1, 0], scale=np.float32(2), **constants)
    printed = opt_command(path).out
    assert (printed.count("linalg.generic"), printed.count("quant.dcast")) == (1, 1)
    agrees(path, counting(2, 3))


def test_large_indices_are_still_known_to_a_scatter(model):
    text = """g(float[300, 300] x) => (float[300, 300] y) {
        columns = Add(row, zeros)  y = ScatterElements<axis = 1>(x, columns, x) }"""
    row = np.roll(np.arange(300), 1)
    agrees(model(text, row=row, zeros=np.zeros((300, 1), np.int64)), counting(300, 300))


@pytest.mark.parametrize("opset", [13, 22])
@pytest.mark.parametrize("declared", ["n, c, h, w", "1, 1, 3, 3", "1, 1, 4, 4"])
def test_the_declared_shape_of_a_result_does_not_overrule_ours(model, opset, declared):
    window = "kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"
    text = f"g(float[1, 1, 5, 5] x) => (float[{declared}] y) {{ y = MaxPool<{window}>(x) }}"
    y = Program(model(text, opset))(counting(1, 1, 5, 5))
    assert y.tolist() == [[[[0, 2, 4], [10, 12, 14], [20, 22, 24]]]]


def test_stale_shapes_and_types_and_a_size_of_minus_one(model):
    text = "g(float[-1, 4] x) => (float[1, 4] y) <int8[1, 4] t> { t = Relu(x)  y = Neg(t) }"
    assert (
        Program(quantdialect.load(model(text)))(counting(3, 4)).tolist()
        == (-counting(3, 4)).tolist()
    )


def test_a_scalar_takes_any_shape_of_ones(model):
    text = """g(float x) => (float[1, 1] a, float[1, 1] b, float[1] c) {
        a = Flatten<axis = 0>(x)  b = Reshape(x, ones)  c = Unsqueeze(x, first) }"""
    agrees(model(text, ones=[1, 1], first=[0]), np.array(3, np.float32))


def test_values_that_only_run_time_can_check(model, engine):
    text = """g(float[2, 6] x, int64[2] shape, int64[2] rows, int32[2] n)
        => (float[3, 4] y, float[2, 6] z, int32[2] q) {
        y = Reshape(x, shape)  z = Gather(x, rows)  q = Div(lowest, n) }"""
    program = Program(model(text, lowest=np.int32(-(2**31))), engine=engine)
    good = {"x": counting(2, 6), "shape": np.int64([-1, 4]), "rows": np.int64([1, -2])}
    good["n"] = np.int32([-1, 3])
    y, z, q = program(**good)
    assert (y.shape, z[:, 0].tolist(), q.tolist()) == ((3, 4), [6, 0], [-(2**31), -715827882])
    for wrong, complaint in [
        ({"shape": np.int64([4, 3])}, r"differs from the declared shape \[3, 4\]"),
        ({"shape": np.int64([-1, -1])}, r"differs from the declared shape \[3, 4\]"),
        ({"rows": np.int64([0, 2])}, "an index is outside an axis of size 2"),
        ({"rows": np.int64([-3, 0])}, "an index is outside an axis of size 2"),
        ({"n": np.int32([1, 0])}, "divides by zero"),
    ]:
        with pytest.raises(QuantError, match=complaint):
            program(**good | wrong)


SUMS = """g(T[1, 2, 96, 96] x) => (T a, T b, T c, T d, T e, T f, T g, T h, T i) {
    a = GlobalAveragePool(x)
    b = AveragePool<kernel_shape = [96, 96]>(x)
    c = Conv(x, small)
    rows = Flatten<axis = 2>(x)
    d = Softmax(rows)
    column = Reshape(small, tall)
    flat = Flatten(x)
    e = MatMul(flat, column)
    f = Gemm(flat, column)
    g = RMSNormalization(rows, one)
    h = ReduceL2(x)
    i = Einsum<equation = "ab,bc">(flat, column) }"""


@pytest.mark.parametrize(
    ("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)]
)
def test_sums_of_narrow_floats_are_in_f32(model, name, dtype):
    small = np.full((1, 2, 96, 96), 2**-10, dtype)
    path = model(SUMS.replace("T", name), 23, small=small, tall=[-1, 1], one=np.ones(1, dtype))
    assert not re.search(r"arith.addf.*f16", opt_command(path).out)
    results = Program(path).run([np.full((1, 2, 96, 96), 8, dtype)])
    expected = [8, 8, 144, 1 / 96**2, 144, 144, 1, 8 * 96 * 2**0.5, 144]
    for actual, number in zip(results, expected, strict=True):
        assert np.all(actual == np.array(number).astype(dtype))


def test_unsigned_integers_stay_unsigned(model):
    text = """g(uint8[4] x) => (bool[4] a, uint8[4] b, uint8 c, int64 d, float[4] e, uint8[4] f) {
        moved = Slice(x, last, before, first, last)
        a = Less(moved, limit)  b = Div(moved, limit)  c = ReduceMax<keepdims = 0>(moved)
        d = ArgMax<keepdims = 0>(moved)  e = Cast<to = 1>(moved)  f = Where(a, moved, limit) }"""
    path = model(text, last=[-1], before=[-5], first=[0], limit=np.uint8(130))
    agrees(path, np.uint8([3, 255, 129, 131]))


@pytest.mark.parametrize("mode", ["round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("size", [4, 8, 18])
def test_a_tie_between_pixels_survives_the_rounding_of_the_scale(model, mode, size):
    how = f'nearest_mode = "{mode}", coordinate_transformation_mode = "asymmetric"'
    text = f"g(float[7] x) => (float[{size}] y) {{ y = Resize<{how}>(x, , , size) }}"
    agrees(model(text, size=[size]), counting(7))


def test_quantized_weights_of_a_transposed_convolution_stay_constants(model):
    text = """g(float[1, 2, 3, 3] x) => (float[1, 3, 7, 6] y) {
        w = DequantizeLinear<axis = 1>(codes, scales)
        y = ConvTranspose<strides = [2, 2]>(x, w) }"""
    path = model(text, codes=counting(2, 3, 3, 2, dtype=np.int8), scales=np.float32([1, 2, 4]))
    assert "tensor.extract " not in opt_command(path).out
    agrees(path, counting(1, 2, 3, 3))


USES_SIZES = """g(float[batch, n] x, float[batch, n] w) => (float[n, batch] y) {
    sum = Add(x, w)  shape = Shape(sum)  swapped = Gather(shape, order)
    y = Reshape(sum, swapped) }"""


def test_a_graph_that_computes_with_sizes_keeps_them_unless_they_are_given(model):
    path = model(USES_SIZES, order=[1, 0])
    assert "-> (tensor<?x?xf32>" in opt_command(path).out
    printed = quantdialect.print_module(quantdialect.load(path, shapes={"x": (2, 5)}))
    assert "?" not in printed
    assert "-> (tensor<5x2xf32>" in printed
    agrees(path, counting(2, 3), counting(2, 3))


def test_a_dynamic_size_of_one_is_broadcast(model):
    path = model("g(float[a, 2] x, float[b, 2] w) => (float[a, 2] y) { y = Add(x, w) }")
    assert "tensor<?x2xf32>" in opt_command(path).out
    agrees(path, counting(1, 2), counting(3, 2))


def test_each_kind_of_unsupported_op_is_one_line(model):
    chain = " ".join(f"t{n + 1} = Det(t{n})" for n in range(300))
    path = model(f"g(float[1] t0) => (float[1] y) {{ {chain} y = own.Magic(t300) }}")
    assert opt_command(path).err == (
        f"{path}: error: the model has ops that are not supported:\n"
        "  Det: 300 nodes, such as 't1'\n  own.Magic: 1 node, 'y'\n"
    )


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x, i)", "its inputs are a tensor(float) and a tensor(int64)"),
        ("y = Sqrt(i)", "its input 'X' cannot be a tensor(int64)"),
        ("y = Add(x)", "it cannot take 1 inputs"),
        ("y = Add(x, nothing)", "'nothing' is not defined"),
        ("y = Add(x, four)", "shapes [2, 3] and [4] do not broadcast"),
        ("y = MatMul(x, four)", "rows of 3 cannot be multiplied by columns of 4"),
        ("y = Concat(x, x)", "its attribute 'axis' is missing"),
        ("y = Softmax<axis = 0.5>(x)", "its attribute 'axis' must be of type INT"),
        ("y = Softmax<axis = 2>(x)", "axis 2 is outside a tensor of rank 2"),
        ("y = Transpose<perm = [0, 0]>(x)", "[0, 0] is not an order of 2 axes"),
        ("y = Reshape(x, five)", "shape [2, 3] cannot become [5]"),
        ("y = Gather(x, five)", "an index is outside an axis of size 2"),
        ("y = Expand(x, i)", "its input 'shape' is only known at run time"),
        ("y = Conv(x, x)", "a tensor of rank 2 is not a batch of images"),
    ],
)
def test_an_invalid_node_is_named_in_one_line(model, nodes, cause):
    text = f"g(float[2, 3] x, int64[2] i) => (float[2, 3] y) {{ {nodes} }}"
    path = model(text, four=counting(4), five=[5])
    op = re.match(r"y = (\w+)", nodes)[1]
    assert opt_command(path).err == f"{path}: error: node 'y' ({op}) cannot be imported: {cause}\n"


def test_cycles_and_endless_calls_are_refused(model):
    path = model("g(float[1] x) => (float[1] y) { a = Add(x, y)  y = Neg(a) }")
    assert "node 'a' is in or after a cycle" in run_command(path).err
    path = model("""g(float[1] x) => (float[1] y) { y = own.F(x) }
        <domain: "own", opset_import: ["": 21, "own": 1]> F(x) => (y) { y = own.F(x) }""")
    assert "functions call each other more than 64 deep" in run_command(path).err


@pytest.mark.long(name="pytorch/unet_script")
@pytest.mark.parametrize("name", ["onnx/onnx_cnn_int8", "pytorch/unet_script"])
def test_a_damaged_model_is_one_line(tmp_path, name):
    data, path = (DATA / f"{name}.onnx").read_bytes(), tmp_path / "model.onnx"
    shape = ["--shape", "x=1x3x8x8"]
    random, refused = np.random.default_rng(1), 0
    flipped = [bytearray(data) for _ in range(DAMAGED_FILES)]
    for copy in flipped:
        copy[random.integers(len(data))] = random.integers(256)
    for damaged in (b"", b"module {}", data[: len(data) // 2], *flipped):
        path.write_bytes(damaged)
        code, _, err = opt_command(path, *shape)
        assert (code, err.count("\n")) in ((0, 0), (1, 1)), err
        assert len(err) < 900
        refused += code
    assert refused > DAMAGED_FILES // 8
