"""Named `linalg` ops as MLIR writes them, against LLVM's own results."""

import numpy as np
import pytest

import quantdialect

from support import Function, assert_same, opt, outside, run_in_llvm, tensor, uniform

WINDOW = "{strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}"
# Whether xDSL has the op's custom syntax, and the shapes of its two inputs and its result.
OPS = {
    "matmul": (True, (3, 5), (5, 2), (3, 2)),
    "conv_2d_nhwc_hwcf": (True, (1, 4, 4, 2), (2, 2, 2, 3), (1, 3, 3, 3)),
    f"pooling_nchw_max {WINDOW}": (True, (1, 2, 4, 4), (2, 2), (1, 2, 2, 2)),
    "batch_matmul": (False, (2, 3, 5), (2, 5, 2), (2, 3, 2)),
    f"depthwise_conv_2d_nhwc_hwc {WINDOW}": (False, (1, 4, 4, 2), (2, 2, 2), (1, 2, 2, 2)),
    f"pooling_nhwc_sum {WINDOW}": (False, (1, 4, 4, 2), (2, 2), (1, 2, 2, 2)),
}


def apply(f, name, a, b, shape, element):
    start = f.constant(np.zeros(shape, element))
    operands = f"ins({a.name}, {b.name} : {a.type}, {b.type}) outs({start.name} : {start.type})"
    return f.op(f"linalg.{name} {operands} -> {start.type}", start.type)


@pytest.mark.long(engine="iree")
@pytest.mark.parametrize("name", OPS, ids=lambda name: name.split()[0])
def test_a_named_op_runs_and_fuses(name, engine):
    has_syntax, *shapes, result = OPS[name]
    random, plain, f = np.random.default_rng(0), Function(), Function()
    codes = [random.integers(-9, 10, shape, np.int8) for shape in shapes]
    # With a scale of 1, the floats are the codes.
    plain.expect(apply(plain, name, *(plain.argument(np.float32(c)) for c in codes), result, "f4"))
    (expected,) = run_in_llvm(str(plain), plain.inputs)

    narrow, wide = uniform("i8", "f32", 1, 0), uniform("i16", "f32", 1, 0)
    reals = [f.cast("dcast", f.argument(c, tensor(c.shape, narrow)), "f32") for c in codes]
    f.expect(f.cast("qcast", apply(f, name, *reals, result, "f4"), wide))
    generic = outside("mlir-opt-22", "--mlir-print-op-generic", stdin=str(f)).out
    for text in (generic, *[str(f)] * has_syntax):
        assert "dcast" not in opt(text, "--fuse-quant-ops")
    for fuse in (False, True):
        module = quantdialect.parse(opt(str(f) if has_syntax else generic))
        actual = quantdialect.Program(module, engine=engine, fuse=fuse)(*codes)
        assert_same(actual, expected.view(np.float32).reshape(result))


@pytest.mark.parametrize(("narrow", "wide"), [("i1", "i4"), ("f2", "f4")])
def test_a_matmul_widens_before_it_multiplies(narrow, wide):
    f, values = Function(), np.array([[127, -101]], narrow)
    product = apply(f, "matmul", f.argument(values), f.argument(values.T), (1, 1), wide)
    f.expect(product, [[127**2 + 101**2]])
    f.check()


def test_our_output_comes_back_from_mlir_in_generic_form():
    f = Function()
    codes = f.argument(np.int16([4, 900]), tensor([2], uniform("i16", "f32", 1, 0)))
    f.expect(f.cast("qcast", f.cast("dcast", codes, "f32"), uniform("i8", "f32", 2, 0)))
    lowered = opt(str(f), "--fuse-quant-ops", "--quant-to-arith")
    generic = outside("mlir-opt-22", "--mlir-print-op-generic", stdin=lowered).out
    assert quantdialect.Program(quantdialect.parse(generic))(*f.inputs).tolist() == [2, 127]
