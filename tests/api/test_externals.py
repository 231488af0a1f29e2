"""Calls to declared functions: Python callables on the NumPy engine, and prototypes in C."""

import runpy

import numpy as np
import pytest
from c_support import Build

import quantdialect
from quantdialect import Program, QuantError

from support import DATA, ROOT, assert_same

NPU = ROOT / "examples/npu"

MODULE = """
!x = tensor<3x!quant.uniform<u8:f32, 0.5:100>>
!n = tensor<3x!quant.uniform<u4:f32, 1.0>>
func.func private @"sin"(!x, !n, tensor<3xi32>, f32) -> (!x, !n)
func.func @main(%real: tensor<3xf32>, %small: !n) -> (tensor<3xf32>, tensor<3xf32>) {
  %x = quant.qcast %real : tensor<3xf32> to !x
  %steps = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %gain = arith.constant 2.0 : f32
  %y, %m = func.call @"sin"(%x, %small, %steps, %gain) : (!x, !n, tensor<3xi32>, f32) -> (!x, !n)
  %a = quant.dcast %y : !x to tensor<3xf32>
  %b = quant.dcast %m : !n to tensor<3xf32>
  return %a, %b : tensor<3xf32>, tensor<3xf32>
}
"""
ARGUMENTS = [np.float32([-50, 0, 60]), np.uint8([0, 9, 14])]
EXPECTED = [np.float32([-49, 2, 63]), np.float32([1, 10, 15])]


def stepped(x, small, steps, gain):
    assert (x.dtype, x.tolist()) == (np.uint8, [0, 100, 220])
    assert (small.dtype, small.tolist()) == (np.uint8, [0, 9, 14])
    return (x + steps * gain).astype(np.uint8), small + 1


def program(function):
    return Program(quantdialect.parse(MODULE), externals={"sin": function})


def test_a_callable_takes_and_gives_codes_with_their_declared_sign():
    assert_same(program(stepped).run(ARGUMENTS), EXPECTED)


def test_c_links_with_the_users_function(tmp_path):
    build = Build(tmp_path)
    build.add(quantdialect.parse(MODULE), [ARGUMENTS, [ARGUMENTS[0], np.uint8([0, 0, 15])]])
    build.definitions = """
    int net0_call_sin(const uint8_t *x, const uint8_t *small, const int32_t *steps,
                      const float *gain, uint8_t *y, uint8_t *next) {
      for (int i = 0; i < NET0_CALL_SIN_INPUT0_SIZE; i++) {
        if (small[i] >= 15) return -1;
        y[i] = x[i] + steps[i] * *gain;
        next[i] = small[i] + 1;
      }
      return 0;
    }"""
    ((results, failure),) = build.run()
    assert_same(results, EXPECTED)
    assert failure.startswith('"sin" did not give 0')


def test_a_call_in_a_loop_may_read_its_last_result(tmp_path):
    module = quantdialect.parse("""
    !x = tensor<2xi32>
    func.func private @step(!x, index) -> !x
    func.func @main(%x: !x) -> !x {
      %one = arith.constant 1 : index
      %end = arith.constant 4 : index
      %y = scf.for %n = %one to %end step %one iter_args(%last = %x) -> (!x) {
        %next = func.call @step(%last, %n) : (!x, index) -> !x
        scf.yield %next : !x
      }
      return %y : !x
    }""")
    x, expected = np.int32([1, 10]), [np.int32([60, 6])]
    assert_same(
        Program(module, externals={"step": lambda x, n: x[::-1] * int(n)}).run([x]), expected
    )
    build = Build(tmp_path)
    build.add(module, [[x]])
    build.definitions = """
    int net0_call_step(const int32_t *x, const int64_t *n, int32_t *y) {
      for (int i = 0; i < 2; i++) y[i] = x[1 - i] * *n;
      return 0;
    }"""
    assert_same(build.run()[0][0], expected)


def test_a_callable_can_harm_no_other_value():
    def overwriting(x, *others):
        x[0] = 1

    with pytest.raises(QuantError, match=r"@sin raised ValueError.*read-only") as caught:
        program(overwriting).run(ARGUMENTS)
    assert isinstance(caught.value.__cause__, ValueError)

    text = """
    func.func private @count() -> tensor<1xi32>
    func.func @main() -> tensor<1xi32> {
      %a = func.call @count() : () -> tensor<1xi32>
      %b = func.call @count() : () -> tensor<1xi32>
      %c = arith.subi %b, %a : tensor<1xi32>
      return %c : tensor<1xi32>
    }"""
    kept = np.int32([0])
    counting = Program(quantdialect.parse(text), externals={"count": lambda: np.add(kept, 1, kept)})
    assert counting().tolist() == [1]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "gave 0 results, but it is declared with 2"),
        ([np.uint8([1, 2]), np.uint8([1, 2, 3])], r"result 0 .* has shape \[2\], but must be"),
        ([np.int8([1, 2, 3]), np.uint8([1, 2, 3])], "result 0 .* has dtype int8"),
        ([np.uint8([1, 2, 3]), np.uint8([1, 2, 16])], "result 1 .* has the value 16"),
    ],
)
def test_results_must_be_as_declared(returned, message):
    with pytest.raises(QuantError, match=message):
        program(lambda *_: returned).run(ARGUMENTS)


def test_a_missing_callable_is_named_before_any_call():
    with pytest.raises(QuantError, match=r"@sin has no body.*externals=\{'sin': \.\.\.\}"):
        Program(quantdialect.parse(MODULE), externals={"cos": stepped})


def test_iree_says_what_can_call_outside():
    pytest.importorskip("iree.compiler")
    with pytest.raises(QuantError, match="only the NumPy engine and C call outside functions"):
        Program(quantdialect.parse(MODULE), engine="iree", externals={"sin": stepped})


def test_c_needs_the_sizes_of_a_result(tmp_path):
    text = """
    func.func private @find() -> tensor<?xi32>
    func.func @main() -> tensor<?xi32> {
      %a = func.call @find() : () -> tensor<?xi32>
      return %a : tensor<?xi32>
    }"""
    assert Program(quantdialect.parse(text), externals={"find": lambda: [4, 5]})().size == 2
    with pytest.raises(QuantError, match=r"needs a 'tensor\.cast' to fixed sizes"):
        quantdialect.compile_model(quantdialect.parse(text), tmp_path / "net.c")


def test_the_offloaded_model_runs_and_links_with_the_runtimes_bits(tmp_path):
    tflite = pytest.importorskip("tflite_models")
    path, npu = DATA / "tflite/unet_int8.tflite", runpy.run_path(NPU / "npu.py")
    module, ctx = quantdialect.load(path), quantdialect.make_context()
    shape = Program(module).argument_types[0].get_shape()
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    expected = tflite.run_on("tflite-micro", path.read_bytes(), [x])
    npu["ConvertQnnToNpuPass"]().apply(ctx, module)
    npu["ConvertNpuToCallsPass"]().apply(ctx, module)
    text = quantdialect.print_module(module)
    assert text.count("call @npu_conv") > 1

    simulator = runpy.run_path(NPU / "simulator.py")
    assert_same(Program(quantdialect.parse(text), externals=simulator).run([x]), expected)
    build = Build(tmp_path)
    build.add(quantdialect.parse(text), [[x]])
    driver = (NPU / "driver.c").read_text()
    build.definitions = driver.replace("net.h", "net0.h").replace("net_call", "net0_call")
    assert_same(build.run()[0][0], expected)
