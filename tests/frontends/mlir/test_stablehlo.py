"""StableHLO, against its specification written in NumPy."""

import itertools
import sys

import ml_dtypes
import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError

from support import DATA, Function, assert_same, opt, opt_command, tensor, type_of, uniform

RANDOM = np.random.default_rng(0)


@pytest.fixture
def iree():
    pytest.importorskip("iree.compiler")


@pytest.fixture
def no_iree(monkeypatch):
    monkeypatch.setitem(sys.modules, "iree.compiler.tools.binaries", None)


def quantize(x, scale, zero_point, low=-128, high=127):
    with np.errstate(all="ignore"):
        code = np.rint(x / x.dtype.type(scale) + x.dtype.type(zero_point)).astype(np.float64)
    return np.clip(np.nan_to_num(code, nan=0), low, high).astype(np.int64)


def dequantize(codes, scale, zero_point, dtype=np.float32):
    return (codes.astype(np.int64) - zero_point).astype(dtype) * dtype(scale)


def generic(f, name, operands, type, attributes="", region=""):
    names, types = (", ".join(column) for column in zip(*operands, strict=True))
    properties = f"<{{{attributes}}}>" if attributes else ""
    return f.op(f'"{name}"({names}) {properties} {region} : ({types}) -> {type}', type)


def test_casts_compute_in_the_expressed_type(engine):
    f = Function()
    for dialect, (dtype, bits, scale, zero_point) in zip(
        itertools.cycle(["stablehlo", "mhlo"]),
        [
            (np.float32, 8, 0.03, -5),
            (np.float32, 32, 3e-7, 0),
            (np.float16, 8, 0.03, 3),
            (np.float16, 16, 3e-4, 101),
            (ml_dtypes.bfloat16, 16, 3e-4, -7),
        ],
    ):
        x = np.array([*RANDOM.uniform(-3, 3, 500), np.nan, np.inf, -np.inf]).astype(dtype)
        real = f.argument(x)
        element = uniform(f"i{bits}", real.type[:-1].split("x")[-1], scale, zero_point)
        quantized = generic(f, f"{dialect}.uniform_quantize", [real], real.with_element(element))
        codes = quantize(x, scale, zero_point, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        f.expect(quantized, codes)
        restored = generic(f, f"{dialect}.uniform_dequantize", [quantized], real.type)
        f.expect(restored, dequantize(codes, scale, zero_point, dtype))
    f.check(engine)


def quantized_argument(f, shape, scale, zero_point):
    codes = RANDOM.integers(-128, 128, shape, np.int8)
    value = f.argument(codes, tensor(shape, uniform("i8", "f32", scale, zero_point)))
    return value, dequantize(codes, scale, zero_point)


def body(kind, element):
    scalar = f"tensor<{element}>"
    return f"""({{ ^bb0(%p: {scalar}, %q: {scalar}):
      %r = stablehlo.{kind} %p, %q : {scalar}
      stablehlo.return %r : {scalar} }})"""


@pytest.mark.long(engine="iree")
@pytest.mark.usefixtures("iree")
def test_ops_on_quantized_types(engine):
    f = Function()
    (a, x), (b, y) = quantized_argument(f, (4, 6), 0.03, -5), quantized_argument(f, (4, 6), 0.05, 9)
    own, other = uniform("i8", "f32", 0.03, -5), uniform("i8", "f32", 0.07, 2)
    with np.errstate(all="ignore"):
        for kind, real in [("add", x + y), ("divide", x / y), ("maximum", np.maximum(x, y))]:
            result = generic(f, f"stablehlo.{kind}", [a, b], a.with_element(other))
            f.expect(result, quantize(real, 0.07, 2))
        for kind, real in [("sqrt", np.sqrt(x)), ("cbrt", np.cbrt(x)), ("sign", np.sign(x))]:
            result = generic(f, f"stablehlo.{kind}", [a], a.with_element(other))
            f.expect(result, quantize(real, 0.07, 2))
    less = "comparison_direction = #stablehlo<comparison_direction LT>"
    f.expect(generic(f, "stablehlo.compare", [a, b], "tensor<4x6xi1>", less), x < y)
    joined = generic(f, "stablehlo.concatenate", [a, a], tensor((8, 6), own), "dimension = 0")
    f.expect(joined, np.tile(f.inputs[0], (2, 1)))

    rows = f.argument(np.int32([[2], [-1], [9]]))
    numbers = """slice_sizes = array<i64: 1, 6>, dimension_numbers = #stablehlo.gather<
      offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>"""
    gathered = generic(f, "stablehlo.gather", [a, rows], tensor((3, 6), own), numbers)
    f.expect(gathered, f.inputs[0][[2, 0, 3]])

    # f32 cannot hold these codes, so they must not pass through it.
    wide, per_axis = RANDOM.integers(-(2**31), 2**31, (2, 3), np.int32), ([0.1, 0.3], [0, 0])
    before = f.argument(wide, tensor((2, 3), uniform("i32", "f32", *per_axis, 0)))
    after = tensor((3, 2), uniform("i32", "f32", *per_axis, 1))
    order = "permutation = array<i64: 1, 0>"
    f.expect(generic(f, "stablehlo.transpose", [before], after, order), wide.T)

    lowest = f.argument(np.int8(-128), tensor((), own))
    along_rows, largest = "dimensions = array<i64: 1>", body("maximum", own)
    reduced = generic(f, "stablehlo.reduce", [a, lowest], tensor([4], own), along_rows, largest)
    f.expect(reduced, f.inputs[0].max(1))
    f.check(engine)


@pytest.mark.usefixtures("iree")
def test_sums_of_f16_are_not_kept_in_f16():
    f = Function()
    ones, zero = f.argument(np.ones((1, 3000), np.float16)), f.constant(np.float16(0))
    sums, along_rows = body("add", "f16"), "dimensions = array<i64: 1>"
    f.expect(
        generic(f, "stablehlo.reduce", [ones, zero], "tensor<1xf16>", along_rows, sums), [3000]
    )
    text = (
        f"stablehlo.dot_general %a0, %a0, contracting_dims = [1] x [1] : ({ones.type}, {ones.type})"
    )
    f.expect(f.op(f"{text} -> tensor<1x1xf16>", "tensor<1x1xf16>"), [[3000]])
    text = f'stablehlo.einsum %a0, %a0, config = "ab,ab->a" : ({ones.type}, {ones.type})'
    f.expect(f.op(f"{text} -> tensor<1xf16>", "tensor<1xf16>"), [3000])
    f.check()


@pytest.mark.usefixtures("iree")
def test_nor_are_those_of_a_normalization_or_beside_another_reduction():
    module = quantdialect.parse("""
      !x = tensor<3000x1xf16>
      !v = tensor<1xf16>
      !s = tensor<f16>
      func.func @main(%x: !x, %one: !v, %zero: !s) -> (!v, !v, !v) {
        %y, %mean, %variance = "stablehlo.batch_norm_training"(%x, %one, %one)
            {epsilon = 0.001 : f32, feature_index = 1 : i64} : (!x, !v, !v) -> (!x, !v, !v)
        %sum, %largest = "stablehlo.reduce"(%x, %x, %zero, %zero) ({
        ^bb0(%a: !s, %b: !s, %c: !s, %d: !s):
          %0 = stablehlo.add %a, %c : !s
          %1 = stablehlo.maximum %b, %d : !s
          stablehlo.return %0, %1 : !s, !s
        }) {dimensions = array<i64: 0>} : (!x, !x, !s, !s) -> (!v, !v)
        return %mean, %sum, %largest : !v, !v, !v
      }""")
    results = Program(module)(np.ones((3000, 1), np.float16), [1], 0)
    assert [result.item() for result in results] == [1, 3000, 1]


@pytest.mark.usefixtures("iree")
def test_plain_ops_with_unsigned_types_pooling_and_control_flow():
    program = Program(
        quantdialect.parse("""
      func.func @main(%bytes: tensor<1x4x1xui8>, %count: tensor<i32>)
          -> (tensor<1x4x1xui8>, tensor<1x2x1xf32>, tensor<i32>) {
        %three = stablehlo.constant dense<3> : tensor<1x4x1xui8>
        %thirds = stablehlo.divide %bytes, %three : tensor<1x4x1xui8>
        %x = stablehlo.convert %bytes : (tensor<1x4x1xui8>) -> tensor<1x4x1xf32>
        %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
        %pooled = "stablehlo.reduce_window"(%x, %lowest) <{
            window_dimensions = array<i64: 1, 2, 1>, window_strides = array<i64: 1, 2, 1>}> ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %c = stablehlo.maximum %a, %b : tensor<f32>
          stablehlo.return %c : tensor<f32>
        }) : (tensor<1x4x1xf32>, tensor<f32>) -> tensor<1x2x1xf32>
        %one = stablehlo.constant dense<1> : tensor<i32>
        %power = stablehlo.while(%n = %one) : tensor<i32>
        cond {
          %is_less = stablehlo.compare LT, %n, %count : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %is_less : tensor<i1>
        } do {
          %twice = stablehlo.add %n, %n : tensor<i32>
          stablehlo.return %twice : tensor<i32>
        }
        return %thirds, %pooled, %power : tensor<1x4x1xui8>, tensor<1x2x1xf32>, tensor<i32>
      }""")
    )
    thirds, pooled, power = program(bytes=np.uint8([[[255], [7], [0], [200]]]), count=np.int32(100))
    assert (thirds.dtype, thirds.ravel().tolist()) == (np.uint8, [85, 2, 0, 66])
    assert (pooled.ravel().tolist(), power) == ([255, 200], 128)


def convolve(image, filter, strides, padding, lhs_dilation, rhs_dilation, groups):
    """NCHW and OIHW."""
    sizes = [(n - 1) * step + 1 for n, step in zip(image.shape[2:], lhs_dilation, strict=True)]
    spread = np.zeros([*image.shape[:2], *sizes])
    spread[..., :: lhs_dilation[0], :: lhs_dilation[1]] = image
    padded = np.pad(spread, [(0, 0), (0, 0), *padding])
    extent = [(n - 1) * step + 1 for n, step in zip(filter.shape[2:], rhs_dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, extent, (2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1], :: rhs_dilation[0], :: rhs_dilation[1]]
    parts = zip(np.split(windows, groups, 1), np.split(filter, groups), strict=True)
    return np.concatenate([np.einsum("nihwyx,oiyx->nohw", *part) for part in parts], 1)


def layers():
    """Scales that are powers of two make every float sum exact."""
    f = Function()
    result_type = uniform("i8", "f32", 9.0137, -3)

    def weights(*shape):
        codes = RANDOM.integers(-127, 128, shape, np.int8)
        type = tensor(shape, uniform("i8<-127:127>", "f32", 0.25, 0))
        value = f"value = dense<{codes.tolist()}> : {type_of(codes)}"
        return f.op(f'"stablehlo.constant"() <{{{value}}}> : () -> {type}', type), codes * 0.25

    def expect(kind, operands, attributes, real):
        sums = tensor(real.shape, uniform("i32", "f32", 0.125, 0))
        total = generic(f, f"stablehlo.{kind}", operands, sums, attributes)
        result = generic(f, "stablehlo.uniform_quantize", [total], total.with_element(result_type))
        f.expect(result, quantize(real.astype(np.float32), 9.0137, -3))

    (image, x), (filter, w) = quantized_argument(f, (5, 2, 6, 4), 0.5, 7), weights(2, 3, 2, 6)
    window = [2, 1], [(1, 2), (0, 1)], [1, 2], [1, 2]
    attributes = """dimension_numbers = #stablehlo.conv<[1, b, 0, f]x[i, 0, 1, o]->[b, 0, 1, f]>,
      window_strides = array<i64: 2, 1>, padding = dense<[[1, 2], [0, 1]]> : tensor<2x2xi64>,
      lhs_dilation = array<i64: 1, 2>, rhs_dilation = array<i64: 1, 2>,
      feature_group_count = 2, batch_group_count = 1"""
    real = convolve(x.transpose(1, 3, 2, 0), w.transpose(3, 0, 1, 2), *window, groups=2)
    expect("convolution", [image, filter], attributes, real.transpose(0, 2, 3, 1))

    (lhs, x), (rhs, w) = quantized_argument(f, (3, 2, 7), 0.5, -9), weights(2, 4, 7)
    attributes = """dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [1],
      rhs_batching_dimensions = [0], lhs_contracting_dimensions = [2],
      rhs_contracting_dimensions = [2]>"""
    expect("dot_general", [lhs, rhs], attributes, np.einsum("mbk,bnk->bmn", x, w))
    return f


@pytest.mark.usefixtures("no_iree")
@pytest.mark.parametrize("fuse", [False, True])
def test_convolutions_and_dots_need_no_extra(fuse):
    layers().check(fuse=fuse)


def test_convolutions_and_dots_form_qnn_ops():
    formed = opt(str(layers()), "--form-qnn-ops")
    assert (formed.count("qnn.conv"), formed.count("qnn.matmul")) == (1, 1)
    assert "f32>" not in formed.replace(":f32>", "")


@pytest.mark.usefixtures("iree")
def test_pooling_of_quantized_types_works_on_codes():
    f, own = Function(), uniform("i8", "f32", 0.03, -5)
    image, _ = quantized_argument(f, (1, 4, 4, 2), 0.03, -5)
    lowest = f.cast("scast", f.constant(np.int8(-128)), own)
    window = "window_dimensions = array<i64: 1, 2, 2, 1>, window_strides = array<i64: 1, 2, 2, 1>"
    type, largest = tensor((1, 2, 2, 2), own), body("maximum", own)
    pooled = generic(f, "stablehlo.reduce_window", [image, lowest], type, window, largest)
    f.expect(pooled, f.inputs[0].reshape(1, 2, 2, 2, 2, 2).max((2, 4)))
    f.check(fuse=True)
    assert "quant.dcast" not in opt(str(f), "--form-qnn-ops")


@pytest.mark.parametrize("path", sorted(DATA.glob("stablehlo/*.mlir")), ids=lambda path: path.name)
def test_exports_of_torch_mlir_give_the_outputs_of_onnx_runtime(path):
    if "generic" not in path.name:
        pytest.importorskip("iree.compiler")
    model = path.name.split(".")[0].replace("uint8_pairs", "uint8")
    data, program = np.load(DATA / f"onnx/{model}.npz"), Program(path)
    assert_same(np.stack(list(map(program, data["inputs"]))), data["outputs"])


@pytest.mark.usefixtures("iree")
def test_check_eq():
    program = Program(
        quantdialect.parse("""func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<i1> {
          %y = stablehlo.custom_call @check.eq(%a, %b)
              : (tensor<2xf32>, tensor<2xf32>) -> tensor<i1>
          return %y : tensor<i1> }""")
    )
    assert [program([np.nan, 1], b) for b in ([np.nan, 1], [0, 1], [np.nan, 2])] == [1, 0, 0]


def one_op(op, x="tensor<4xf32>"):
    return f"func.func @main(%x: {x}) -> {x} {{\n  %y = {op}\n  return %y : {x}\n}}".replace(
        "$T", x
    )


@pytest.mark.usefixtures("no_iree")
def test_without_the_extra_an_op_stays_and_the_message_names_the_extra():
    text = one_op('"stablehlo.abs"(%x) : ($T) -> $T')
    outcome = opt_command("--quant-to-arith", stdin=text)
    assert (outcome.code, outcome.out) == (0, opt(text))
    assert "is left in place, since its lowering needs the [iree] extra" in outcome.err
    with pytest.raises(QuantError, match=r":2:8: 'stablehlo.abs' cannot run.*quantdialect\[iree\]"):
        Program(quantdialect.parse(text))
    with pytest.raises(QuantError, match=r":2:8: op 'stablehlo.abs'.*quantdialect\[iree\]"):
        quantdialect.parse(one_op("stablehlo.abs %x : $T"))


@pytest.mark.usefixtures("iree")
def test_an_op_that_has_no_lowering_is_named():
    text = one_op("""stablehlo.custom_call @f(%a) : ($T) -> $T""").replace(
        "  %y", "  %a = stablehlo.abs %x : tensor<4xf32>\n  %y", 1
    )
    with pytest.raises(QuantError, match=r":3:8: 'stablehlo.custom_call' cannot run, since it has"):
        Program(quantdialect.parse(text))


@pytest.mark.usefixtures("iree")
def test_a_dynamic_batch_is_flattened():
    program = Program(
        quantdialect.parse("""
      !q = !quant.uniform<i8:f32, 0.5>
      func.func @main(%x: tensor<?x2x3x!q>) -> tensor<?x6x!q> {
        %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x2x3x!q>) -> tensor<i32>
        %rows = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
        %six = stablehlo.constant dense<6> : tensor<1xi32>
        %shape = stablehlo.concatenate %rows, %six, dim = 0
            : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
        %y = stablehlo.dynamic_reshape %x, %shape
            : (tensor<?x2x3x!q>, tensor<2xi32>) -> tensor<?x6x!q>
        return %y : tensor<?x6x!q>
      }""")
    )
    x = RANDOM.integers(-128, 128, (5, 2, 3), np.int8)
    assert_same(program(x), x.reshape(5, 6))
