"""`simplify-quant-casts` never changes a result."""

import numpy as np
import pytest

from support import Function, opt, outside, tensor, uniform


@pytest.mark.parametrize(
    ("storage", "expressed", "scale", "mode", "keeps_every_code"),
    [
        ("i8", "f32", 0.1, "nearest_even", True),
        ("i8", "f32", 0.25, "up", True),
        ("i8", "f32", 0.1, "up", False),
        ("i16", "f32", 0.1, "nearest_away", True),
        ("i16", "f16", 0.125, "nearest_even", False),
    ],
)
def test_a_round_trip_is_cancelled_only_if_it_keeps_every_code(
    storage, expressed, scale, mode, keeps_every_code
):
    f, dtype, type = (
        Function(),
        np.dtype(f"i{int(storage[1:]) // 8}"),
        uniform(storage, expressed, scale, 3),
    )
    codes = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
    x = f.cast("dcast", f.argument(codes, tensor(codes.shape, type)), expressed)
    real = np.float32(codes.astype(int) - 3) * np.float32(scale)
    steps = np.float32(real.astype(f"f{int(expressed[1:]) // 8}")) / np.float32(scale)
    expected = np.clip((np.ceil if mode == "up" else np.rint)(steps) + 3, codes[0], codes[-1])
    assert np.array_equal(expected, codes) == keeps_every_code
    f.expect(f.cast("qcast", x, type, f'{{rounding = "{mode}"}}'), expected)
    assert ("qcast" not in opt(str(f), "--simplify-quant-casts")) == keeps_every_code
    f.check("numpy", "--simplify-quant-casts")


def moves(f, x, padding):
    """A transpose, a reshape, a pad and a concatenation, none of which mixes up the channels."""
    empty = f.op("tensor.empty() : tensor<6x2xf32>", "tensor<6x2xf32>")
    operands = f"ins({x.name} : {x.type}) outs({empty.name} : {empty.type})"
    x = f.op(f"linalg.transpose {operands} permutation = [1, 0]", empty.type)
    type = "tensor<2x3x2xf32>"
    x = f.op(
        f"tensor.expand_shape {x.name} [[0, 1], [2]] output_shape [2, 3, 2] : {x.type} into {type}",
        type,
    )
    body = f"""^bb0(%i: index, %j: index, %k: index):
        %c = arith.constant {padding} : f32
        tensor.yield %c : f32"""
    type = "tensor<2x4x2xf32>"
    x = f.op(
        f"tensor.pad {x.name} low[0, 1, 0] high[0, 0, 0] {{{body}}} : {x.type} to {type}", type
    )
    return f.op(
        f"tensor.concat dim(0) {x.name}, {x.name} : ({type}, {type}) -> tensor<4x4x2xf32>",
        "tensor<4x4x2xf32>",
    )


def moved(x, padding):
    x = np.pad(x.T.reshape(2, 3, 2), [(0, 0), (1, 0), (0, 0)], constant_values=padding)
    return np.concatenate([x, x])


def test_casts_pass_through_moves(engine):
    random, f = np.random.default_rng(0), Function()
    codes, values = (
        random.integers(-128, 128, (2, 6), np.int8),
        np.float32(random.normal(0, 9, (2, 6))),
    )
    for scales, before, after in [(0.5, "", ""), ([0.5, 0.25], 0, 2)]:
        source, result = (
            uniform("i8", "f32", scales, np.full_like(scales, 3), a) for a in (before, after)
        )
        for padding in (0.0, 1.3):
            x = f.cast("dcast", f.argument(codes, tensor(codes.shape, source)), "f32")
            real = np.float32((codes.astype(int) - 3) * np.reshape(scales, (-1, 1)))
            f.expect(moves(f, x, padding), moved(real, np.float32(padding)))
            quantized = f.cast("qcast", moves(f, f.argument(values), padding), result)
            f.expect(quantized, np.clip(np.rint(moved(values, padding) / scales) + 3, -128, 127))
    simplified = opt(str(f), "--simplify-quant-casts")
    # Only a padding of 1.3 stops a cast: each dcast, and the qcast that has two scales.
    in_floats = [line for line in simplified.splitlines() if line.endswith("to tensor<2x4x2xf32>")]
    assert sum("} :" in line for line in in_floats) == 3
    for tool in ("mlir-opt-22", "xdsl-opt"):
        outside(tool, stdin=simplified)
    f.check(engine, "--simplify-quant-casts")


def test_a_kernel_that_rounds_its_zero_point_keeps_doing_so_in_padding():
    f, type = Function(), "tensor<2xf16>"
    x, zero = f.argument(np.float16([0])), f.op("arith.constant 0.0 : f16", "f16")
    body = f"^bb0(%i: index):\ntensor.yield {zero.name} : f16"
    padded = f.op(f"tensor.pad {x.name} low[1] high[0] {{{body}}} : {x.type} to {type}", type)
    quantized = f.cast("qcast", padded, uniform("i16", "f16", 0.5, 3001), '{kernel = "stablehlo"}')
    f.expect(quantized, [np.float16(3001)] * 2)
    f.check("numpy", "--simplify-quant-casts")
