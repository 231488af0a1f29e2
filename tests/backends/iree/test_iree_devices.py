"""Vulkan on any driver, Mesa's software one included, and CUDA on request."""

import subprocess

import numpy as np
import pytest

import quantdialect
from quantdialect import Program, QuantError
from quantdialect.api.device_check import check_arithmetic
from quantdialect.backends.iree.engine import open_device

from effort import DEVICE
from support import (
    ENVIRONMENT,
    SCRIPTS,
    Function,
    assert_same,
    onnx_model,
    run_in_onnx_runtime,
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
