"""Vulkan on any driver, Mesa's software one included, and CUDA on request."""

import subprocess

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.backends.iree.device_check import check_arithmetic
from quantdialect.backends.iree.engine import open_device
from quantdialect.backends.iree.target import find_target
from quantdialect.execution.bytecode import bytecode_for
from quantdialect.execution.entry import Entry

from effort import DEVICE
from support import (
    DATA,
    ENVIRONMENT,
    SCRIPTS,
    Function,
    assert_same,
    onnx_model,
    run_in_onnx_runtime,
    tensor,
    uniform,
)

pytest.importorskip("iree.compiler")


@pytest.fixture
def vulkan():
    try:
        open_device("vulkan", None)
    except QuantError as error:
        pytest.skip(error.message)
    return "vulkan"


@pytest.fixture
def device(request):
    """One that is asked for must be there."""
    return DEVICE or request.getfixturevalue("vulkan")


def test_a_device_gives_onnx_runtimes_bits(device, tmp_path):
    random = np.random.default_rng(0)
    x = random.integers(-300, 300, (3, 128)).astype(np.float32) / 4
    x[0, :3] = np.inf, -np.inf, 1e-40
    nodes = [
        ("QuantizeLinear", "x s z", "q", {}),
        ("DequantizeLinear", "q s z", "d", {}),
        ("MatMulInteger", "q w", "products", {}),
        # Long enough that IREE's own targets would share it out across a subgroup.
        ("ReduceSum", "d axes", "sums", {}),
    ]
    constants = {"s": np.float32(0.5), "z": np.int8(3), "axes": [1]}
    constants["w"] = random.integers(-60, 60, (128, 5), np.int8)
    model = onnx_model(nodes, {"x": x}, ["q", "products", "sums"], constants)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    results = Program(tmp_path / "m.onnx", engine="iree", device=device)(x)
    for actual, expected in zip(results, run_in_onnx_runtime(model, {"x": x}), strict=True):
        assert_same(actual, expected)


def test_a_device_gives_tflite_micros_bits_for_a_whole_model(device):
    pytest.importorskip("ai_edge_litert")
    recorded = np.load(DATA / "tflite" / "mlp_int8.npz")
    program = Program(DATA / "tflite" / "mlp_int8.tflite", engine="iree", device=device)
    assert_same([program(x) for x in recorded["inputs"]], recorded["tflite_micro"])


@pytest.mark.long
def test_a_device_gives_onnx_runtimes_bits_for_a_whole_model(device):
    pytest.importorskip("onnx")
    path = DATA / "onnx" / "onnx_cnn_int8.onnx"
    recorded = np.load(path.with_suffix(".npz"))
    program = Program(path, engine="iree", device=device, runtime="onnxruntime")
    assert_same([program(x) for x in recorded["inputs"]], recorded["outputs_optimized"])


@pytest.mark.long
def test_a_device_differs_only_in_the_last_bits_of_float_sums_over_4_bit_blocks(device):
    pytest.importorskip("onnx")
    path = DATA / "onnx" / "onnx_mlp_int4_block.onnx"
    recorded, program = (
        np.load(path.with_suffix(".npz")),
        Program(path, engine="iree", device=device),
    )
    errors = np.abs([program(x) for x in recorded["inputs"]] - recorded["outputs"])
    assert errors.max() <= 4 * np.spacing(np.abs(recorded["outputs"]).max())


WEIGHTED_SUM = """linalg.generic {{iterator_types = ["parallel", "reduction", "reduction"],
    indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (i)>]}}
    ins({0.name} : {0.type}) outs({1.name} : {1.type}) {{
  ^bb0(%x: i64, %total: i64):
    %row = linalg.index 1 : index
    %wide = arith.index_cast %x : i64 to index
    %product = arith.muli %row, %wide : index
    %term = arith.index_cast %product : index to i64
    %sum = arith.addi %term, %total : i64
    linalg.yield %sum : i64
  }} -> {1.type}"""


def test_signed_products_long_sums_and_wide_indices(device):
    function, random = Function(), np.random.default_rng(0)
    for length in (40, 70_000):
        x, w = (random.integers(-128, 128, shape, "i1") for shape in [(4, length), (length, 8)])
        a, b, zeros = map(function.argument, (x, w, np.zeros((4, 8), "i4")))
        text = f"ins({a.name}, {b.name} : {a.type}, {b.type}) outs({zeros.name} : {zeros.type})"
        product = function.op(f"linalg.matmul {text} -> {zeros.type}", zeros.type)
        function.expect(product, x.astype("i4") @ w)
    x = random.integers(-(2**40), 2**40, (2, 70, 1000))
    terms = function.argument(x, tensor("???", "i64"))
    start = function.argument(np.int64([0, 0]), tensor("?", "i64"))
    total = function.op(WEIGHTED_SUM.format(terms, start), start.type)
    function.expect(total, (x * np.arange(70)[:, None]).sum((1, 2)))
    function.check("iree", device=device)


def test_remainders_and_exponentials(device):
    function = Function()
    a, b = function.argument(np.int8([-128, -7, 7])), function.argument(np.int8([3, 3, -3]))
    function.expect(function.op(f"arith.remsi {a.name}, {b.name} : {a.type}", a.type))
    x = function.argument(exponents := np.linspace(-104, 88, 4000, dtype="f4"))
    function.expect(function.op(f"math.exp {x.name} : {x.type}", x.type))
    remainders, powers = function.run("iree", device=device)
    assert remainders.tolist() == [-2, -1, 1]
    np.testing.assert_array_max_ulp(powers, np.exp(exponents.astype("f8")).astype("f4"), 2)


def test_a_code_of_zero_is_a_positive_zero(device):
    function = Function()
    x = function.argument(np.float32([-0.25, -0.0, -1.5, 0.25]), "tensor<4xbf16>")
    codes = function.cast("qcast", x, uniform("i8", "bf16", 1, 0))
    function.expect(function.cast("dcast", codes, "bf16"), [0.0, 0.0, -2.0, 0.0])
    function.check("iree", device=device)


def arithmetic(name):
    function = Function()
    x = function.argument(np.float32([1, 2]))
    function.expect(function.op(f"{name} {x.name}, {x.name} : {x.type}", x.type))
    return quantdialect.parse(str(function))


def test_vulkan_refuses_what_it_cannot_compute_exactly(vulkan):
    with pytest.raises(QuantError, match="Vulkan cannot compute exactly a remainder"):
        Program(arithmetic("arith.remf"), engine="iree", device=vulkan)


def test_a_device_that_divides_by_a_reciprocal_is_refused():
    module = arithmetic("arith.divf")
    with np.errstate(all="ignore"):
        check_arithmetic(module, lambda _, arguments: [arguments[0] / arguments[1]])
        with pytest.raises(QuantError, match=r"'arith.divf' cannot run.* not exact in f32"):
            check_arithmetic(module, lambda _, arguments: [arguments[0] * (1 / arguments[1])])


def test_a_device_that_reads_signed_bytes_as_unsigned_is_refused():
    function = Function()
    x, zeros = function.argument(np.ones((2, 2), "i1")), function.argument(np.ones((2, 2), "i4"))
    text = f"ins({x.name}, {x.name} : {x.type}, {x.type}) outs({zeros.name} : {zeros.type})"
    function.expect(function.op(f"linalg.matmul {text} -> {zeros.type}", zeros.type))

    def device_reading(dtype):
        def run(trial, arguments):
            product, *others = Program(trial).run(arguments)
            a, b = (each.view(dtype).astype(product.dtype) for each in arguments[:2])
            return [a @ b, *others]

        return run

    check_arithmetic(quantdialect.parse(str(function)), device_reading("i1"))
    with pytest.raises(QuantError, match=r"'linalg.matmul' cannot run.* not exact in i8"):
        check_arithmetic(quantdialect.parse(str(function)), device_reading("u1"))


def test_cuda_rounds_square_roots_and_quotients():
    function = Function()
    for dtype in ("f2", "f4"):
        x = function.argument(np.ones(64, dtype))
        root = function.op(f"math.sqrt {x.name} : {x.type}", x.type)
        function.expect(function.op(f"arith.divf {x.name}, {root.name} : {x.type}", x.type))
    ptx = bytecode_for(Entry(quantdialect.parse(str(function))), find_target("cuda"))
    assert b"sqrt.rn.f32" in ptx
    assert b".approx" not in ptx


def test_a_missing_device_is_one_line():
    done = subprocess.run(
        [SCRIPTS / "quant-run", "-", "--engine", "iree", "--device", "cuda"],
        input="func.func @main() { return }",
        env=ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    message = "<stdin>: error: there is no cuda device on this machine, or no driver for it\n"
    assert (done.returncode, done.stderr) == (1, message)
