"""`fuse-quant-ops`: exact against integers worked out here, and within a code of the floats."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quantdialect
from quantdialect import Program, quantize_multiplier
from quantdialect.passes import FuseQuantOpsPass

import oracle
from oracle import Codes
from support import (
    Function,
    assert_same,
    onnx_model,
    opt,
    opt_command,
    run_in_llvm,
    run_in_onnx_runtime,
    tensor,
    uniform,
)


@given(st.floats(2**-32, 2**28))
def test_multipliers(factor):
    assert quantize_multiplier(factor) == oracle.multiplier(factor)


def requantizer(f, accumulators, factors):
    """Each column has its own factor."""
    source = uniform("i32", "f64", factors, [0] * len(factors), 1)
    real = f.cast("dcast", f.cast("scast", f.argument(accumulators), source), "f64")
    f.expect(f.cast("scast", f.cast("qcast", real, uniform("i16", "f64", 1, 0)), "i16"))


@pytest.mark.parametrize("double", [False, True])
def test_requantization_is_tosa_apply_scale(double, engine):
    random = np.random.default_rng(0)
    factors = np.append(2 ** random.uniform(-30, 3, 63), 1583594044 / 2**40)
    # Beside ties, where the two roundings differ.
    near_ties = np.rint((random.integers(-200, 200, (32, 64)) + 0.5) / factors) + random.integers(
        -1, 2, (32, 64)
    )
    x = np.clip(near_ties, -(2**31), 2**31 - 1).astype(np.int32)
    x[0, -1] = 7984
    mantissas, shifts = np.array([oracle.multiplier(factor) for factor in factors]).T
    mode, type = "DOUBLE_ROUND" if double else "SINGLE_ROUND", "tensor<32x64xi32>"
    tosa = f"""
    func.func @main(%x: tensor<32x64xi32>, %m: tensor<64xi32>, %s: tensor<64xi8>) -> {type} {{
      %e = tensor.empty() : tensor<32x64xi32>
      %y = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
          affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j)>,
          affine_map<(i, j) -> (i, j)>]}}
          ins(%x, %m, %s : tensor<32x64xi32>, tensor<64xi32>, tensor<64xi8>)
          outs(%e : {type}) {{
      ^bb0(%a: i32, %b: i32, %c: i8, %o: i32):
        %r = tosa.apply_scale %a, %b, %c {{rounding_mode = {mode}}} : (i32, i32, i8) -> i32
        linalg.yield %r : i32
      }} -> tensor<32x64xi32>
      return %y : tensor<32x64xi32>
    }}"""
    requantizer(f := Function(), x, factors)
    (ours,) = f.run(engine, f"--fuse-quant-ops=double_rounding={str(double).lower()}")
    assert ours[0, -1] == 11 + double
    (theirs,) = run_in_llvm(tosa, [x, mantissas.astype(np.int32), shifts.astype(np.int8)])
    assert_same(ours, theirs.view(np.int32).reshape(x.shape))


def integers(random, storage, shape):
    codes = Codes.of(storage)
    return random.integers(codes.low, codes.high + 1, shape).astype(
        f"{storage[0]}{codes.bits // 8}"
    )


@pytest.mark.parametrize("double", [False, True])
def test_matmul_is_exact_against_integers(double, engine):
    random, f = np.random.default_rng(1), Function()
    for storage, weights, source, depth in [
        ("i8", "i8", f.constant, 50),
        ("u8", "u8", f.constant, 50),
        ("u8", "i8", f.argument, 50),
        ("i16", "i8", f.constant, 4000),
        ("u16", "i16", f.argument, 300),
    ]:
        a, b = integers(random, storage, (5, depth)), integers(random, weights, (depth, 6))
        # The largest sum there is, which overflows 32 bits in the last two cases.
        a[0], b[:, 0] = np.iinfo(a.dtype).max, np.iinfo(b.dtype).max
        a_zero, b_zeros = int(a[1, 0]) // 4, b[1].astype(int) // 4
        b_scales, bias = random.uniform(0.01, 0.02, 6), random.integers(-9999, 9999, 6, np.int32)
        sums = (a.astype(object) - a_zero) @ (b.astype(object) - b_zeros) + bias.astype(object)
        scale = float(np.abs(sums[1:] * b_scales).max()) * 0.5 / 2 ** (Codes.of(storage).bits - 1)
        b_scales[0] /= 64

        def real(value, type):
            return f.cast("dcast", f.cast("scast", value, type), "f64")

        x = real(f.argument(a), uniform(storage, "f64", 0.5, a_zero))
        w = real(source(b), uniform(weights, "f64", b_scales, b_zeros, 1))
        start = real(
            f.constant(np.tile(bias, (5, 1))), uniform("i32", "f64", b_scales / 2, [0] * 6, 1)
        )
        operands = f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({start.name} : {start.type})"
        product = f.op(f"linalg.matmul {operands} -> {start.type}", start.type)
        codes = Codes.of(storage)
        zero = (codes.low + codes.high) // 2 + 3
        multipliers = [oracle.multiplier(0.5 * b_scale / scale) for b_scale in b_scales]
        scaled = [
            [oracle.apply_scale(v, *m, double) for v, m in zip(row, multipliers, strict=True)]
            for row in sums
        ]
        expected = np.clip(np.add(scaled, zero), codes.low, codes.high)
        f.expect(f.cast("qcast", product, uniform(storage, "f64", scale, zero)), expected)
    flag = f"--fuse-quant-ops=explain double_rounding={str(double).lower()}"
    assert "dcast" not in opt(str(f), flag)
    f.check(engine, flag)


def layers(storage, batch):
    """One model with many layers side by side, each from the same codes to codes of its own."""
    random, dtype = np.random.default_rng(2), integers(np.random.default_rng(), storage, ()).dtype
    unit, middle = (
        2.0 ** (8 - dtype.itemsize * 8),
        (int(np.iinfo(dtype).max) + np.iinfo(dtype).min) // 2,
    )
    constants = {"s": np.float32(0.03 * unit), "z": dtype.type(middle - 20), "six": np.float32(1.5)}
    constants |= {
        "s2": np.float32(0.011 * unit),
        "out_s": np.float32(0.04 * unit),
        "out_z": dtype.type(middle + 9),
    }
    constants |= {
        "shape": [0, 2, -1],
        "axes": [1, 3],
        "float": np.float32(random.normal(0, 1, (4, 1, 1))),
    }
    nodes = [("DequantizeLinear", "x s z", "a", {}), ("DequantizeLinear", "y s2 out_z", "b", {})]
    for name, shape, axis in [
        ("w", (6, 4, 3, 3), 0),
        ("grouped", (4, 2, 2, 3), 0),
        ("depthwise", (4, 1, 3, 3), 0),
        ("m", (7, 5), 1),
        ("up", (4, 2, 2, 3), 1),
        ("dense", (3, 168), 0),
    ]:
        constants[f"{name}_q"] = integers(random, "i8", shape)
        constants[f"{name}_s"] = np.float32(random.uniform(0.001, 0.002, shape[axis]))
        constants[f"{name}_z"] = np.int8(random.integers(-9, 9, shape[axis]))
        nodes.append(("DequantizeLinear", f"{name}_q {name}_s {name}_z", name, {"axis": axis}))
    constants |= {
        "bias_q": np.int32(random.integers(-9999, 9999, 6)),
        "bias_s": constants["w_s"] * constants["s"],
    }
    nodes.append(("DequantizeLinear", "bias_q bias_s", "bias", {"axis": 0}))
    chains = {
        "conv": [
            ("Conv", "a w bias", {"pads": [1, 2, 0, 1], "strides": [2, 1], "dilations": [1, 2]})
        ],
        "conv_relu_pool": [
            ("Conv", "a w", {}),
            ("Relu", "_", {}),
            ("MaxPool", "_", {"kernel_shape": [2, 2]}),
        ],
        "groups": [("Conv", "a grouped", {"group": 2, "pads": [1] * 4})],
        "separable": [("Relu", "a", {}), ("Conv", "_ depthwise", {"group": 4, "pads": [1] * 4})],
        "matmul": [("MatMul", "a m", {})],
        "attention": [("Transpose", "b", {"perm": [0, 1, 3, 2]}), ("MatMul", "a _", {})],
        "gemm": [("Flatten", "a", {}), ("Gemm", "_ dense", {"transB": 1, "alpha": 0.5})],
        "add": [("Add", "a b", {}), ("Relu", "_", {})],
        "add_constant": [("Add", "a float", {})],
        "mul": [("Mul", "a b", {})],
        "mul_broadcast": [("MaxPool", "b", {"kernel_shape": [6, 7]}), ("Mul", "a _", {})],
        "mul_constant": [("Mul", "a float", {})],
        "clip": [("Clip", "a minus six", {})],
        "max_pool": [
            ("MaxPool", "a", {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]})
        ],
        "average": [("GlobalAveragePool", "a", {})],
        "mean": [("ReduceMean", "a axes", {"keepdims": 0})],
        "reshape": [("Reshape", "a shape", {})],
        "sub": [("Sub", "b a", {})],
        "max": [("Max", "a b", {})],
        "min_constant": [("Min", "a float", {})],
        "concat": [("Concat", "a b", {"axis": 1})],
        "concat_clip": [("Concat", "a b", {"axis": 3}), ("Clip", "_ minus six", {})],
        "concat_matmul": [("Concat", "a a", {"axis": 1}), ("MatMul", "_ m", {})],
        "pad": [("Pad", "a pads six", {})],
        "reflect": [("Pad", "a pads", {"mode": "reflect"})],
        "average_pool": [("AveragePool", "a", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]})],
        "transposed": [("ConvTranspose", "a up", {"strides": [2, 2], "pads": [1, 0, 0, 1]})],
        "hard_swish": [("HardSwish", "a", {})],
        "sigmoid": [("Sigmoid", "a", {})],
        "prelu": [("PRelu", "a float", {})],
        "softmax": [("Softmax", "a", {"axis": 1})],
    }
    constants["pads"] = [0, 0, 1, 2, 0, 0, 2, 0]
    constants["minus"] = np.float32(-0.7)
    for name, chain in chains.items():
        for i, (op, inputs, attributes) in enumerate(
            [*chain, ("QuantizeLinear", "_ out_s out_z", {})]
        ):
            inputs = " ".join(f"{name}{i - 1}" if word == "_" else word for word in inputs.split())
            nodes.append((op, inputs, name if i == len(chain) else f"{name}{i}", attributes))
    inputs = {name: integers(random, storage, (2, 4, 6, 7)) for name in "xy"}
    declared = {name: (dtype, [batch, 4, 6, 7]) for name in inputs}
    return onnx_model(nodes, declared, list(chains), constants), inputs, constants


@pytest.mark.long(engine="iree", storage="i8")
@pytest.mark.long(engine="iree", storage="i16")
@pytest.mark.parametrize(("storage", "batch"), [("i8", 2), ("u8", "n"), ("i16", 2)])
def test_each_fused_op_is_within_one_code(tmp_path, storage, batch, engine):
    model, inputs, constants = layers(storage, batch)
    (path := tmp_path / "layers.onnx").write_bytes(model.SerializeToString())
    fused = opt_command(path, "--fuse-quant-ops=explain", "--quant-to-arith")
    assert (fused.err, "f32" in fused.out) == ("", False)
    expected = run_in_onnx_runtime(model, inputs)
    actual = Program(path, engine=engine, fuse=True)(*inputs.values())
    for output, ours, unfused in zip(model.graph.output, actual, expected, strict=True):
        gaps = np.abs(ours.astype(int) - unfused)
        assert gaps.max() <= 1, output.name
        assert len(np.unique(unfused)) > 3, output.name
    assert_same(actual[0], convolved(inputs["x"], constants))


def convolved(x, constants):
    """The first layer above, with Python's integers."""
    centered = np.pad(x.astype(int) - int(constants["z"]), [(0, 0), (0, 0), (1, 0), (2, 1)])
    taps = constants["w_q"].astype(int) - constants["w_z"].reshape(-1, 1, 1, 1)
    result = np.empty((2, 6, 3, 6), int)
    for n, f, i, j in itertools.product(*map(range, result.shape)):
        total = (
            np.sum(centered[n, :, 2 * i : 2 * i + 3, j : j + 5 : 2] * taps[f])
            + constants["bias_q"][f]
        )
        factor = float(constants["s"]) * float(constants["w_s"][f]) / float(constants["out_s"])
        result[n, f, i, j] = oracle.apply_scale(int(total), *oracle.multiplier(factor))
    return np.clip(result + int(constants["out_z"]), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def test_a_fake_quantized_matmul_written_by_hand():
    random, f = np.random.default_rng(3), Function()

    def fake_quant(value, bound):
        grid = f"{{min = -{bound} : f32, max = {bound} : f32, num_bits = 8}}"
        return f.op(f"quant.const_fake_quant {value.name} {grid} : {value.type}", value.type)

    def on_grid(values, bound):
        # MLIR's rule puts the zero point of a symmetric range at 128.
        step = 2 * float(np.float32(bound)) / 255
        return np.clip(np.rint(values / step), -128, 127) * step

    inputs, weights = (
        np.float32(random.normal(0, 1, (8, 20))),
        np.float32(random.normal(0, 0.3, (20, 4))),
    )
    x, w = fake_quant(f.argument(inputs), 3.0), fake_quant(f.constant(weights), 1.0)
    type = tensor((8, 4), "f32")
    zero, empty = f.op("arith.constant 0.0 : f32", "f32"), f.op(f"tensor.empty() : {type}", type)
    zeros = f.op(f"linalg.fill ins({zero.name} : f32) outs({empty.name} : {type}) -> {type}", type)
    operands = f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({zeros.name} : {type})"
    f.expect(fake_quant(f.op(f"linalg.matmul {operands} -> {type}", type), 5.1))
    assert opt(str(f), "--fuse-quant-ops").count("quant.dcast") == 1
    (fused,) = f.run(fuse=True)
    expected = on_grid(on_grid(np.float64(inputs), 3.0) @ on_grid(np.float64(weights), 1.0), 5.1)
    assert_same(np.rint(fused / 0.04) + 0.0, np.rint(expected / 0.04) + 0.0)
    assert_same(f.run_in_llvm("--fuse-quant-ops")[0].view(np.float32).reshape(8, 4), fused)


def test_what_cannot_be_fused_stays_correct_and_is_explained(tmp_path):
    x = integers(np.random.default_rng(4), "i8", (1, 3, 4))
    constants = {"s": np.float32(0.02), "z": np.int8(1), "w": np.eye(4, dtype=np.float32)}
    nodes = [
        ("DequantizeLinear", "x s z", "a", {}),
        ("LogSoftmax", "a", "softmax", {}),
        ("QuantizeLinear", "softmax s z", "y", {}),
        ("MatMul", "a w", "floats", {}),
        ("QuantizeLinear", "floats s z", "y2", {}),
        ("MaxPool", "a", "pool", {"kernel_shape": [2], "dilations": [5], "pads": [1, 1]}),
        ("Add", "pool pool", "twice", {}),
        ("QuantizeLinear", "twice s z", "y3", {}),
    ]
    path = tmp_path / "model.onnx"
    model = onnx_model(nodes, {"x": x}, ["y", "y2", "y3"], constants)
    path.write_bytes(model.SerializeToString())
    with pytest.warns(quantdialect.QuantWarning) as caught:
        FuseQuantOpsPass(explain=True).apply(quantdialect.make_context(), quantdialect.load(path))
    assert [str(warning.message) for warning in caught] == [
        "'linalg.generic' (softmax) is not fused: 'math.exp' has no integer form",
        "'linalg.generic' (floats) is not fused: "
        "it has a float constant as an operand, which is not quantized",
        "'linalg.generic' (pool) is not fused: one of its windows may lie wholly in the padding",
    ]
    expected = run_in_onnx_runtime(model, {"x": x})
    for fused, theirs in zip(Program(path, fuse=True)(x), expected, strict=True):
        assert_same(fused, theirs)
